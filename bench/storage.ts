import { ORGANIZATION } from './events.js';
import { createFarm } from './farm.js';
import { execute, startReceiver, trickle } from './harness.js';

/** With its envelope, the event then has about 444 bytes. */
const NOTE_LENGTH = 165;

/** The bytes of one event's body, and those that all tables and indexes keep for it, with one consumer and one webhook. */
export async function storedBytes(database: string): Promise<number[]> {
  const count = 5000;
  const receiver = await startReceiver(count);
  const { farm, event } = await createFarm(database, { webhook: true });
  await farm.webhooks.for(ORGANIZATION).create({ url: receiver.ready, types: [event.type] });
  farm.consume({ name: 'reader', events: [event] }, () => {});
  await farm.start();
  const ask = async (query: string): Promise<number> => (await execute(database, query)).rows[0].bytes;
  const size = async (): Promise<number> => {
    // Their rows are gone within moments, and vacuum lets the next ones use the space.
    await execute(
      database,
      'vacuum full postrider.outbox, postrider.queues, postrider.batches, postrider.subscriptions',
    );
    return ask(`select sum(pg_total_relation_size(oid))::float8 as bytes from pg_class
      where relnamespace = 'postrider'::regnamespace and relkind = 'r'`);
  };
  const before = await size();
  await trickle(count, ({ n, note }) =>
    farm.transaction((tx) =>
      farm.emit(tx, event, { data: { n, note: note.slice(0, NOTE_LENGTH) }, organization: ORGANIZATION }),
    ),
  );
  await receiver.all;
  await farm.stop();
  const body = await ask('select avg(octet_length(body))::float8 as bytes from postrider.messages');
  return [body, ((await size()) - before) / count];
}
