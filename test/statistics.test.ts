import { expect, test } from 'vitest';
import { countingPool } from './support/counted-rows.js';
import { testDatabase } from './support/database.js';
import { instance } from './support/instance.js';
import { describeWithPostgres } from './support/needs.js';

describeWithPostgres('before the messages have statistics, as after a restore', () => {
  const STORED = 60_000;

  test.each([
    ['a search reads one page', (farm) => farm.events.search(), STORED / 10],
    ['a tail that is far behind reads one stretch', (farm) => farm.events.follow({ cursor: '1' }), STORED],
    ['an erasure reads each of them once', (farm) => farm.previewErasure({ organization: 'acme' }), STORED * 6],
  ])('%s', async (_name, call, most) => {
    const { url, query } = await testDatabase();
    await query('alter table postrider.messages set (autovacuum_enabled = off)');
    await query(`
      insert into postrider.messages (stored_at, type, event_id, source, body)
      select now(), 'note.added.v1', n, '//moonitoring.com/farm', '{}' from generate_series(1, ${STORED}) n`);
    await query('vacuum postrider.messages');
    const { pool, rowsFor } = countingPool(url);
    const farm = instance(pool);
    await farm.migrate();
    expect(await rowsFor(() => call(farm))).toBeLessThan(most);
  });
});
