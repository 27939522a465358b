import { expect, test } from 'vitest';
import { testDatabase } from '../../test/support/database.js';
import { collect, commit, cowWeighed, instance, noteAdded, notes, WEBHOOKS } from '../../test/support/instance.js';
import { movingTransport } from '../entries/pubsub.js';
import { postgresTransport } from '../index.js';

async function setUp() {
  const [own, broker] = [await testDatabase(), await testDatabase()];
  const onBroker = () => postgresTransport({ database: broker.url });
  function billing(transport) {
    const service = instance(own, { system: 'billing', transport });
    return { service, received: collect(service, [noteAdded, cowWeighed], { startAt: 'now' }) };
  }
  const send = (farm, n) => commit(farm, noteAdded, notes(1, n)).then(() => farm.flush());
  return { own, onBroker, billing, send };
}

test('a service leaves a broker that it has drained without being told', async () => {
  const { own, onBroker, send } = await setUp();
  const old = instance(own, { transport: onBroker(), webhooks: WEBHOOKS });
  const before = collect(old, [noteAdded]);
  await old.start();
  await send(old, 0);
  await expect.poll(() => before.length).toBe(1);
  await old.stop();
  const next = instance(own, { webhooks: WEBHOOKS });
  const after = collect(next, [noteAdded]);
  await next.start();
  await send(next, 1);
  await expect.poll(() => after.map(({ data }) => data.n)).toEqual([1]);
});

test('a consumer that leaves a drained broker misses nothing, and is told of a later publish there', async () => {
  const { own, onBroker, billing, send } = await setUp();
  const oldFarm = instance(own, { transport: onBroker() });
  await oldFarm.migrate();
  await billing(onBroker()).service.runDue();
  await send(instance(own), 0);
  const { service, received } = billing(undefined);
  await service.runDue();
  expect([received.length, (await service.status()).health.old_transport]).toEqual([1, undefined]);
  await send(oldFarm, 1);
  await service.runDue();
  expect((await billing(undefined).service.status()).health.old_transport).toMatchObject({
    last_error: expect.stringContaining('may still have unread events'),
  });
  await expect(billing(undefined).service.start()).rejects.toThrow('abandonOldTransport');
});

test.each(['a replay', 'a producer with another database'])(
  'a broker is not left as drained after %s',
  async (cause) => {
    const { own, onBroker, billing, send } = await setUp();
    const farm = instance(cause === 'a replay' ? own : await testDatabase(), { transport: onBroker() });
    const { service } = billing(onBroker());
    await service.migrate();
    await send(farm, 0);
    await service.runDue();
    if (cause === 'a replay') await service.replay({ consumer: 'collector', since: new Date(0) });
    await service.stop();
    await expect(billing(undefined).service.start()).rejects.toThrow('may still have unread events');
  },
);

test('a key keeps its order while producers with and without movingTransport overlap', async () => {
  const { own, onBroker, billing } = await setUp();
  const moving = () => movingTransport({ from: postgresTransport(), to: onBroker() });
  const transport = moving();
  const farms = [instance(own), instance(own, { transport })];
  const { service, received } = billing(moving());
  await service.migrate();
  const numbers = Array.from({ length: 12 }, (_, n) => n);
  for (const n of numbers) await commit(farms[n % 2], cowWeighed, { data: { cow: '7', n } });
  for (const farm of farms) await farm.flush();
  await service.runDue();
  expect(received.map(({ data }) => data.n)).toEqual(numbers);
});

test('a move that is drained can restart before remaining() is called', async () => {
  const { onBroker, billing } = await setUp();
  const to = postgresTransport({ database: (await testDatabase()).url });
  const transport = movingTransport({ from: onBroker(), to });
  await billing(transport).service.runDue();
  await transport.cutOver();
  expect(await billing(movingTransport({ from: onBroker(), to })).service.runDue()).toEqual({ done: true });
});
