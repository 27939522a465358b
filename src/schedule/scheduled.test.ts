import { expect, onTestFinished, test, vi } from 'vitest';
import { testDatabase } from '../../test/support/database.js';
import { hostedFarm } from '../../test/support/http.js';
import { collect, commit, cowWeighed, instance, noteAdded, notes } from '../../test/support/instance.js';
import { describeWithPostgres } from '../../test/support/needs.js';
import { published } from '../../test/support/published.js';
import { stoppedTimers } from '../../test/support/stopped-timers.js';
import { createTestPostrider } from '../entries/testing.js';
import { createIdentity } from '../event/identity.js';
import { defineEvent, postgresTransport } from '../index.js';
import { DAY } from '../support/duration.js';
import { Pace } from './pace.js';

async function setUp(options = {}) {
  const database = await testDatabase();
  const farm = instance(database, options);
  const received = collect(farm, [noteAdded, cowWeighed]);
  await farm.migrate();
  const after = async (duration) => {
    await database.advance(duration);
    await farm.runDue();
    return received.splice(0);
  };
  const note = (n, timing) => commit(farm, noteAdded, { data: { n }, ...timing });
  return { database, farm, received, after, note };
}
const numbers = (events) => events.map(({ data }) => data.n);

test('a scheduled event is never early, is unseen while it waits, and takes its time and place when released', async () => {
  const { farm, after } = await setUp();
  const weigh = (n, timing = {}) => commit(farm, cowWeighed, { data: { cow: 'bella', n }, ...timing });
  const { id } = await weigh(3, { delay: '40d' });
  await weigh(2, { deliverAt: new Date(Date.now() + 39.9 * DAY) });
  expect([await after('39d'), (await farm.events.search({})).items]).toEqual([[], []]);
  await weigh(1);
  const events = await after('1d');
  expect([numbers(events), events[2].id]).toEqual([[1, 2, 3], id]);
  expect(Math.round((Date.parse(events[2].time) - Date.now()) / DAY)).toBe(40);
  expect(await after('1d')).toEqual([]);
});

test('a key replaces and cancels the waiting event, with the transaction', async () => {
  const { farm, after, note } = await setUp();
  const cancel = (key) => farm.transaction((tx) => farm.cancel(tx, key));
  await note(1, { delay: '1h', scheduleKey: 'a' });
  await commit(farm, noteAdded, [
    { data: { n: 2 }, delay: '1h', scheduleKey: 'a' },
    { data: { n: 0 } },
    { data: { n: 3 }, delay: '2h', scheduleKey: 'a' },
    { data: { n: 4 }, delay: '1h', scheduleKey: 'b' },
  ]);
  const undone = farm.transaction(async (tx) => {
    await farm.cancel(tx, 'a');
    await farm.emit(tx, noteAdded, { data: { n: 5 }, delay: 0, scheduleKey: 'a' });
    throw new Error('undone');
  });
  await expect(undone).rejects.toThrow('undone');
  expect([await cancel('b'), await cancel('b')]).toEqual([{ cancelled: true }, { cancelled: false }]);
  expect([numbers(await after('1h')), numbers(await after('1h'))]).toEqual([[0], [3]]);
  expect(await cancel('a')).toEqual({ cancelled: false });
});

test('all versions of a scheduled emit are released together, and a repeat of its id is dropped', async () => {
  const v2 = defineEvent({
    type: 'note.added.v2',
    webhook: true,
    previous: { event: noteAdded, data: (data) => data },
  });
  const { database, farm, after, note } = await setUp({ events: [noteAdded, v2] });
  const input = { id: 'once', organization: 'acme', data: { n: 1 }, delay: '1h' };
  await commit(farm, v2, [input, input]);
  await note(2, { delay: '61m' });
  expect(numbers(await after('2h'))).toEqual([1, 2]);
  const all = await published(database);
  expect(all.map(({ type, versions }) => [type, versions !== null])).toEqual([
    [noteAdded.type, true],
    [v2.type, true],
    [noteAdded.type, false],
  ]);
  expect(await published(database, 'platform.external.v1')).toMatchObject([
    { type: v2.type, event_id: 'once', versions: null },
  ]);
});

test('bad timing is refused by name', async () => {
  const { farm, note } = await setUp();
  for (const [timing, message] of [
    [{ delay: '1d', deliverAt: new Date() }, 'exclude each other'],
    [{ delay: 'soon' }, 'delay must be'],
    [{ delay: '11000d' }, 'at most ten years'],
    [{ deliverAt: '9000-01-01' }, 'at most ten years'],
    [{ deliverAt: '2030-01-01T08:00' }, 'with its zone'],
    [{ deliverAt: new Date('x') }, 'deliverAt must be'],
    [{ scheduleKey: 'a' }, 'needs deliverAt or delay'],
    [{ scheduleKey: '', delay: 1 }, 'scheduleKey must be non-empty'],
  ]) {
    await expect(note(1, timing)).rejects.toThrow(message);
  }
  await expect(farm.transaction((tx) => farm.cancel(tx, undefined))).rejects.toThrow('scheduleKey must be');
});

test('SQL and HTTP schedule, replace and cancel', async () => {
  const { database, farm, call } = await hostedFarm({ webhooks: undefined });
  const post = (n, timing) =>
    call('POST', '/v1/events', {
      body: {
        specversion: '1.0',
        id: `e${n}`,
        source: '//moonitoring.com/farm',
        type: noteAdded.type,
        data: { n },
        ...timing,
      },
    });
  await database.query(`select postrider.emit('note.added.v1', json_build_object('n', n), delay => '1 hour', schedule_key => 'k' || n)
    from generate_series(1, 4) n`);
  await post(5, { moonitoringdelay: '2h', moonitoringschedulekey: 'k1' });
  await post(6, { moonitoringdeliverat: new Date(Date.now() + DAY) });
  expect((await post(7, { deliverat: new Date() })).body.detail).toMatch('moonitoringdeliverat');
  expect(await database.query(`select postrider.cancel('k2') as a, postrider.cancel('k9') as b`)).toEqual([
    { a: true, b: false },
  ]);
  expect((await call('POST', '/v1/events/cancel', { body: { scheduleKey: 'k3' } })).body).toEqual({ cancelled: true });
  expect((await call('POST', '/v1/events/cancel', { body: {} })).status).toBe(400);
  await database.advance('3h');
  await farm.runDue();
  expect(numbers((await published(database)).map(({ event }) => event))).toEqual([4, 5]);
  expect((await farm.scheduled.count()).waiting).toBe(1);
});

test('an operator lists, counts and cancels what waits, in this system only', async () => {
  const { database, farm, note } = await setUp();
  const barn = instance(database, { system: 'barn', events: [noteAdded] });
  await commit(barn, noteAdded, { data: {}, delay: '1d', organization: 'acme' });
  const deliverAt = new Date(Date.now() + DAY);
  for (const subject of ['a', 'b', 'c']) await note(1, { deliverAt, subject, organization: 'acme' });
  const { id } = await note(1, { deliverAt: '2001-01-01', scheduleKey: 'k' });
  const first = await farm.scheduled.list({ limit: 2 });
  expect(first.items).toMatchObject([
    { id, type: noteAdded.type, scheduleKey: 'k' },
    { subject: 'a', deliverAt },
  ]);
  expect(await farm.scheduled.list({ cursor: first.nextCursor })).toMatchObject({
    items: [{ subject: 'b' }, { subject: 'c' }],
    nextCursor: null,
  });
  expect(await farm.scheduled.count()).toEqual({ waiting: 4, due: 1, nextAt: new Date('2001-01-01') });
  await expect(farm.scheduled.cancel({})).rejects.toThrow('at least one');
  await expect(farm.scheduled.cancel({ organization: 'acme', subject: undefined })).rejects.toThrow('subject');
  expect(await farm.scheduled.cancel({ organization: 'acme' })).toEqual({ cancelled: 3 });
  expect([(await farm.scheduled.count()).waiting, (await barn.scheduled.count()).waiting]).toEqual([1, 1]);
});

test('a test instance releases an event when its clock is advanced', async () => {
  const farm = await createTestPostrider({ domain: 'moonitoring.com', system: 'farm', events: [noteAdded] });
  onTestFinished(() => farm.stop());
  await commit(farm, noteAdded, { data: { n: 1 }, delay: '3d' });
  await farm.advance('2d');
  expect(await farm.emitted()).toEqual([]);
  await farm.advance('1d');
  expect(numbers(await farm.emitted())).toEqual([1]);
});

describeWithPostgres('beside other transactions', () => {
  test('a started instance releases what another has scheduled, through a broker', async () => {
    const broker = await testDatabase();
    const transport = postgresTransport({ database: broker.url });
    const { database, farm, received } = await setUp({ transport });
    await farm.start();
    await commit(farm, noteAdded, { data: { n: 3 }, delay: '1h' });
    await commit(instance(database, { transport }), noteAdded, { data: { n: 1 }, delay: 50 });
    await expect.poll(() => numbers(received)).toEqual([1]);
    await commit(farm, noteAdded, { data: { n: 2 }, delay: 200 });
    await expect.poll(() => numbers(received)).toEqual([1, 2]);
    await database.advance('1h');
    await expect.poll(() => numbers(received)).toEqual([1, 2, 3]);
  });

  test('an idle instance finds a short delay from SQL within a second, at under two statements a second', async () => {
    const { database, farm, received } = await setUp();
    const client = await database.connect();
    const { statementsOf, during } = stoppedTimers();
    await statementsOf(() => farm.start());
    await during(4000, 2000);
    expect(await during(20_000, 900)).toBeLessThan(2 * 20);
    for (const n of [1, 2, 3]) {
      await client.query(`select postrider.emit('${noteAdded.type}', '{"n":${n}}', delay => '1 microsecond')`);
      await during(950, 950);
      expect(received).toHaveLength(n);
    }
  });

  test('a cancel that is still open holds only its own event, and health says so if that lasts', async () => {
    const { database, farm, after, note } = await setUp({ alerts: { url: false, threshold: 1 } });
    await note(1, { delay: '1h', scheduleKey: 'a' });
    await note(2, { delay: '1h' });
    const client = await database.connect();
    await client.query('begin');
    await farm.cancel(client, 'a');
    expect(numbers(await after('2h'))).toEqual([2]);
    expect(JSON.stringify(await farm.alerts.health())).toMatch(/oldest scheduled event was due 36\d\d s ago/);
    await client.query('rollback');
    expect(numbers(await after(0))).toEqual([1]);
  });

  test('an event that is scheduled for the past is overdue only from its emit', async () => {
    const { database, farm, after, note } = await setUp({ alerts: { url: false, threshold: 1 } });
    await note(1, { deliverAt: new Date(Date.now() - DAY), scheduleKey: 'a' });
    await (await database.connect()).query(`begin; select postrider.cancel('a')`);
    await after('1h');
    expect(JSON.stringify(await farm.alerts.health())).toMatch(/oldest scheduled event was due 36\d\d s ago/);
  });

  test('transactions that race for one key leave one event', async () => {
    const { farm, note } = await setUp();
    await Promise.all(notes(12).map(({ data }) => note(data.n, { delay: '1h', scheduleKey: 'a' })));
    expect((await farm.scheduled.count()).waiting).toBe(1);
  });

  test('two processes release a burst once, in order', async () => {
    const { database, farm, received } = await setUp();
    await commit(
      farm,
      noteAdded,
      notes(1600).map((input) => ({ ...input, delay: '1h' })),
    );
    await database.advance('1h');
    await Promise.all([farm.start(), instance(database).start()]);
    await expect.poll(() => received.length).toBe(1600);
    expect(numbers((await published(database)).map(({ event }) => event))).toEqual(numbers(notes(1600)));
  });
});

test('a burst waits for the relay and for a reader that is catching up, but not for long or for one that is stopped', async () => {
  const { database, farm } = await setUp();
  const now = vi.spyOn(performance, 'now');
  onTestFinished(() => now.mockRestore());
  const pace = new Pace({ db: database.db, identity: createIdentity({ domain: 'moonitoring.com', system: 'farm' }) });
  const waitsAt = async (time) => {
    now.mockReturnValue(time);
    return pace.mustWait().finally(() => now.mockReset());
  };
  const read = (count) => database.query(`update postrider.subscriptions set cursor = cursor + ${count}`);
  await database.query(`select postrider.emit('note.added.v1', '{}') from generate_series(1, 1100)`);
  expect(await waitsAt(0)).toBe(true);
  await farm.flush();
  expect(await waitsAt(5000)).toBe(false);
  expect(await waitsAt(5000)).toBe(false);
  await read(10);
  expect([await waitsAt(5000), await waitsAt(5900), await waitsAt(6000), await waitsAt(6100)]).toEqual([
    true,
    true,
    false,
    true,
  ]);
  await read(500);
  expect(await waitsAt(6200)).toBe(false);
});
