import { expect, test, vi } from 'vitest';
import { testDatabase } from '../../test/support/database.js';
import { collect, commit, instance, noteAdded, notes, recordingLogger } from '../../test/support/instance.js';
import { NonRetryable, postgresTransport } from '../index.js';
import { deadLetterProbe } from './dead-letters.js';
import { consumersProbe } from './status.js';

test('an event that the broker gives up on comes again only if it was not handled', async () => {
  const database = await testDatabase();
  const farm = instance(database);
  const received = collect(farm, [noteAdded]);
  await commit(farm, noteAdded, notes(1));
  await farm.runDue();
  const { id } = await commit(farm, noteAdded, { data: {} });
  await database.query(`
    delete from postrider.log where position = 2;
    select postrider.publish('moonitoring.com', 'farm.events.dead.v1', array[postrider.store_copy(id,
      p_dead_letter => '{"subscription":"farm.consumer.collector","attempts":5}')], 0, false) from postrider.messages`);
  await farm.runDue();
  expect([received.slice(1), (await farm.deadLetters.list()).items]).toMatchObject([[{ id }], []]);
});

test('a new consumer rebuilds at its first start only if the topic has lost events', async () => {
  const database = await testDatabase();
  const farm = instance(database);
  const write = (n) => commit(farm, noteAdded, { writeSeq: n, data: { n } });
  async function firstStart(name) {
    const rebuild = vi.fn(() => 2);
    const billing = instance(database, { system: 'billing' });
    const received = collect(billing, [noteAdded], { name, rebuild });
    await billing.runDue();
    return [rebuild.mock.calls.length, received.map(({ data }) => data.n)];
  }
  await write(1);
  expect(await firstStart('early')).toEqual([0, [1]]);
  await database.advance('8d');
  await farm.runDue();
  await write(2);
  await write(3);
  expect(await firstStart('late')).toEqual([1, [3]]);
});

test('a new consumer without a hook says once that it starts behind the reach of its topic', async () => {
  const database = await testDatabase();
  const farm = instance(database);
  async function warningsOf(name) {
    const logger = recordingLogger();
    const billing = instance(database, { system: 'billing', logger });
    collect(billing, [noteAdded], { name });
    await billing.runDue();
    return logger.lines.filter(({ level }) => level === 'warn').map(({ message }) => message);
  }
  await commit(farm, noteAdded, notes(1));
  await farm.flush();
  expect(await warningsOf('early')).toEqual([]);
  await database.advance('8d');
  await farm.runDue();
  expect(await warningsOf('late')).toEqual([expect.stringContaining('earlier events have expired')]);
  expect(await warningsOf('late')).toEqual([]);
});

test('the probes tell of a dead letter and of a stalled consumer, until each is dealt with', async () => {
  const database = await testDatabase();
  const transport = vi.fn(postgresTransport());
  const farm = instance(database, { transport });
  farm.consume({ name: 'all-notes', events: [noteAdded] }, vi.fn().mockRejectedValueOnce(new NonRetryable('no price')));
  const [context] = transport.mock.calls[0];
  const runtime = { ...context, transport: transport.mock.results[0].value };
  const consumer = async () => (await consumersProbe(runtime, () => []).check()).members.get('consumer_all_notes');
  const check = () => Promise.all([deadLetterProbe(runtime).check(), consumer()]);
  await commit(farm, noteAdded, notes(1));
  await farm.runDue();
  await commit(farm, noteAdded, notes(2));
  await database.advance('1h');
  expect(await check()).toEqual([
    { pending: 1, problem: expect.stringContaining('1 of all-notes') },
    { pending: 2, problem: expect.stringContaining('has not handled') },
  ]);
  await farm.deadLetters.redeliver({});
  await farm.runDue();
  expect(await check()).toEqual([{ pending: 0 }, { pending: 0 }]);
});

test('on PGlite, the tables are vacuumed', async () => {
  const database = await testDatabase({ embedded: true });
  const farm = instance(database);
  await farm.runDue();
  await commit(farm, noteAdded, notes(3000));
  await farm.flush();
  const vacuumed = () => database.count(`pg_stat_user_tables where relname = 'messages' and vacuum_count > 0`);
  expect(await vacuumed()).toBe(0);
  await database.advance('11m');
  await farm.runDue();
  expect(await vacuumed()).toBe(1);
});

test('a backlog leaves out other types, and says so once it is too long for that', async () => {
  const database = await testDatabase();
  const farm = instance(database);
  const billing = instance(database, { system: 'billing' });
  collect(billing, [noteAdded]);
  collect(billing, '*', { name: 'everything' });
  await billing.runDue();
  await farm.migrate();
  async function backlogsAfter(rows) {
    await database.query(`
      select postrider.publish('moonitoring.com', 'farm.events.v1', array[n], 0, false,
        array[case n % 2 when 0 then '${noteAdded.type}' else 'other.happened.v1' end]) from generate_series(1::bigint, ${rows}) n`);
    return (await billing.consumers.list()).map(({ backlog, backlogAtMost }) => [backlog, backlogAtMost]);
  }
  expect((await backlogsAfter(5000)).flat()).toEqual([2500, false, 5000, false]);
  expect((await backlogsAfter(100)).flat()).toEqual([2600, true, 5100, false]);
});
