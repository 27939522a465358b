import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { testDatabase } from '../../test/support/database.js';
import { cowWeighed, instance, noteAdded, notes } from '../../test/support/instance.js';
import { describeWithPostgres } from '../../test/support/needs.js';
import { published } from '../../test/support/published.js';

const IMMEDIATE = 'set constraints all immediate';

async function setUp() {
  const database = await testDatabase();
  const farm = instance(database);
  await farm.migrate();
  const weigh = (tx, name) => farm.emit(tx, cowWeighed, { data: { cow: 'bella', name } });
  const events = () => farm.flush().then(async () => (await published(database)).map(({ event }) => event));
  return { database, farm, weigh, events };
}

describeWithPostgres('at the commit', () => {
  test('an event takes the time of its commit, however early it was emitted', async () => {
    const { database, farm, weigh, events } = await setUp();
    await database.query(`create table clock (at timestamptz); insert into clock values ('2030-01-01Z');
      create or replace function postrider.now() returns timestamptz language sql as 'select at from public.clock'`);
    const client = await database.connect();
    const anHourOn = "update clock set at = at + '1 hour'";
    await farm.transaction(async (tx) => {
      await farm.emit(tx, noteAdded, {
        subject: 'größe \u{1f41f},"time":"2030-01-01T00:00:00.000Z',
        data: { time: '2030-01-01T00:00:00.000Z' },
      });
      await tx.query(anHourOn);
    });
    await client.query('begin');
    await weigh(client, 'a');
    await farm.emit(client, noteAdded, notes(1));
    await client.query(`${IMMEDIATE}; ${anHourOn}; commit`);
    await client.query(`select postrider.emit('note.added.v1', '{}'); ${anHourOn}`);
    const all = await events();
    const hours = all.map(({ time }) => (Date.parse(time) - Date.parse('2030-01-01Z')) / 3_600_000);
    expect(hours.map((hour) => Number(hour.toFixed(2))).sort()).toEqual([1, 2, 2, 3]);
    expect(all[0]).toMatchObject({
      subject: 'größe \u{1f41f},"time":"2030-01-01T00:00:00.000Z',
      data: { time: '2030-01-01T00:00:00.000Z' },
    });
  });

  test.each([
    ['before the emits', [IMMEDIATE, 'a', 'b', 'c'], 'commit'],
    ['after the emits', ['a', 'b', 'c', IMMEDIATE], 'commit'],
    ['again and again', ['a', IMMEDIATE, 'b', IMMEDIATE, IMMEDIATE, 'c', IMMEDIATE, IMMEDIATE], 'commit and chain'],
    ['with the commit', ['a', 'b', `do $$ begin ${IMMEDIATE}; end $$`, 'c'], `${IMMEDIATE}; commit`],
    ['in a savepoint', ['a', 'b', `savepoint s; ${IMMEDIATE}; rollback to s`, 'c', IMMEDIATE], 'end'],
  ])('SET CONSTRAINTS ALL IMMEDIATE keeps a key in commit order: %s', async (_, steps, end) => {
    const { database, farm, weigh, events } = await setUp();
    const [slow, fast] = [await database.connect(), await database.connect()];
    await slow.query('begin');
    for (const step of steps) await (step.length === 1 ? weigh(slow, step) : slow.query(step));
    await fast.query('begin');
    await weigh(fast, 'first');
    await fast.query('commit');
    await slow.query(end);
    await farm.flush();
    expect((await events()).map(({ data }) => data.name)).toEqual(['first', 'a', 'b', 'c']);
  });

  test('a transaction that has switched to a role without rights commits its events', async () => {
    const { database, farm, weigh, events } = await setUp();
    const role = `tenant_${randomUUID().slice(0, 8)}`;
    await database.query(`create role ${role}`);
    await farm.transaction(async (tx) => {
      await weigh(tx, 'a');
      await tx.query(`set local role ${role}; ${IMMEDIATE}`);
    });
    expect(await events()).toHaveLength(1);
  });

  test('a role can be granted to emit, schedule and cancel, and read no event', async () => {
    const { database, farm, weigh, events } = await setUp();
    const role = `tenant_${randomUUID().slice(0, 8)}`;
    await database.query(`create role ${role}; grant usage on schema postrider to ${role}`);
    const asRole = (work) => farm.transaction((tx) => tx.query(`set local role ${role}`).then(() => work(tx)));
    await expect(asRole((tx) => weigh(tx, 'refused'))).rejects.toThrow('permission denied');
    await database.query(`
      grant usage on sequence postrider.message_ids to ${role};
      grant insert on postrider.outbox, postrider.messages, postrider.scheduled_events to ${role};
      grant select (id) on postrider.messages to ${role};
      grant select on postrider.systems, postrider.event_types to ${role};
      grant delete, select (source, schedule_key) on postrider.scheduled_events to ${role}`);
    await asRole(async (tx) => {
      await weigh(tx, 'a');
      await tx.query(`select postrider.emit('note.added.v1', '{}', id => 'given')`);
      for (const _ of [1, 2]) await farm.emit(tx, noteAdded, { data: {}, delay: '1d', scheduleKey: 'k' });
      expect(await farm.cancel(tx, 'k')).toEqual({ cancelled: true });
    });
    expect(await events()).toHaveLength(2);
    for (const what of [
      'body from postrider.messages',
      'packed from postrider.scheduled_events',
      '* from postrider.outbox',
    ]) {
      await expect(asRole((tx) => tx.query(`select ${what}`))).rejects.toThrow('permission denied');
    }
  });
});
