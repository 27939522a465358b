import { expect, test } from 'vitest';
import { testDatabase } from '../../../test/support/database.js';
import { commit, instance, noteAdded, notes } from '../../../test/support/instance.js';
import { HOLDERS } from './sql/holding.js';

test('a message is deleted only when no table holds it, whichever table that is', async () => {
  const database = await testDatabase();
  const farm = instance(database);
  await commit(farm, noteAdded, notes(12_000));
  await database.query('create table postrider.one as select 5::bigint as message_id');
  await database.query(`create table postrider.many as select '{11000,7}'::bigint[] as message_ids`);
  const remaining = () =>
    database
      .advance('1d')
      .then(() => farm.runDue())
      .then(() => database.count('postrider.messages'));

  expect(await remaining()).toBe(12_000);
  await database.query('delete from postrider.log');
  await remaining();
  expect(await database.query('select id from postrider.messages order by id')).toEqual([
    { id: 5 },
    { id: 7 },
    { id: 11_000 },
  ]);
});

test('every table that indexes the span of its messages is asked through that index', async () => {
  const database = await testDatabase();
  const spanned = await database.query(`
    select name, searchable from (${HOLDERS}) holders
    where exists (select from pg_attribute where attrelid = holders.oid and attname = 'message_span')`);
  expect(spanned).toContainEqual({ name: 'postrider.log', searchable: true });
  expect(spanned.filter(({ searchable }) => !searchable)).toEqual([]);
});

/** 6,000 old messages, of which a queue holds those that are not multiples of 3, one to a row or many. */
async function longQueue(ordered) {
  const database = await testDatabase();
  const farm = instance(database);
  await database.query(`
    insert into postrider.messages (stored_at, type, key, event_id, source, body)
    select now(), 'a', 'key' || n % 7, '', '', '' from generate_series(1, 6000) n`);
  await database.query(`
    select postrider.enqueue(postrider.ensure_queue('long'), array_agg(id order by id), p_ordered => ${ordered})
    from postrider.messages where id % 3 <> 0 group by id / 600 order by id / 600`);
  const ids = async (from) => (await database.query(`select distinct ${from} order by 1`)).map(({ id }) => id);
  return {
    database,
    round: () => database.advance('2h').then(() => farm.runDue()),
    stored: () => ids('id from postrider.messages'),
    queued: () => ids('unnest(message_ids) as id from postrider.batches'),
    remove: (where) =>
      database.query(`select postrider.dequeue_messages(postrider.queue_id('long'),
        array(select id from postrider.messages where ${where}), true)`),
  };
}

test.each([true, false])('a long queue keeps exactly its messages as it shrinks (ordered: %s)', async (ordered) => {
  const { database, round, stored, queued, remove } = await longQueue(ordered);
  await round();
  expect(await stored()).toHaveLength(4000);
  expect(await database.count('postrider.queue_spans')).toBeGreaterThan(5);

  // From its middle, which only the lap finds.
  await remove('id between 2000 and 2700 or id % 50 = 1');
  for (let rounds = 0; rounds < 4; rounds++) await round();
  expect(await stored()).toEqual(await queued());

  await remove('true');
  await round();
  expect([await stored(), await database.count('postrider.queue_spans')]).toEqual([[], 0]);
});

test('a message that takes the place of another in a long queue is kept', async () => {
  const { database, round, stored, queued } = await longQueue(true);
  await round();
  await database.query(`select postrider.retry_now(postrider.queue_id('long'), 3, postrider.store_copy(4))`);
  for (let rounds = 0; rounds < 4; rounds++) await round();
  expect(await stored()).toContain(6001);
  expect(await stored()).toEqual(await queued());
});

test('what a holder lets go of is deleted in the next round, however much else stays', async () => {
  const { database, round, stored } = await longQueue(true);
  await database.query('insert into postrider.spare_versions values (5700, now())');
  await round();
  await database.query(`delete from postrider.spare_versions; update postrider.walks set lap_at = 0`);
  expect(await stored()).toContain(5700);
  await round();
  expect(await stored()).not.toContain(5700);
});

test('a given id is remembered for 30 days', async () => {
  const database = await testDatabase();
  const farm = instance(database);
  await commit(farm, noteAdded, { id: 'order-1', data: {} });
  const after = (time) =>
    database
      .advance(time)
      .then(() => farm.runDue())
      .then(() => database.count('postrider.caller_event_ids'));
  expect([await after('29d'), await after('2d')]).toEqual([1, 0]);
});

test('a system with a long retention does not keep the messages of another', async () => {
  const database = await testDatabase();
  const ledger = instance(database, { system: 'ledger', events: [noteAdded], retention: '30d' });
  const farm = instance(database);
  await ledger.migrate();
  await commit(ledger, noteAdded, notes(1000));
  await commit(farm, noteAdded, notes(3000));
  const leftAfter = async (...times) => {
    for (const time of times) {
      await database.advance(time);
      await farm.runDue();
    }
    return database.count('postrider.messages');
  };
  expect(await leftAfter('8d', '1d')).toBe(1000);
  expect(await leftAfter('22d', '1d')).toBe(0);
});
