import { ORGANIZATION } from './events.js';
import { createFarm } from './farm.js';
import { execute, startReceiver, trickle } from './harness.js';

/** With its envelope, the event then has about 444 bytes. */
const NOTE_LENGTH = 165;
/** These take the space that does not grow with the events, such as a part-filled page for each connection. */
const EARLIER = 2000;

/** The bytes of one event's body, and those that all tables and indexes keep for it, with one consumer and one webhook. */
export async function storedBytes(database: string): Promise<number[]> {
  const count = 8000;
  const receiver = await startReceiver(EARLIER + count);
  const { farm, event } = await createFarm(database, { webhook: true });
  await farm.webhooks.for(ORGANIZATION).create({ url: receiver.ready, types: [event.type] });
  farm.consume({ name: 'reader', events: [event] }, () => {});
  await farm.start();
  const ask = async (query: string): Promise<number> => (await execute(database, query)).rows[0].bytes;
  let n = 0;
  const emitSome = (some: number): Promise<unknown> =>
    trickle(some, ({ note }) =>
      farm.transaction((tx) =>
        farm.emit(tx, event, { data: { n: n++, note: note.slice(0, NOTE_LENGTH) }, organization: ORGANIZATION }),
      ),
    );
  const size = async (): Promise<number> => {
    await farm.runDue();
    // Their rows are gone within moments, and vacuum lets the next ones use the space.
    await execute(
      database,
      'vacuum full postrider.outbox, postrider.queues, postrider.batches, postrider.subscriptions',
    );
    await execute(database, 'vacuum');
    return ask(`select sum(pg_total_relation_size(oid))::float8 as bytes from pg_class
      where relnamespace = 'postrider'::regnamespace and relkind = 'r'`);
  };
  await emitSome(EARLIER);
  const before = await size();
  await emitSome(count);
  await receiver.all;
  const after = await size();
  await farm.stop();
  const body = await ask('select avg(octet_length(body))::float8 as bytes from postrider.messages');
  return [body, (after - before) / count];
}
