import { expect, test } from 'vitest';
import { countingPool } from '../../../test/support/counted-rows.js';
import { testDatabase } from '../../../test/support/database.js';
import { describeWithPostgres } from '../../../test/support/needs.js';

const ROUND = `select postrider.settle(1, o_lease) as held from postrider.take(1, 100, 30000)`;
const READ = `select pg_stat_get_xact_tuples_returned('postrider.batches_pkey'::regclass)::int as read`;

describeWithPostgres('with plans from when the queue was short', () => {
  test('taking and settling read only the rows that they change', async () => {
    const client = await (await testDatabase()).connect();
    const one = async (statement) => (await client.query(statement)).rows[0];
    const enqueue = (count) => one(`select postrider.enqueue(1, array(select generate_series(1, ${count}))::bigint[])`);
    await client.query(`
      insert into postrider.queues (name) values ('long');
      insert into postrider.messages (id, stored_at, type, key, event_id, source, body)
      select n, now(), 'a', 'key' || n % 10, '', '', '' from generate_series(1, 3000) n;
      analyze`);
    await enqueue(600);
    await one(ROUND);
    await enqueue(3000);

    await client.query('begin');
    const before = await one(READ);
    for (let round = 0; round < 10; round++) expect(await one(ROUND)).toEqual({ held: true });
    expect((await one(READ)).read - before.read).toBeLessThan(1000);
  });
});

describeWithPostgres('with statistics from when only another queue had messages', () => {
  const QUEUED = 2000;
  const HALF = `array(select generate_series(1, ${QUEUED}, 2))::bigint[]`;

  test.each([
    ['removing', `select postrider.dequeue_messages(2, ${HALF}, true)`],
    ['taking the keys from', `select postrider.forget_keys(2, ${HALF})`],
  ])('%s many messages costs a few rows for each', async (_name, statement) => {
    const { url, query } = await testDatabase();
    await query(`
      alter table postrider.batches set (autovacuum_enabled = off);
      insert into postrider.queues (name) values ('long'), ('grown');
      insert into postrider.messages (id, stored_at, type, key, event_id, source, body)
      select n, now(), 'a', 'key' || n % 700, '', '', '' from generate_series(1, ${QUEUED}) n;
      select postrider.enqueue(1, array(select generate_series(1, ${QUEUED}))::bigint[]);
      analyze;
      select postrider.enqueue(2, array(select generate_series(1, ${QUEUED}))::bigint[], p_in_runs => true)`);
    expect(await countingPool(url).rowsFor(statement)).toBeLessThan(50 * QUEUED);
  });
});

describeWithPostgres('after a vacuum of the empty table', () => {
  test('putting a batch first reads only that batch', async () => {
    const { url, query } = await testDatabase();
    const fill = `
      insert into postrider.batches (queue_id, position, enqueued_at, due_at, bytes, message_ids)
      select 1, n, now(), now(), 1, array[n] from generate_series(1, 5000) n`;
    await query(`
      alter table postrider.batches set (autovacuum_enabled = off);
      insert into postrider.queues (name) values ('long');
      ${fill};
      delete from postrider.batches`);
    await query('vacuum analyze postrider.batches');
    await query(fill);
    expect(await countingPool(url).rowsFor(`select postrider.put_first(1, '{7}')`)).toBeLessThan(100);
  });
});

describeWithPostgres('before a large table has statistics, as after a restore', () => {
  test('looking up linked versions seems too cheap for Postgres to compile the statement', async () => {
    const client = await (await testDatabase()).connect();
    await client.query(`
      alter table postrider.messages set (autovacuum_enabled = off);
      insert into postrider.messages (stored_at, type, event_id, source, versions, body)
      select now(), 'a', '', '', n / 2, repeat('x', 1000) from generate_series(1, 10000) n`);
    await client.query('vacuum postrider.messages');
    const { rows } = await client.query(`
      explain (format json) select (select count(*) from postrider.linked_messages('', n::text)) from generate_series(1, 1000) n`);
    const DEFAULT_JIT_ABOVE_COST = 100_000;
    expect(rows[0]['QUERY PLAN'][0].Plan['Total Cost']).toBeLessThan(DEFAULT_JIT_ABOVE_COST / 10);
  });

  test('asking until when a queue is leased reads only the leased rows', async () => {
    const { url, query } = await testDatabase();
    await query(`
      alter table postrider.batches set (autovacuum_enabled = off);
      insert into postrider.batches (queue_id, position, enqueued_at, bytes, message_ids)
      select 1, n, now(), 1, array[n] from generate_series(1, 10000) n`);
    await query('vacuum postrider.batches');
    expect(await countingPool(url).rowsFor('select leased_until from postrider.backlog(2)')).toBeLessThan(100);
  });
});
