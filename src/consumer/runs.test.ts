import { expect, onTestFinished, test, vi } from 'vitest';
import { testDatabase } from '../../test/support/database.js';
import { commit, cowWeighed, gate, instance, noteAdded, notes } from '../../test/support/instance.js';
import { describeWithPostgres } from '../../test/support/needs.js';
import { Database } from '../db/database.js';
import { defineEvent, NonRetryable } from '../index.js';

const WEIGHTS = { name: 'weights', events: [cowWeighed] };

const upTo = (count) => Array.from({ length: count }, (_, n) => n);
const weighings = (cows, each) => upTo(each).flatMap((n) => cows.map((cow) => ({ data: { cow, n } })));

function statements(pattern) {
  const query = vi.spyOn(Database.prototype, 'query');
  onTestFinished(() => query.mockRestore());
  return () => query.mock.calls.filter(([{ text }]) => pattern.test(text)).length;
}

/** Stops the clock by which a run is cut short, so that a slow machine changes nothing. */
function frozenClock() {
  const clock = { now: performance.now() };
  const spy = vi.spyOn(performance, 'now').mockImplementation(() => clock.now);
  onTestFinished(() => spy.mockRestore());
  return clock;
}

test('the events of one key are taken and settled in runs, and keep their order', async () => {
  const farm = instance(await testDatabase());
  const seen = [];
  farm.consume(WEIGHTS, ({ data }) => void seen.push(data.n));
  await commit(farm, cowWeighed, weighings(['bella'], 300));
  const count = statements(/take_subscribed|settle/);
  await farm.runDue();
  expect(seen).toEqual(upTo(300));
  expect(count()).toBeLessThan(60);
});

test('a batch has one event of each key, and every key that is due, however long their runs', async () => {
  const farm = instance(await testDatabase());
  const cows = upTo(100).map(String);
  const batches = [];
  farm.consumeBatch({ ...WEIGHTS, concurrency: 1, batchSize: 100 }, (events) => {
    batches.push(events.map(({ data }) => data.n));
  });
  const note = 'x'.repeat(3000);
  await commit(
    farm,
    cowWeighed,
    weighings(cows, 6).map(({ data }) => ({ data: { ...data, note } })),
  );
  await farm.runDue();
  expect(batches).toEqual(upTo(6).map((n) => Array(100).fill(n)));
});

test.each([
  ['a retry', new Error('down')],
  ['a dead letter', new NonRetryable('bad')],
])('%s in the middle of a run holds the rest of it, and no other key', async (_, error) => {
  const database = await testDatabase();
  const farm = instance(database);
  const seen = { bella: [], daisy: [] };
  let broken = true;
  farm.consume({ ...WEIGHTS, backoff: { min: '5m' } }, ({ data }, { attempt }) => {
    if (broken && data.cow === 'bella' && data.n === 3) throw error;
    seen[data.cow].push(data.n === 3 ? 3 : data.n * attempt);
  });
  await commit(farm, cowWeighed, weighings(['bella', 'daisy'], 10));
  await farm.runDue();
  expect(seen).toEqual({ bella: upTo(3), daisy: upTo(10) });
  const letters = (await farm.deadLetters.list()).items;
  expect(letters.map(({ waiting }) => waiting)).toEqual(error instanceof NonRetryable ? [6] : []);

  broken = false;
  await farm.deadLetters.redeliver({});
  await database.advance('11m');
  await farm.runDue();
  expect(seen.bella).toEqual(upTo(10));
  expect(await database.count('postrider.batches')).toBe(0);
});

test('a slow run gives way to the keys that wait in the queue', async () => {
  const farm = instance(await testDatabase());
  const clock = frozenClock();
  const seen = [];
  farm.consume({ ...WEIGHTS, concurrency: 1 }, ({ data }) => {
    seen.push(data.cow);
    clock.now += 600;
  });
  await commit(farm, cowWeighed, weighings(['bella', 'daisy'], 6));
  await farm.runDue({ budget: '10m' });
  expect(seen.slice(0, 4)).toEqual(['bella', 'bella', 'daisy', 'daisy']);
  expect(seen).toHaveLength(12);
});

test('consumers of the same events read them once, and each handler has its own copy', async () => {
  const farm = instance(await testDatabase());
  const sums = upTo(3).map(() => 0);
  for (const index of sums.keys()) {
    farm.consumeBatch({ name: `notes-${index}`, events: [noteAdded] }, (events) => {
      for (const { data } of events) {
        sums[index] += data.lines[0].n;
        data.lines.pop().n = 0;
      }
    });
  }
  await commit(
    farm,
    noteAdded,
    notes(1000).map(({ data }) => ({ data: { lines: [data] } })),
  );
  const count = statements(/packed_in/);
  await farm.runDue();
  expect([count(), ...sums]).toEqual([1, 499_500, 499_500, 499_500]);
});

/** A handler that notes each event, and waits in one of them. */
function pausingAt(n) {
  const [reached, go] = [gate(), gate()];
  const seen = [];
  const handler = async ({ data }) => {
    seen.push(data.n);
    if (data.n !== n) return;
    reached.open();
    await go.opened;
  };
  return { handler, seen, reached: reached.opened, go: go.open };
}

describeWithPostgres('on a server', () => {
  test.each([true, false])(
    'a reprocess ends with the last event of a run in hand (transaction: %s)',
    async (transaction) => {
      const farm = instance(await testDatabase());
      const { handler, seen, reached, go } = pausingAt(3);
      const events = weighings(['bella'], 6);
      farm.consume({ ...WEIGHTS, transaction }, handler);
      await commit(farm, cowWeighed, events.slice(0, 3));
      await farm.runDue();
      await commit(farm, cowWeighed, events.slice(3));
      const running = farm.runDue();
      await reached;
      await farm.replay({ consumer: 'weights', since: new Date(0), reprocess: true });
      go();
      await running;
      await farm.runDue();
      expect(seen.slice(-6)).toEqual(upTo(6));
    },
  );

  test('discarding the first event of a run leaves the rest with its holder', async () => {
    const database = await testDatabase();
    const cowSold = defineEvent({ type: 'cow.sold.v1', orderingKey: ({ data }) => data.cow });
    const events = [cowWeighed, cowSold];
    const [old, next] = [instance(database, { events }), instance(database, { events })];
    const { handler, seen, reached, go } = pausingAt(1);
    old.consume({ ...WEIGHTS, events, transaction: false }, handler);
    next.consume({ ...WEIGHTS, transaction: false }, ({ data }) => void seen.push(data.n));
    const [sold, ...weighed] = weighings(['bella'], 3);
    await old.transaction(async (tx) => {
      await old.emit(tx, cowSold, sold);
      await old.emit(tx, cowWeighed, weighed);
    });
    const running = old.runDue();
    await reached;
    await next.runDue();
    await next.consumers.discard('weights', { type: cowSold.type });
    await next.runDue();
    go();
    await running;
    expect(seen).toEqual(upTo(3));
  });

  test('no event of a run begins after an erasure in another process has returned', async () => {
    const database = await testDatabase();
    const [farm, other] = [instance(database), instance(database)];
    const { handler, seen, reached, go } = pausingAt(0);
    const ada = { organization: 'acme', subject: 'ada' };
    farm.consume({ ...WEIGHTS, transaction: false }, handler);
    await commit(
      farm,
      cowWeighed,
      weighings(['bella'], 10).map((input) => ({ ...input, ...ada })),
    );
    frozenClock();
    const running = farm.runDue();
    await reached;
    await other.erase(ada);
    go();
    await running;
    expect(seen).toEqual([0]);
  });

  test('when its holder vanishes in the middle of a run, another goes on from the first that is not done', async () => {
    const database = await testDatabase();
    const [first, second] = [instance(database), instance(database)];
    const { handler, seen, reached } = pausingAt(4);
    first.consume({ ...WEIGHTS, transaction: false }, handler);
    second.consume({ ...WEIGHTS, transaction: false }, ({ data }) => void seen.push(data.n));
    await commit(first, cowWeighed, weighings(['bella'], 10));
    await first.start();
    await reached;
    await second.runDue();
    expect(seen).toEqual(upTo(5));

    await database.advance('31s');
    await second.runDue();
    expect(seen.slice(5)).toEqual(upTo(10).slice(4));
  });
});
