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
import { many, setUp } from '../../test/support/webhooks.js';
import { defineEvent, postgresTransport } from '../index.js';

test('an event is followed from the outbox through failures and a dead letter to its handling', async () => {
  const database = await testDatabase();
  const farm = instance(database);
  const billing = instance(database, { system: 'billing' });
  let broken = true;
  billing.consume({ name: 'invoices', from: 'farm', events: [cowWeighed], maxAttempts: 2 }, () => {
    if (broken) throw new Error('no such account');
  });
  collect(billing, [noteAdded]);
  await farm.migrate();
  await billing.migrate();
  await database.query(`select postrider.emit('cow.weighed.v1', '{}', ordering_key => 'k', id => 'w1')`);
  const trace = () => farm.events.trace('w1');
  const step = async () => (await trace()).consumers[0];

  expect(await trace()).toMatchObject({
    event: { id: 'w1', orderingKey: 'k' },
    publication: { state: 'outbox', publishedAt: null },
    consumers: [{ system: 'billing', consumer: 'invoices', state: 'waiting' }],
  });
  await farm.flush();
  expect(await trace()).toMatchObject({
    publication: { state: 'published', publishedAt: expect.any(Date) },
    consumers: [{ state: 'waiting' }],
  });
  await billing.runDue();
  expect(await step()).toMatchObject({
    state: 'retrying',
    nextAttemptAt: expect.any(Date),
    failures: [{ attempt: 1, error: 'no such account', failedAt: expect.any(Date) }],
  });
  await database.advance('1m');
  await billing.runDue();
  const dead = await step();
  expect(dead).toMatchObject({ state: 'dead', failures: [{ attempt: 1 }, { attempt: 2 }] });
  await billing.deadLetters.redeliver(dead.deadLetterId);
  expect(await step()).toMatchObject({ state: 'retrying', deadLetterId: null });
  broken = false;
  await billing.runDue();
  expect(await step()).toMatchObject({ state: 'handled', handledAt: expect.any(Date) });
  expect((await farm.events.search()).items).toHaveLength(1);
});

test('a discarded event, and one from before a consumer began, do not seem to wait', async () => {
  const farm = instance(await testDatabase());
  farm.consume({ name: 'a', from: 'farm', events: [noteAdded], maxAttempts: 1 }, () => Promise.reject(new Error('no')));
  await farm.migrate();
  const [{ id }] = await commit(farm, noteAdded, notes(1));
  collect(farm, [noteAdded], { startAt: 'now' });
  await farm.runDue();
  await farm.deadLetters.discard({});
  expect((await farm.events.trace(id)).consumers).toMatchObject([{ state: 'discarded' }, { state: 'skipped' }]);
});

test('every webhook attempt is shown, and so is a queue that the event waits in', async () => {
  const { farm, hooks, subscribe, after } = await setUp();
  let status = 500;
  const flaky = await subscribe(() => status);
  const paused = await subscribe();
  await hooks.pause(paused.id);
  const { id } = await commit(farm, issueOpened, opened('i1'));
  await farm.runDue();
  expect((await farm.events.trace(id)).webhooks).toMatchObject([
    { subscriptionId: flaky.id, state: 'retrying', attempts: [{ statusCode: 500 }] },
    { subscriptionId: paused.id, state: 'waiting', subscriptionState: 'paused', attempts: [] },
  ]);
  status = 204;
  await after('1m');
  await hooks.redeliver(flaky.id, { eventId: id });
  await farm.runDue();
  expect((await farm.events.trace(id)).webhooks[0]).toMatchObject({
    state: 'delivered',
    attempts: [{ statusCode: 500 }, { statusCode: 204 }, { kind: 'redelivery' }],
  });
  expect((await farm.events.search({ id })).items).toHaveLength(1);
});

test('an event is found anywhere in a long queue', async () => {
  const { database, farm, hooks, subscribe } = await setUp();
  await hooks.pause((await subscribe()).id);
  const emitted = [];
  for (let round = 0; round < 4; round++) {
    emitted.push(...(await commit(farm, issueOpened, many(110))));
    await farm.runDue();
    await database.advance('5m');
  }
  for (const index of [0, 109, 110, 250, 330, 439]) {
    expect((await farm.events.trace(emitted[index].id)).webhooks, `${index}`).toMatchObject([{ state: 'waiting' }]);
  }
});

test('with a broker elsewhere, each side tells what it knows', async () => {
  const broker = await testDatabase();
  const transport = () => postgresTransport({ database: broker.url });
  const { farm, subscribe } = await setUp({}, { transport: transport() });
  const billing = instance(await testDatabase(), { system: 'billing', transport: transport() });
  collect(billing, [issueOpened]);
  await billing.migrate();
  await subscribe();
  const { nextCursor: cursor } = await farm.events.follow();
  const { id } = await commit(farm, issueOpened, opened('i1'));
  const first = await farm.events.follow({ cursor });
  await farm.runDue();
  await billing.runDue();
  expect(first.items).toMatchObject([{ id }]);
  expect((await farm.events.follow({ cursor: first.nextCursor })).items).toEqual([]);
  expect((await farm.events.search()).items).toMatchObject([{ id }]);
  expect(await farm.events.trace(id)).toMatchObject({ consumers: [], webhooks: [{ state: 'delivered' }] });
  expect(await billing.events.trace(id)).toMatchObject({ event: null, consumers: [{ state: 'handled' }] });
});

test.each([0, 600])('the trace of a reused id names the derived ids, before %i other events', async (others) => {
  const farm = instance(await testDatabase());
  await farm.migrate();
  const id = 'order "1001" \\ é';
  await commit(farm, issueOpened, { ...opened('i1'), id });
  for (const organization of ['acme', 'globex', 'acme']) await commit(farm, noteAdded, { id, organization, data: {} });
  await farm.flush();
  await commit(farm, noteAdded, notes(others));
  await farm.runDue();
  const { event, derivedIds } = await farm.events.trace(id);
  expect(event.type).toBe(issueOpened.type);
  expect(await Promise.all(derivedIds.map((other) => farm.events.trace(other)))).toMatchObject([
    { event: { organization: 'acme' }, derivedIds: [] },
    { event: { organization: 'globex' }, derivedIds: [] },
  ]);
});

test('two systems may use one id', async () => {
  const database = await testDatabase();
  const farm = instance(database);
  await commit(instance(database, { system: 'barn', events: [noteAdded] }), noteAdded, { id: 'x', data: {} });
  await commit(farm, issueOpened, { ...opened('i1'), id: 'x' });
  const source = '//moonitoring.com/barn';
  expect(await farm.events.trace('x')).toMatchObject({ event: { type: issueOpened.type }, otherSources: [source] });
  expect(await farm.events.trace('x', { source })).toMatchObject({ event: { type: noteAdded.type } });
});

test('status shows backlogs now, and what was done minute by minute', async () => {
  const { database, farm, hooks, subscribe, after } = await setUp();
  collect(farm, [issueOpened]);
  await subscribe();
  await hooks.pause((await subscribe()).id);
  await farm.runDue();
  const before = await farm.status();
  await commit(farm, issueOpened, [opened('i1'), opened('i2')]);
  await after('10m', '10m');
  await database.query(`select postrider.emit('note.added.v1', '{}')`);
  const { series, ...status } = await farm.status();
  expect(status).toMatchObject({
    healthy: true,
    outbox: { backlog: 1 },
    consumers: [{ name: 'collector', backlog: 0 }],
    deadLetters: 0,
    webhooks: { active: 1, paused: 1, failing: 0, backlog: 2 },
  });
  const total = ({ points }, name) => points.reduce((sum, point) => sum + point[name], 0);
  const added = (name) => total(series, name) - total(before.series, name);
  expect([series.step, series.points.length]).toEqual([60_000, 60]);
  expect(['relayed', 'handled', 'delivered'].map(added)).toEqual([2, 2, 2]);
  expect(series.points.at(-1)).toMatchObject({ handled: 0, webhookBacklog: 2 });
  expect(total((await farm.status({ window: '7d' })).series, 'handled')).toBe(2);
  await expect(farm.status({ window: '8d' })).rejects.toThrow('window must be');
});

test('every window shows a backlog that came and went within a minute', async () => {
  const { farm, hooks, subscribe, after } = await setUp();
  const { id } = await subscribe();
  await hooks.pause(id);
  await commit(farm, issueOpened, many(30));
  await farm.runDue();
  await hooks.resume(id);
  await farm.runDue();
  await after('5m');
  for (const window of ['15m', '24h', '7d']) {
    const { series, webhooks } = await farm.status({ window });
    expect([Math.max(...series.points.map((point) => point.webhookBacklog)), webhooks.backlog]).toEqual([30, 0]);
  }
  expect((await farm.status()).series.points.at(-1).webhookBacklog).toBe(0);
});

test('each version of an emit is traced to the consumer that reads the other', async () => {
  const first = defineEvent({ type: 'order.placed.v1' });
  const second = defineEvent({ type: 'order.placed.v2', previous: { event: first, data: (data) => data } });
  const database = await testDatabase();
  const farm = instance(database, { events: [first, second] });
  let broken = true;
  farm.consume({ name: 'mail', from: 'farm', events: [first] }, () => {
    if (broken) throw new Error('no');
  });
  await farm.migrate();
  await commit(farm, second, { data: {} });
  const { items } = await farm.events.search();
  const states = () => Promise.all(items.map(async ({ id }) => (await farm.events.trace(id)).consumers[0].state));
  await farm.runDue();
  expect(await states()).toEqual(['retrying', 'retrying']);
  broken = false;
  await database.advance('1m');
  await farm.runDue();
  expect(await states()).toEqual(['handled', 'handled']);
});
