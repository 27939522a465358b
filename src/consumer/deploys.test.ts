import { describe, expect, test, vi } from 'vitest';
import { deploys, LAYOUTS, onStandIn, paid, placedV1, placedV2, range } from '../../test/support/deploys.js';
import { commit, instance, noteAdded } from '../../test/support/instance.js';
import { defineEvent, postgresTransport } from '../index.js';

const sorted = (numbers) => numbers.toSorted((one, other) => one - other);

describe.each([...LAYOUTS, onStandIn])('on %s', (layout) => {
  const onPostgres = layout !== onStandIn;

  test('one emit has one effect through an overlap, a backlog and a rollback of a new version', async () => {
    const { deploy, emit, effects, operator } = await deploys(layout);
    const old = await deploy([placedV1]);
    await emit(placedV2, range(0, 10), 'one key');
    const next = await deploy([placedV2]);
    await emit(placedV2, range(10, 20), 'one key');
    await Promise.all([old.runDue(), next.runDue()]);
    await emit(placedV2, range(20, 30), 'one key');
    await next.runDue();
    await emit(placedV2, range(30, 40), 'one key');
    const back = await deploy([placedV1]);
    await back.runDue();
    await operator.replay({ consumer: 'mail', since: new Date(0) });
    // After the overlap, a version may still be waiting a moment for its sibling.
    await expect.poll(() => back.runDue().then(effects), { timeout: 45_000 }).toEqual(range(0, 40));
    expect((await operator.audit()).consumers).toMatchObject([{ owed: 40, handled: 40, unaccounted: 0 }]);
  });

  test('a scheduled event arrives when it is due, and not before', async () => {
    const { shop, deploy, effects, advance } = await deploys(layout);
    const service = await deploy([paid]);
    await commit(shop, paid, { data: { n: 1, key: 'a' }, delay: '1h' });
    const effectsAfter = async (time) => {
      await advance(time);
      for (const instance of [shop, service]) await instance.runDue();
      return effects();
    };
    expect([await effectsAfter('59m'), await effectsAfter('2m')]).toEqual([[], [1]]);
  });

  test('a consumer that names both versions handles each emit once', async () => {
    const { deploy, emit, effects } = await deploys(layout);
    const service = await deploy([placedV1, placedV2]);
    await emit(placedV2, [1, 2]);
    await emit(placedV1, [3]);
    await service.runDue();
    expect(sorted(await effects())).toEqual([1, 2, 3]);
  });

  test.each([
    ['earliest', [1, 2]],
    ['now', [2]],
  ])('an added type follows startAt: %s', async (startAt, expected) => {
    const { deploy, emit, effects } = await deploys(layout);
    const old = await deploy([placedV1], { startAt });
    await emit(paid, [1]);
    await old.runDue();
    const next = await deploy([placedV1, paid], { startAt });
    await emit(paid, [2]);
    await next.runDue();
    expect(sorted(await effects())).toEqual(expected);
  });

  test("catching up keeps a key's order, and a replay adds what it left out", async () => {
    const { deploy, emit, effects, operator } = await deploys(layout);
    const old = await deploy([paid]);
    await emit(placedV1, [1, 3], 'a');
    await emit(placedV1, [5], 'b');
    await emit(paid, [2], 'a');
    await old.runDue();
    const next = await deploy([placedV1, paid]);
    await next.runDue();
    expect(await effects()).toEqual([2, 5]);
    expect(await operator.consumers.list()).toMatchObject([{ outOfOrder: 2 }]);
    expect(await operator.replay({ consumer: 'mail', since: new Date(0) })).toMatchObject({
      events: onPostgres ? 2 : null,
    });
    await next.runDue();
    expect(await effects()).toEqual([2, 5, 1, 3]);
  });

  test("catching up keeps a key's order although the next deploy reads another version", async () => {
    const { deploy, emit, effects } = await deploys(layout);
    const old = await deploy([paid]);
    await emit(placedV2, [1], 'a');
    await emit(placedV2, [3], 'b');
    await emit(paid, [2], 'a');
    await old.runDue();
    await deploy([placedV1, paid]);
    await (await deploy([placedV1, placedV2, paid])).runDue();
    expect(await effects()).toEqual([2, 3]);
  });

  test('an owed event that no version reads waits, is reported, and is handled or discarded', async () => {
    const { deploy, emit, effects, advance, operator } = await deploys(layout);
    await deploy([placedV1, paid]);
    await emit(paid, [1, 2]);
    const without = await deploy([placedV1]);
    for (const time of ['1m', '1h', '5d', '4d']) await advance(time).then(() => without.runDue());
    await emit(paid, [3]);
    await without.runDue();
    expect(await operator.consumers.list()).toMatchObject([
      { backlog: 2, unreadable: { [paid.type]: 2 }, problem: expect.stringContaining('consumers.discard') },
    ]);
    await (await deploy([placedV1, paid])).runDue();
    expect(sorted(await effects())).toEqual([1, 2, 3]);

    await emit(paid, [4]);
    await expect(operator.consumers.discard('mail', { type: paid.type })).rejects.toThrow('mail reads');
    await (await deploy([placedV1])).runDue();
    expect(await operator.consumers.discard('mail', { type: paid.type })).toEqual({ count: 1 });
    expect(await operator.consumers.list()).toMatchObject([{ backlog: 0, state: 'ok' }]);
    expect((await operator.audit()).consumers).toMatchObject([{ waiting: 0, discarded: 1, unaccounted: 0 }]);
  });

  test('a handled event that comes again does not wait for a reader of its dropped type', async () => {
    const { deploy, emit, effects, operator } = await deploys(layout);
    const old = await deploy([placedV1]);
    await emit(placedV1, [1], 'a');
    await old.runDue();
    const next = await deploy([placedV2]);
    await operator.replay({ consumer: 'mail', since: new Date(0) });
    await emit(placedV2, [2], 'a');
    await next.runDue();
    expect(await effects()).toEqual([1, 2]);
    expect(await operator.consumers.list()).toMatchObject([{ backlog: 0, unreadable: {} }]);
  });

  test('a retry that was set while the clock was an hour fast does not hold its key for that hour', async () => {
    const { own, deploy, emit, effects } = await deploys(layout);
    const service = await deploy([paid], {}, vi.fn().mockRejectedValueOnce(new Error('down')));
    await own.advance('1h');
    await emit(paid, [1, 2], 'a');
    await service.runDue();
    await own.resetClock();
    await service.runDue();
    expect(await effects()).toEqual([]);
    await own.advance('1m');
    await service.runDue();
    expect(await effects()).toEqual([1, 2]);
  });

  test('unlinked versions from 0.1.0 stay owed in the old version alone, through a rollback and a replay', async () => {
    const { own, deploy, emit, effects, operator, producer } = await deploys(layout);
    const versions = [placedV1, defineEvent({ type: placedV2.type, orderingKey: () => 'a' })];
    const unlinking = producer(versions);
    async function emitUnlinked(n) {
      for (const version of versions) await commit(unlinking, version, { data: { n, key: 'a' } });
      await unlinking.flush();
    }
    const old = await deploy([placedV1]);
    await emitUnlinked(1);
    await old.runDue();
    await emitUnlinked(2);
    await emitUnlinked(3);
    await own.query('update postrider.consumers set upgraded_at = postrider.now()');
    const next = await deploy([placedV2]);
    const pairsCountOnce = async () =>
      expect((await operator.audit()).consumers).toMatchObject([{ owed: 3, handled: 1, waiting: 2 }]);
    if (onPostgres) await pairsCountOnce();
    await next.runDue();
    expect(await operator.consumers.list()).toMatchObject([{ unreadable: { [placedV1.type]: 2 } }]);
    if (onPostgres) await pairsCountOnce();
    await (await deploy([placedV1])).runDue();
    expect(await effects()).toEqual([1, 2, 3]);

    const again = await deploy([placedV2]);
    await operator.replay({ consumer: 'mail', since: new Date(0) });
    await emit(placedV2, [4], 'a');
    await again.runDue();
    expect(await effects()).toEqual([1, 2, 3, 4]);
  });

  test('a renamed consumer keeps its place and inbox, also through a rollback', async () => {
    const { deploy, emit, effects, operator } = await deploys(layout);
    await emit(paid, [1]);
    await (await deploy([paid])).runDue();
    await emit(paid, [2]);
    await (await deploy([paid], { name: 'letters', renamedFrom: 'mail' })).runDue();
    await emit(paid, [3]);
    await (await deploy([paid])).runDue();
    await emit(paid, [4]);
    await (await deploy([paid], { name: 'letters' })).runDue();
    expect(await effects()).toEqual([1, 2, 3, 4]);
    expect((await operator.consumers.list()).map(({ name }) => name)).toEqual(['letters']);
  });

  test.runIf(onPostgres)('an absent consumer keeps its events and no others, and its producer is told', async () => {
    const { deploy, emit, effects, advance, shop, operator } = await deploys(layout);
    const service = await deploy([paid]);
    await emit(paid, range(0, 20), 'a');
    await emit(placedV1, range(100, 120));
    await advance('2h');
    expect((await shop.status()).health.reader_billing_mail).toMatchObject({
      status: 'degraded',
      last_error: expect.stringContaining("consumers.remove('mail')"),
    });
    for (const time of ['8d', '1d']) await advance(time).then(() => shop.runDue());
    expect((await shop.status()).readers).toMatchObject([
      { waiting: 20, heldBytes: expect.toSatisfy((bytes) => bytes > 0) },
    ]);
    await service.runDue();
    expect(await effects()).toEqual(range(0, 20));
    expect(await operator.consumers.list()).toMatchObject([{ state: 'ok', backlog: 0 }]);
  });

  test.runIf(onPostgres)('one audit tells consumers of one topic apart by their types and places', async () => {
    const { deploy, emit, operator } = await deploys(layout);
    await emit(paid, [1]);
    const all = await deploy('*', { name: 'all' });
    const late = await deploy([paid], { name: 'late', startAt: 'now' });
    await deploy([placedV1], { name: 'off' });
    await emit(paid, [2, 3]);
    await emit(placedV2, [4, 5, 6, 7]);
    await Promise.all([all.runDue(), late.runDue()]);
    await emit(paid, [8]);
    expect((await operator.audit()).consumers).toMatchObject([
      { name: 'all', owed: 8, handled: 7, waiting: 1 },
      { name: 'late', owed: 3, handled: 2, waiting: 1 },
      { name: 'off', owed: 4, waiting: 4 },
    ]);
  });

  test('a pattern gets one version of each emit, from several systems', async () => {
    const { billing, emit, operator } = await deploys(layout);
    const service = billing({ events: [noteAdded] });
    const seen = [];
    service.consume({ name: 'log', from: ['shop', 'billing'], events: '*' }, ({ data }) => seen.push(data.n));
    await service.migrate();
    await emit(placedV2, [1]);
    await emit(paid, [2]);
    await commit(service, noteAdded, { data: { n: 3 } });
    await service.runDue();
    expect(sorted(seen)).toEqual([1, 2, 3]);
    expect((await operator.audit()).consumers).toMatchObject([{ name: 'log', owed: 3, handled: 3 }]);
  });
});

test('what was left in the own database is finished first after a move to a broker, and a move away from one is refused', async () => {
  const { own, deploy, emit, effects, billing } = await deploys();
  const { own: broker } = await deploys();
  await deploy([paid]);
  await emit(paid, [1, 2], 'a');
  const transport = () => postgresTransport({ database: broker.url });
  const shop = instance(own, { system: 'shop', events: [paid], transport: transport() });
  await shop.migrate();
  await commit(shop, paid, { data: { n: 3, key: 'a' } });
  await shop.flush();
  const consuming = (options) => {
    const service = billing(options);
    service.consume({ name: 'mail', from: 'shop', events: [paid] }, ({ data }, { tx }) =>
      tx.query('insert into effects (n) values ($1)', [data.n]),
    );
    return service;
  };
  const moved = consuming({ transport: transport() });
  await moved.migrate();
  expect(await moved.consumers.list()).toMatchObject([{ backlog: 3 }]);
  await moved.runDue();
  expect(await effects()).toEqual([1, 2, 3]);

  await commit(shop, paid, { data: { n: 4, key: 'a' } });
  await shop.flush();
  const back = consuming({});
  await expect(back.start()).rejects.toThrow('abandonOldTransport');
  expect((await back.consumers.abandonOldTransport()).abandoned).toHaveLength(1);
  await back.start();
});

test('a replay after a move keeps a waiting event of the own database ahead of the broker’s', async () => {
  const { own, deploy, emit, effects, advance, billing } = await deploys();
  const { own: broker } = await deploys();
  await emit(paid, [1], 'a');
  await (await deploy([paid], {}, () => Promise.reject(new Error('down')))).runDue();
  const transport = () => postgresTransport({ database: broker.url });
  const shop = instance(own, { system: 'shop', events: [paid], transport: transport() });
  await commit(shop, paid, { data: { n: 2, key: 'a' } });
  const moved = billing({ transport: transport() });
  moved.consume({ name: 'mail', from: 'shop', events: [paid] }, ({ data }, { tx }) =>
    tx.query('insert into effects (n) values ($1)', [data.n]),
  );
  await moved.runDue();
  await moved.replay({ consumer: 'mail', since: new Date(0) });
  await advance('1m').then(() => moved.runDue());
  expect(await effects()).toEqual([1, 2]);
});
