import { expect, test, vi } from 'vitest';
import { testDatabase } from '../../test/support/database.js';
import { commit, instance, issueClosed, noteAdded, notes } from '../../test/support/instance.js';
import { describeWithPostgres } from '../../test/support/needs.js';
import { stoppedTimers } from '../../test/support/stopped-timers.js';
import { NonRetryable } from '../index.js';

const NOTES = { name: 'notes', events: [noteAdded] };
const MEGABYTE = 2 ** 20;

test('large dead letters are listed, redelivered and replayed a few megabytes at a time', async () => {
  const farm = instance(await testDatabase());
  const batches = [];
  let broken = true;
  farm.consumeBatch({ ...NOTES, transaction: false }, (events, { fail }) => {
    batches.push(JSON.stringify(events).length);
    if (broken) for (const event of events) fail(event, new NonRetryable('no price'));
  });
  await commit(farm, noteAdded, Array(40).fill({ data: { text: 'x'.repeat(250_000) } }));
  await farm.runDue();

  const pages = [await farm.deadLetters.list()];
  while (pages.at(-1).nextCursor) pages.push(await farm.deadLetters.list({ cursor: pages.at(-1).nextCursor }));
  expect(pages.flatMap(({ items }) => items)).toHaveLength(40);
  expect(Math.max(...pages.map((page) => JSON.stringify(page).length))).toBeLessThan(5 * MEGABYTE);

  broken = false;
  await farm.deadLetters.redeliver({});
  await farm.runDue();
  await farm.replay({ consumer: 'notes', since: new Date(0), reprocess: true });
  await farm.runDue();
  expect(Math.round(batches.reduce((sum, bytes) => sum + bytes) / 250_000)).toBe(3 * 40);
  expect(Math.max(...batches)).toBeLessThan(5 * MEGABYTE);
});

test('one failure in a lease gives a row of its own to that event alone', async () => {
  const database = await testDatabase();
  const farm = instance(database);
  await database.query(`create sequence rows_written;
    create function count_row() returns trigger language plpgsql as $$ begin perform nextval('rows_written'); return null; end $$;
    create trigger count_row after insert on postrider.batches for each row execute function count_row()`);
  farm.consumeBatch(NOTES, (events) => {
    if (events.some(({ data }) => data.n === 500)) throw new Error('bad');
  });
  await commit(farm, noteAdded, notes(1000));
  await farm.runDue();
  expect(await database.count('postrider.inbox')).toBe(999);
  expect((await database.query('select last_value from rows_written'))[0].last_value).toBeLessThan(10);
});

test.each([true, false])(
  'a batch that hangs costs five calls for one attempt (transaction: %s)',
  async (transaction) => {
    const database = await testDatabase();
    const farm = instance(database);
    const handler = vi.fn(() => new Promise(() => {}));
    farm.consumeBatch({ ...NOTES, transaction, timeout: 20, backoff: { min: '5m' } }, handler);
    await commit(farm, noteAdded, notes(1000));
    await farm.runDue();
    expect([handler.mock.calls.length, await database.count('postrider.consumer_failures')]).toEqual([5, 1000]);
  },
);

describeWithPostgres('on a server', () => {
  test('with 200 consumers, an event that none wants costs under 10 statements, and an idle minute few for each', async () => {
    const farm = instance(await testDatabase());
    for (let n = 0; n < 200; n++) farm.consume({ name: `reader-${n}`, events: [issueClosed] }, () => {});
    const { statementsOf, during } = stoppedTimers();
    await statementsOf(() => farm.start());
    await during(4000, 2000);
    const event = await statementsOf(() => commit(farm, noteAdded, notes(1)).then(() => farm.flush()));
    expect(event).toBeLessThan(10);
    expect(await statementsOf(() => farm.consumers.list())).toBeLessThan(10);
    expect(await during(60_000, 2000)).toBeLessThan(200 * 10);
  });
});
