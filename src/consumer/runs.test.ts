import { expect, onTestFinished, test, vi } from 'vitest';
import { testDatabase } from '../../test/support/database.js';
import { commit, cowWeighed, gate, instance, noteAdded, notes } from '../../test/support/instance.js';
import { describeWithPostgres } from '../../test/support/needs.js';
import { Database } from '../db/database.js';
import { NonRetryable } from '../index.js';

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
  const count = statements(/packed_at/);
  await farm.runDue();
  expect([count(), ...sums]).toEqual([1, 499_500, 499_500, 499_500]);
});

describeWithPostgres('on a server', () => {
  test('when its holder vanishes in the middle of a run, another goes on from the first that is not done', async () => {
    const database = await testDatabase();
    const [first, second] = [instance(database), instance(database)];
    const [reached, never] = [gate(), gate()];
    const seen = [];
    first.consume({ ...WEIGHTS, transaction: false }, ({ data }) => {
      if (data.n < 4) return void seen.push(data.n);
      reached.open();
      return never.opened;
    });
    second.consume({ ...WEIGHTS, transaction: false }, ({ data }) => void seen.push(data.n));
    await commit(first, cowWeighed, weighings(['bella'], 10));
    await first.start();
    await reached.opened;
    await second.runDue();
    expect(seen).toEqual(upTo(4));

    await database.advance('31s');
    await second.runDue();
    expect(seen).toEqual(upTo(10));
  });
});
