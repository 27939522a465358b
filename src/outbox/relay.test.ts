import { expect, test } from 'vitest';
import { testDatabase } from '../../test/support/database.js';
import {
  collect,
  commit,
  cowWeighed,
  instance,
  issueOpened,
  noteAdded,
  notes,
  opened,
} from '../../test/support/instance.js';
import { describeWithPostgres } from '../../test/support/needs.js';
import { runScript } from '../../test/support/processes.js';
import { postgresTransport } from '../index.js';

const numbers = (events) => events.map(({ data }) => data.n);
const published = async (database) =>
  Object.fromEntries(
    (
      await database.query(
        'select name, sum(size) from postrider.log join postrider.topics t on t.id = topic_id group by 1',
      )
    ).map(({ name, sum }) => [name, sum]),
  );

/** The Postgres transport as if it were elsewhere, with `refuse` deciding which publishes fail. */
function unreliable(refuse) {
  return (context) => {
    const real = postgresTransport()(context);
    const overrides = {
      local: false,
      async publish(topic, messages) {
        const results = messages.map((message) => refuse(topic, message));
        await real.publish(
          topic,
          messages.filter((_, index) => !results[index]),
        );
        return results;
      },
    };
    return new Proxy(real, { get: (_, name) => overrides[name] ?? real[name]?.bind?.(real) ?? real[name] });
  };
}

test('only webhook events also go to the external topic', async () => {
  const database = await testDatabase();
  const farm = instance(database);
  await commit(farm, noteAdded, notes(2));
  await commit(farm, issueOpened, opened('i1'));
  expect(await published(database)).toEqual({ 'farm.events.v1': 3, 'platform.external.v1': 1 });
});

test('a topic that is down holds up neither the other topic nor the commit, and its events never expire', async () => {
  const database = await testDatabase();
  let down = true;
  const transport = unreliable((topic) => {
    if (down && topic === 'platform.external.v1') throw new Error('unavailable');
  });
  const farm = instance(database, { transport });
  await commit(farm, issueOpened, opened('i1'));
  expect(await published(database)).toEqual({ 'farm.events.v1': 1 });
  await database.advance('400d');
  down = false;
  await farm.flush();
  expect(await published(database)).toEqual({ 'farm.events.v1': 1, 'platform.external.v1': 1 });
});

test('an event that the transport refuses holds back only its own key', async () => {
  const database = await testDatabase();
  let refusing = true;
  const transport = unreliable((_, { body }) =>
    refusing && body.includes('"n":1') ? new Error('too odd') : undefined,
  );
  const farm = instance(database, { transport });
  const received = collect(farm, [cowWeighed]);
  await commit(farm, cowWeighed, [
    { data: { cow: 'a', n: 1 } },
    { data: { cow: 'a', n: 2 } },
    { data: { cow: 'b', n: 3 } },
  ]);
  await farm.runDue();
  expect(numbers(received)).toEqual([3]);
  refusing = false;
  await database.advance('1m');
  await farm.runDue();
  expect(numbers(received)).toEqual([3, 1, 2]);
});

describeWithPostgres('with concurrent transactions', () => {
  async function stored(database, farm, inputs) {
    const client = await database.connect();
    await client.query('begin');
    await farm.emit(client, noteAdded, inputs);
    return { commit: () => client.query('commit') };
  }

  test('an open transaction stalls nobody, and its event is not skipped when it commits late', async () => {
    const database = await testDatabase();
    const farm = instance(database);
    const received = collect(farm, [noteAdded]);
    await farm.start();
    const late = await stored(database, farm, notes(1, -1));
    // Full batches make the relay move its scan floor at every round.
    await commit(farm, noteAdded, notes(5000));
    await expect.poll(() => received.length).toBe(5000);
    await late.commit();
    await farm.runDue();
    expect(received.at(-1).data.n).toBe(-1);
  });

  test('a backlog is relayed in bounded batches, once, by several relays at a time', async () => {
    const database = await testDatabase();
    const farms = [instance(database), instance(database), instance(database)];
    const large = Array.from({ length: 40 }, () => ({ data: { text: 'x'.repeat(200_000) } }));
    await (await stored(database, farms[0], [...notes(20_000), ...large])).commit();
    await Promise.all(farms.map((farm) => farm.flush()));
    const [log] = await database.query('select sum(size), max(size) as size, max(bytes) as bytes from postrider.log');
    expect(log).toEqual({ sum: 20_040, size: 1000, bytes: expect.toSatisfy((bytes) => bytes < 1.5e6) });
    expect(await database.count('postrider.outbox')).toBe(0);
  });

  test('a relay that is killed between leaving the outbox and reaching the topic loses nothing', async () => {
    const database = await testDatabase();
    const farm = instance(database);
    await (await stored(database, farm, notes(2500))).commit();
    const blocker = await database.connect();
    await blocker.query('begin; lock table postrider.log');
    const relay = runScript('test/fixtures/farm.ts', { args: [database.url] });
    const blocked = `pg_stat_activity where datname = current_database() and wait_event_type = 'Lock' and query ~ 'postrider.relay'`;
    await expect.poll(() => database.count(blocked)).toBe(1);
    await relay.kill();
    await database.query(`select pg_terminate_backend(pid) from ${blocked}`);
    await blocker.query('rollback');

    const received = collect(farm, [noteAdded]);
    await farm.runDue();
    expect(numbers(received)).toEqual(numbers(notes(2500)));
  });

  test('under an old snapshot the relay does not read its dead rows again', async () => {
    const database = await testDatabase();
    const farm = instance(database);
    await farm.migrate();
    await (await database.connect()).query('begin isolation level repeatable read; select txid_current()');
    await database.query(`select postrider.emit('${noteAdded.type}', '{}') from generate_series(1, 20000)`);
    await farm.flush();
    await farm.stop();
    const statistics = `select idx_tup_read as read from pg_stat_user_indexes where indexrelname = 'outbox_pkey'`;
    await expect.poll(async () => (await database.query(statistics))[0].read).toBeGreaterThanOrEqual(20_000);
    // Scanning from the start every time would read at least 400,000.
    expect((await database.query(statistics))[0].read).toBeLessThan(200_000);
  });
});
