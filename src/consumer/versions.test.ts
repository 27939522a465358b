import { describe, expect, test, vi } from 'vitest';
import { deploys, LAYOUTS, onStandIn } from '../../test/support/deploys.js';
import { commit, notes } from '../../test/support/instance.js';
import { defineEvent, NonRetryable } from '../index.js';

/** A producer of two versions with these ordering keys, and a consumer that notes what it handles. */
async function twoVersions(layout, keys = []) {
  const world = await deploys(layout);
  const [first, second] = keys.map((key) => key && (() => key));
  const v1 = defineEvent({ type: 'cow.fed.v1', orderingKey: first });
  const v2 = defineEvent({ type: 'cow.fed.v2', orderingKey: second, previous: { event: v1, data: (data) => data } });
  const shop = world.producer([v1, v2]);
  const [handled, bad] = [[], new Set()];
  return {
    ...world,
    v1,
    v2,
    handled,
    bad,
    emit: (count) => commit(shop, v2, notes(count)).then(() => shop.flush()),
    async deploy(events, options = {}, before = () => {}) {
      const service = world.billing();
      service.consume({ name: 'log', from: 'shop', events, transaction: false, ...options }, async ({ type, data }) => {
        await before();
        if (bad.has(data.n)) throw new NonRetryable('no price');
        handled.push(`${data.n} ${type.slice(-2)}`);
      });
      await service.migrate();
      return service;
    },
  };
}

describe.each([...LAYOUTS, onStandIn])('on %s', (layout) => {
  test.each([undefined, 'a'])(
    'a pattern gets only the newest version, even without a transaction (key: %s)',
    async (key) => {
      const { deploy, emit, handled } = await twoVersions(layout, [key, key]);
      const service = await deploy('*');
      await emit(3);
      await service.runDue();
      expect(handled.toSorted()).toEqual(['0 v2', '1 v2', '2 v2']);
    },
  );

  test.each(['v1', 'v2'])('a reader of %s without a transaction handles each emit once', async (version) => {
    const world = await twoVersions(layout);
    const service = await world.deploy([world[version]]);
    await world.emit(2);
    await service.runDue();
    await world.advance('5s').then(() => service.runDue());
    expect(world.handled.toSorted()).toEqual([`0 ${version}`, `1 ${version}`]);
  });

  test.each([
    ['v1', []],
    ['v2', []],
    ['v1', ['a', 'a']],
    ['v1', [undefined, 'b']],
  ])(
    'a failing emit has the attempts and the dead letter of one event (reading %s, keys %j)',
    async (version, keys) => {
      const world = await twoVersions(layout, keys);
      const failing = vi.fn().mockRejectedValue(new Error('down'));
      const service = await world.deploy([world[version]], { maxAttempts: 2, onDeadLetter: 'release' }, failing);
      await world.emit(1);
      for (const time of ['1s', '3s', '1m', '6m', '6m']) await world.advance(time).then(() => service.runDue());
      expect(failing).toHaveBeenCalledTimes(2);
      expect(await service.consumers.list()).toMatchObject([{ deadLetters: 1 }]);
      expect(await world.own.count('postrider.batches')).toBe(0);

      const other = version === 'v1' ? 'v2' : 'v1';
      const next = await world.deploy([world[other]]);
      await next.deadLetters.redeliver({});
      await next.runDue();
      expect(world.handled).toEqual([`0 ${other}`]);
    },
  );

  test.each(['v1', 'v2'])('an emit that awaits a retry in v1 has one effect in %s', async (version) => {
    const world = await twoVersions(layout);
    const old = await world.deploy([world.v1], {}, () => Promise.reject(new Error('down')));
    await world.emit(1);
    await old.runDue();
    const next = await world.deploy([world[version]], {}, () => world.own.query('select pg_sleep(0.05)'));
    await world.advance('6m').then(() => next.runDue());
    expect(world.handled).toEqual([`0 ${version}`]);
    expect((await next.audit()).consumers).toMatchObject([{ owed: 1, handled: 1 }]);
  });

  test('a new version with another key neither reorders nor strands a reader of the old one', async () => {
    const { own, deploy, emit, advance, v1, handled, bad } = await twoVersions(layout, ['a', 'b']);
    const service = await deploy([v1]);
    bad.add(0);
    await emit(2);
    await service.runDue();
    await advance('5s').then(() => service.runDue());
    expect(handled).toEqual([]);
    bad.clear();
    await service.deadLetters.redeliver({});
    await advance('5s').then(() => service.runDue());
    await advance('5s').then(() => service.runDue());
    expect(handled).toEqual(['0 v1', '1 v1']);
    expect(await own.count('postrider.batches')).toBe(0);
  });
});

test('a letter that died under the keys of two versions leaves neither held', async () => {
  const { own, deploy, emit, advance, v1, v2, handled, bad } = await twoVersions('a broker database', ['a', 'b']);
  const old = await deploy([v1]);
  bad.add(0);
  await emit(1);
  await old.runDue();
  const next = await deploy([v2]);
  await advance('5s').then(() => next.runDue());
  bad.clear();
  expect(await next.deadLetters.redeliver({})).toEqual({ count: 1 });
  await next.runDue();
  await advance('5s').then(() => next.runDue());
  expect([handled, await own.count('postrider.batches')]).toEqual([['0 v2'], 0]);
});

test('an old version is not given up for a new one that 0.1.0 may have dropped', async () => {
  const { own, deploy, emit, v1, v2, handled, bad } = await twoVersions('a broker database');
  const old = await deploy([v1]);
  bad.add(0);
  await emit(1);
  await old.runDue();
  await own.query(`
    select postrider.dequeue_messages(queue_id, array(select id from postrider.messages where type = '${v2.type}'), true) from postrider.consumers;
    delete from postrider.messages where type = '${v2.type}';
    update postrider.consumers set upgraded_at = postrider.now()`);
  bad.clear();
  const next = await deploy([v2]);
  await next.deadLetters.redeliver({});
  await next.runDue();
  expect(await next.consumers.list()).toMatchObject([{ unreadable: { [v1.type]: 1 } }]);
  await (await deploy([v1, v2])).runDue();
  expect(handled).toEqual(['0 v1']);
});
