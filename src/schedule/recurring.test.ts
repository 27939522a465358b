import { expect, test } from 'vitest';
import { testDatabase } from '../../test/support/database.js';
import { gate, instance, issueOpened, noteAdded } from '../../test/support/instance.js';
import { published } from '../../test/support/published.js';
import { defineEvent } from '../index.js';

const nightly = { name: 'nightly', cron: '0 3 * * *', event: noteAdded, data: ({ dueAt }) => ({ dueAt }) };

async function setUp(start) {
  const database = await testDatabase();
  const setClock = (time) =>
    database.query(
      `create or replace function postrider.now() returns timestamptz language sql as $$ select '${time}Z'::timestamptz $$`,
    );
  await setClock(start);
  const deploy = async (...schedules) => {
    const farm = instance(database, { schedules });
    await farm.migrate();
    return farm;
  };
  let seen = 0;
  /** The ticks that these instances emit at that time. */
  const at = async (time, ...instances) => {
    await setClock(time);
    await Promise.all(instances.map((farm) => farm.runDue()));
    const [{ head }] = await database.query('select coalesce(max(id), 0) as head from postrider.messages');
    const fresh = (await published(database)).filter(({ id }) => id > seen);
    seen = Math.max(seen, head);
    return fresh.map(({ event }) => event.data.dueAt.slice(5, 16));
  };
  return { database, deploy, at };
}

test('each tick has one event however many processes run, and downtime has one catch-up', async () => {
  const { deploy, at } = await setUp('2030-01-01 12:00');
  const all = [await deploy(nightly), await deploy(nightly), await deploy(nightly)];
  expect(await at('2030-01-02 02:59:59.999', ...all)).toEqual([]);
  expect(await at('2030-01-02 03:00', ...all)).toEqual(['01-02T03:00']);
  expect(await at('2030-01-06 12:00')).toEqual([]);
  expect(await at('2030-01-06 12:00', await deploy(nightly), ...all)).toEqual(['01-03T03:00']);
  expect(await all[0].schedules.list()).toEqual([
    {
      name: 'nightly',
      cron: '0 3 * * *',
      timeZone: 'UTC',
      type: noteAdded.type,
      nextAt: new Date('2030-01-07T03:00Z'),
      lastEmittedAt: new Date('2030-01-06T12:00Z'),
    },
  ]);
});

test.each([
  ['a skipped time fires as the gap ends', '30 2 * * *', '2030-03-30', '2030-03-31', ['03-31T01:00']],
  ['a repeated time fires once', '30 2 * * *', '2030-10-26', '2030-10-27', ['10-27T00:30']],
  ['an hourly schedule fires in both hours', '30 * * * *', '2030-10-26', '2030-10-27', ['10-27T00:30', '10-27T01:30']],
])('at a change of daylight saving, %s', async (_, cron, eve, day, expected) => {
  const { deploy, at } = await setUp(`${eve} 23:45`);
  const farm = await deploy({ ...nightly, cron, timeZone: 'Europe/Berlin' });
  const ticks = [];
  for (const time of ['00:30', '01:00', '01:30', '02:00']) ticks.push(...(await at(`${day} ${time}`, farm)));
  expect(ticks).toEqual(expected);
});

test('a deploy changes a schedule for all processes, and a dropped one ends with the last that lists it', async () => {
  const { deploy, at } = await setUp('2030-01-01 12:00');
  const old = await deploy(nightly);
  await old.runDue();
  const changed = await deploy({ ...nightly, cron: '0 5 * * *' });
  expect(await at('2030-01-02 03:00', old, changed)).toEqual([]);
  expect(await at('2030-01-02 05:00', old)).toEqual(['01-02T05:00']);
  const dropped = await deploy();
  expect(await at('2030-01-03 05:00', dropped)).toEqual([]);
  expect(await at('2030-02-10 12:00', dropped)).toEqual([]);
  expect(await dropped.schedules.list()).toEqual([]);
  expect(await at('2030-02-10 12:00', await deploy(nightly))).toEqual([]);
});

test('a schedule that fails keeps its tick, and stops no other', async () => {
  const { deploy, at } = await setUp('2030-01-01 12:00');
  let broken = true;
  const farm = await deploy(
    { ...nightly, name: 'early', cron: '0 2 * * *', data: (tick) => (broken ? [] : tick) },
    nightly,
  );
  await expect(at('2030-01-02 04:00', farm)).rejects.toThrow(
    'The schedule early could not emit its event: data must be',
  );
  expect(await at('2030-01-02 04:00')).toEqual(['01-02T03:00']);
  broken = false;
  expect(await at('2030-01-02 04:00', farm)).toEqual(['01-02T02:00']);
});

test('a schedule whose data hangs stops no other', async () => {
  const { deploy, at } = await setUp('2030-01-01 12:00');
  const data = gate();
  const farm = await deploy(
    { ...nightly, name: 'early', cron: '0 2 * * *', data: (tick) => data.opened.then(() => tick) },
    nightly,
  );
  const ticks = at('2030-01-02 04:00', farm);
  const emitted = async () => (await farm.schedules.list()).map(({ lastEmittedAt }) => lastEmittedAt !== null);
  await expect.poll(emitted).toEqual([false, true]);
  data.open();
  expect(await ticks).toEqual(['01-02T03:00', '01-02T02:00']);
});

test('a bad schedule is refused by name', async () => {
  const create = (...changes) =>
    instance('postgres://127.0.0.1/unused', { schedules: changes.map((change) => ({ ...nightly, ...change })) });
  expect(() => create({ cron: '61 * * * *' })).toThrow('cron of the schedule nightly must be');
  expect(() => create({ cron: '2090-01-01T00:00:00' })).toThrow('cron of the schedule nightly must be');
  expect(() => create({ cron: '0 0 30 2 *' })).toThrow('no time in the future');
  expect(() => create({ timeZone: 'Berlin' })).toThrow('timeZone of the schedule nightly');
  expect(() => create({ timezone: 'UTC' })).toThrow('unknown key');
  expect(() => create({ event: defineEvent({ type: 'day.closed.v1' }) })).toThrow('in the events option');
  expect(() => create({}, {})).toThrow('lists nightly twice');
  const { deploy } = await setUp('2030-01-01 12:00');
  await expect(deploy({ ...nightly, event: issueOpened, data: {} })).rejects.toThrow(
    'The schedule nightly cannot emit',
  );
});
