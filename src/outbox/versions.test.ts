import { v5 as uuidv5 } from 'uuid';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { testDatabase } from '../../test/support/database.js';
import { collect, commit, instance } from '../../test/support/instance.js';
import { published } from '../../test/support/published.js';
import { defineEvent } from '../index.js';

const v1 = defineEvent({ type: 'cow.weighed.v1', data: z.strictObject({ kg: z.number().max(2000) }) });
const v2 = defineEvent({
  type: 'cow.weighed.v2',
  data: z.object({ grams: z.number(), note: z.string().optional() }),
  previous: { event: v1, data: ({ grams }) => ({ kg: grams / 1000 }) },
});

async function setUp(events = [v1, v2], consumed = events) {
  const database = await testDatabase();
  const [farm, billing] = [instance(database, { events }), instance(database, { system: 'billing' })];
  const byType = consumed.map((event) => collect(billing, [event], { name: event.type.replaceAll('.', '-') }));
  await farm.migrate();
  await billing.migrate();
  const drained = () =>
    billing.runDue().then(() => byType.flat().map(({ type, subject, data }) => [type, subject, data]));
  return { farm, drained };
}

test('one emit publishes both versions, and a given id drops the repeat of each', async () => {
  const { farm, drained } = await setUp();
  const input = { id: 'weighing-1', subject: 'bella', data: { grams: 5000 } };
  expect(await commit(farm, v2, input)).toEqual({ id: 'weighing-1' });
  await commit(farm, v2, input);
  expect(await drained()).toEqual([
    ['cow.weighed.v1', 'bella', { kg: 5 }],
    ['cow.weighed.v2', 'bella', { grams: 5000 }],
  ]);
});

test('the versions of each emit are linked and adjacent, and only those marked for webhooks leave', async () => {
  const orderingKey = () => 'bella';
  const one = defineEvent({ type: 'cow.moved.v1', orderingKey, webhook: true });
  const two = defineEvent({ type: 'cow.moved.v2', orderingKey, previous: { event: one, data: (data) => data } });
  const three = defineEvent({ type: 'cow.moved.v3', orderingKey, previous: { event: two, data: (data) => data } });
  const database = await testDatabase();
  const farm = instance(database, { events: [one, two, three], namespace: 'moo' });
  await farm.migrate();
  await commit(farm, three, [
    { id: 'a b', organization: 'acme', data: { n: 1 } },
    { organization: 'acme', data: { n: 2 } },
  ]);
  const all = await published(database, 'farm.events.v1');
  expect(all.map(({ event }) => `${event.type.slice(-2)}/${event.data.n}`).join()).toBe(
    'v1/1,v2/1,v3/1,v1/2,v2/2,v3/2',
  );
  const second = uuidv5('cow.moved.v2/a b', uuidv5.URL);
  const given = `1:${uuidv5(`cow.moved.v1/${second}`, uuidv5.URL)} 2:${second} 3:a%20b`;
  const drawn = all
    .slice(3)
    .map(({ event }, index) => `${index + 1}:${event.id}`)
    .join(' ');
  expect(all.map(({ versions }) => versions)).toEqual([given, given, given, drawn, drawn, drawn]);
  for (const { event, versions } of all) expect(event.mooversions).toBe(versions);
  const unlinked = [all[0], all[3]].map(({ event }) => [{ ...event, mooversions: undefined }, null]);
  const external = await published(database, 'platform.external.v1');
  expect(external.map(({ event, versions }) => [event, versions])).toEqual(unlinked);
});

test('when the old version is refused neither is written', async () => {
  const { farm, drained } = await setUp();
  await expect(commit(farm, v2, { data: { grams: 9e9 } })).rejects.toThrow('cow.weighed.v1');
  await farm.flush();
  expect(await drained()).toEqual([]);
});

test('a strict consumer handles an event that has gained a field', async () => {
  const grown = defineEvent({ type: v1.type, data: v1.data.extend({ scale: z.string().optional() }) });
  const { farm, drained } = await setUp([grown], [v1]);
  await commit(farm, grown, { data: { kg: 5, scale: 'north' } });
  expect(await drained()).toEqual([['cow.weighed.v1', undefined, { kg: 5 }]]);
});

test('the previous version must be an older one of the same event, and be listed', () => {
  expect(() => defineEvent({ type: 'cow.weighed.v1', previous: { event: v2, data: (data) => data } })).toThrow(
    'lower major',
  );
  expect(() => instance('postgres://127.0.0.1/unused', { events: [v2] })).toThrow('must also list cow.weighed.v1');
});
