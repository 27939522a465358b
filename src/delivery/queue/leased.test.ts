import { expect, test } from 'vitest';
import { testDatabase } from '../../../test/support/database.js';
import { describeWithPostgres } from '../../../test/support/needs.js';
import { unpackAll } from './packing.js';

describeWithPostgres('a large batch', () => {
  test.each([100, 1000, 40_000])(
    'of %i-byte messages is read in pieces that keep each at its position',
    async (bytes) => {
      const client = await (await testDatabase()).connect();
      const count = Math.ceil(200_000 / bytes);
      await client.query(`
      insert into postrider.queues (name) values ('large');
      insert into postrider.messages (id, stored_at, type, event_id, source, body)
      select n * 2, now(), 'a', n, '', repeat('x', ${bytes}) from generate_series(1, ${count}) n;
      select postrider.enqueue(1, array(select id from postrider.messages order by id))`);
      const { rows } = await client.query(
        'select b.* from postrider.take(1, 2000, 30000), postrider.leased(o_lease) b',
      );
      expect(rows.length).toBeGreaterThan(4);
      const read = rows.flatMap(({ first, ids, packed }) =>
        unpackAll(packed).map(({ id }, index) => [Number(first) + index, Number(id), ids.split(',')[index] / 2]),
      );
      expect(read).toEqual(Array.from({ length: count }, (_, n) => [n + 1, n + 1, n + 1]));
    },
  );
});
