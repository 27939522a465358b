import { describe, expect, test } from 'vitest';
import { testDatabase } from '../../test/support/database.js';
import {
  commit,
  instance,
  issueOpened,
  ORGANIZATION,
  OTHER_ORGANIZATION,
  opened,
} from '../../test/support/instance.js';
import { many, setUp } from '../../test/support/webhooks.js';
import { defineEvent, postgresTransport, rawJson } from '../index.js';
import { subscriptionsOfEvent } from './whereabouts.js';

const version = (major, previous?, webhook = true) =>
  defineEvent({
    type: `order.placed.v${major}`,
    webhook,
    previous: previous && { event: previous, data: (data) => data },
  });
const v1 = version(1);
const v2 = version(2, v1);
const paid = defineEvent({ type: 'order.paid.v1', webhook: true });
const order = (data = {}, more = {}) => ({ organization: ORGANIZATION, data, ...more });
const majors = (customer) => customer.events().map(({ type }) => Number(type.at(-1)));

/** `publish` deploys a producer with these events, and emits the last. */
async function shop(options = {}) {
  const context = await setUp({ catalog: [v1], ...options });
  async function publish(...events) {
    const producer = instance(context.database, { system: 'shop', events });
    await producer.migrate();
    await commit(producer, events.at(-1), order());
    await producer.runDue();
    await producer.stop();
    await context.farm.runDue();
  }
  return { ...context, publish, pattern: (types = ['order.*']) => context.subscribe(undefined, { types }) };
}

describe('versions', () => {
  test('a pattern gets one version of each emit: the one it had, else the nearest; a new one gets the newest', async () => {
    const { publish, pattern, hooks } = await shop();
    const [old, quiet] = [await pattern(), await pattern(['*'])];
    await hooks.update(quiet.id, { filter: { subject: ['none'] } });
    await publish(v1);
    await hooks.update(quiet.id, { filter: null, types: ['order.*'] });
    await publish(v1, v2);
    const [fresh, both, moved] = [
      await pattern(),
      await pattern([v1.type, v2.type]),
      await pattern(['order.*', v1.type]),
    ];
    await publish(v1, v2);
    await publish(v1);
    await publish(v1, v2);
    await publish(version(2), version(3, version(2)));
    expect([old, quiet, fresh, moved].map(majors)).toEqual([
      [1, 1, 1, 1, 1, 2],
      [1, 1, 1, 1, 2],
      [2, 1, 2, 2],
      [1, 1, 1, 2],
    ]);
    expect(majors(both).sort()).toEqual([1, 1, 1, 2, 2, 2]);
  });

  test('a version that is in the catalogue before it is published does not replace the one that a pattern gets', async () => {
    const { publish, pattern } = await shop({ catalog: [v1, v2] });
    const customer = await pattern();
    await publish(v1);
    await publish(v1, v2);
    expect(majors(customer)).toEqual([1, 1]);
  });

  test('a pattern moves on from a version that is no longer a webhook type', async () => {
    const { publish, pattern } = await shop();
    const customer = await pattern();
    await publish(v1);
    const internal = version(1, undefined, false);
    await publish(internal, version(2, internal));
    expect(majors(customer)).toEqual([1, 2]);
  });

  test('a pattern gets one version of an emit with internal ones, though the registry is in another database', async () => {
    const { database, farm, subscribe } = await setUp({ catalog: [v1.type] });
    const customer = await subscribe(undefined, { types: ['order.*'] });
    const own = await testDatabase();
    const internal = version(1, undefined, false);
    const second = version(2, internal);
    for (const events of [[v1], [internal, second], [internal, second, version(3, second)]]) {
      const transport = postgresTransport({ database: database.url });
      const producer = instance(own, { system: 'shop', events, transport });
      await producer.migrate();
      await commit(producer, events.at(-1), order());
      await producer.runDue();
      await farm.runDue();
    }
    expect(majors(customer)).toEqual([1, 2, 2]);
    const links = customer.events().map(({ moonitoringversions }) => moonitoringversions);
    expect(links).toEqual([undefined, undefined, expect.stringMatching(/^2:\S+ 3:\S+$/)]);
    expect((await farm.audit()).subscriptions).toMatchObject([{ owed: 3, handled: 3 }]);
  });

  test('an older event that comes between the versions of an emit does not make a pattern miss both', async () => {
    const { database, farm, pattern } = await shop({ catalog: [v1, v2] });
    const customer = await pattern();
    const producer = instance(database, { system: 'shop', events: [v1, v2] });
    await commit(producer, v2, order());
    await commit(producer, v1, order());
    const [older, newer, alone] = await database.query('select id from postrider.messages order by id');
    // As a broker may bring them.
    await database.query('update postrider.subscriptions set cursor = postrider.topic_head(topic_id)');
    for (const { id } of [older, alone, newer]) {
      await database.query(`select postrider.route_webhooks('//moonitoring.com/farm', '{${id}}')`);
    }
    await farm.runDue();
    expect(majors(customer).toSorted()).toEqual([1, 2]);
  });

  test('a pattern from 0.1.0 keeps the oldest version', async () => {
    const { database, publish, pattern } = await shop({ catalog: [v1, v2] });
    const customer = await pattern();
    await database.query('update postrider.webhook_selections set versions = null');
    await publish(v1, v2);
    expect(majors(customer)).toEqual([1]);
  });
});

describe('filter', () => {
  test('every entry must match, by type and value', async () => {
    const { farm, subscribe } = await setUp({}, { events: [paid] });
    const filter = { 'data.status': ['paid', 7, null, '😀'], 'data.to.country': 'NL', subject: ['a', 'b'] };
    const { events, subscription } = await subscribe(undefined, { types: ['*'], filter });
    expect(subscription.filter['data.to.country']).toEqual(['NL']);
    const to = { country: 'NL' };
    const passing = [
      { status: 'paid', to },
      { status: 7, to, odd: '\0 \\u0000' },
      { status: null, to },
      rawJson('{"status":"\\ud83d\\ude00","to":{"country":"NL"},"half":"\\udc00"}'),
    ];
    const others = [{ status: '7', to }, { to }, { status: ['paid'], to }, { status: 'paid', to: 'NL' }];
    await commit(
      farm,
      paid,
      [...passing, ...others].map((data, n) => order(data, { id: `e${n}`, subject: 'a' })),
    );
    await commit(farm, paid, [order(passing[0], { subject: 'c' }), order(passing[0])]);
    await farm.runDue();
    expect(
      events()
        .map(({ id }) => id)
        .sort(),
    ).toEqual(['e0', 'e1', 'e2', 'e3']);
  });

  test('a bad one is refused, and names its field', async () => {
    const { hooks } = await setUp();
    for (const filter of [
      { status: ['x'] },
      { 'data.a': [] },
      { 'data.a': [{}] },
      { subject: [1] },
      { 'data.a': ['x'.repeat(5000)] },
      'x',
    ]) {
      await expect(hooks.create({ mode: 'pull', types: ['*'], filter })).rejects.toMatchObject({
        code: 'invalid',
        field: 'filter',
      });
    }
  });
});

describe('backfill', () => {
  test('sends its organization’s events from before the subscription or its type, once', async () => {
    const { database, farm, hooks, subscribe, after } = await setUp({}, { events: [issueOpened, paid] });
    const other = await subscribe();
    await commit(farm, issueOpened, opened('too old'));
    await after(0, '2d');
    const [{ since }] = await database.query('select postrider.now() as since');
    const { id: eventId } = await commit(farm, issueOpened, opened('before'));
    await commit(farm, issueOpened, opened('theirs', OTHER_ORGANIZATION));
    await farm.runDue();
    await Promise.all([hooks.test(other.id), hooks.redeliver(other.id, { eventId })]);
    const { id, events } = await subscribe();
    await commit(farm, issueOpened, opened('live'));
    await commit(farm, paid, order({ issueId: 'paid' }));
    await farm.runDue();

    const twice = await Promise.all([hooks.backfill(id, { since }), hooks.backfill(id, { since })]);
    expect(twice.map(({ queued }) => queued).sort()).toEqual([0, 1]);
    await farm.runDue();
    await hooks.update(id, { types: ['*'] });
    expect(await hooks.backfill(id, { since })).toEqual({ queued: 1 });
    await farm.runDue();
    expect(events().map(({ data }) => data.issueId)).toEqual(['live', 'before', 'paid']);
  });

  test('is refused for an ordered subscription that has events, but not for one that has had only a test', async () => {
    const { farm, hooks, subscribe } = await setUp();
    await commit(farm, issueOpened, many(3));
    await farm.runDue();
    const { id, events } = await subscribe(undefined, { ordered: true });
    await hooks.test(id);
    await farm.runDue();
    await hooks.backfill(id, { since: '2020-01-01' });
    await farm.runDue();
    expect(events()).toHaveLength(4);
    await expect(hooks.backfill(id, { since: '2020-01-01' })).rejects.toMatchObject({ code: 'conflict' });
  });
});

test('the record says why a subscription did not get an event', async () => {
  const { database, farm, hooks, subscribe } = await setUp({}, { events: [issueOpened, paid] });
  await subscribe(undefined, { types: [paid.type] });
  await subscribe(undefined, { filter: { subject: ['other'] } });
  const deleted = await subscribe();
  const { id } = await commit(farm, issueOpened, opened('i'));
  await farm.runDue();
  await hooks.delete(deleted.id);
  await subscribe();
  const ids = (await database.query(`select id from postrider.messages where event_id = '${id}'`)).map((row) => row.id);
  const found = await subscriptionsOfEvent({ db: database.db, identity: { domain: 'moonitoring.com' } }, ids);
  expect(found.map(({ skipped }) => skipped)).toEqual(['type', 'filter', null, 'made_later']);
  expect(found[2]).toMatchObject({ deletedAt: expect.any(Date), state: null, historyExpired: false });
  expect((await farm.webhooks.attempts(id)).items).toMatchObject([
    { subscriptionId: deleted.id, url: deleted.subscription.url },
  ]);
});
