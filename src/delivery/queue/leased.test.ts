import { expect, test } from 'vitest';
import { testDatabase } from '../../../test/support/database.js';
import { describeWithPostgres } from '../../../test/support/needs.js';
import { Queue } from './queue.js';

describeWithPostgres('a large lease', () => {
  test.each([100, 1000, 40_000])('of %i-byte messages has each at its position, whatever their ids', async (bytes) => {
    const database = await testDatabase();
    const count = Math.ceil(80_000 / bytes) + 3;
    // Stretches of ids with others between them, against their order, and one id twice.
    const ids = Array.from({ length: count }, (_, n) => 2000 - n - Math.floor(n / 3)).concat(2000);
    const missing = ids[1];
    const queue = new Queue(database.db, 'large');
    await database.query(`
      insert into postrider.messages (id, stored_at, type, event_id, source, body)
      select n, now(), 'a', n, '', repeat('x', ${bytes}) from generate_series(${Math.min(...ids)}, 2001) n;
      select postrider.enqueue(${await queue.id()}, '{${ids}}');
      delete from postrider.messages where id = ${missing}`);
    const { lease } = await queue.take(1000);
    expect(lease.deliveries.map(({ messageId, storedId, message }) => [messageId, storedId, message.id])).toEqual(
      ids.flatMap((id, index) => (id === missing ? [] : [[index + 1, id, id].map(String)])),
    );
  });
});
