import { randomUUID } from 'node:crypto';
import { v1 } from '@google-cloud/pubsub';
import { afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { findEmulator, startEmulator } from '../../../test/support/emulator.js';
import { bareClients, googleRest } from '../../../test/support/google.js';
import { ORGANIZATION } from '../../../test/support/instance.js';
import { describeIfFound } from '../../../test/support/needs.js';
import { isStorable } from '../../delivery/queue/packing.js';
import { message, transportSuite } from '../transport.suite.js';
import { create, DAY, DEAD, receive, refuseAll, SPEC, TOPIC } from './helpers.suite.js';
import { journeys } from './journeys.suite.js';
import { provisioning } from './provision/apply.suite.js';
import { pulling } from './pull.suite.js';

const OWN_PROJECT = process.env.POSTRIDER_PUBSUB_PROJECT;
const LACKS = {
  clock: "Pub/Sub's clock cannot be moved",
  filters: 'Pub/Sub cannot change a filter, so subscriptions have none and consumers drop other types',
  backlog: 'only Cloud Monitoring knows the backlog, minutes late',
};

afterEach(() => {
  vi.restoreAllMocks();
  vi.useRealTimers();
});

if (OWN_PROJECT) {
  describe('in your own project', () =>
    transportSuite(async () => {
      const prefix = `postrider-${randomUUID().slice(0, 8)}.`;
      const context = await create({ projectId: OWN_PROJECT, prefix });
      const { transport, topic } = context;
      const { publisher } = await bareClients(OWN_PROJECT);
      const subscriptions = vi.spyOn(transport, 'ensureSubscription').mock.calls;
      const topics = vi.spyOn(transport, 'ensureTopic').mock.calls;
      onTestFinished(async () => {
        for (const [{ name }] of subscriptions) await transport.removeSubscription(name);
        for (const [{ name }] of topics) await publisher.deleteTopic({ topic: topic(prefix + name) });
      });
      return context;
    }, LACKS));
} else {
  describeIfFound(findEmulator(), "Google's Pub/Sub emulator")('on the emulator', onEmulator);
}

function onEmulator() {
  beforeAll(async () => (await startEmulator()).stop);

  describe('by single pulls', () => transportSuite(async () => create(), LACKS));

  test('topics and subscriptions are made as the contract says, once', async () => {
    const { transport, projectId, topic, subscription, subscribe } = await create();
    const { publisher, subscriber } = await bareClients(projectId);
    const creations = vi.spyOn(v1.SubscriberClient.prototype, 'createSubscription');
    const spec = { backoff: { min: 10_000, max: DAY }, deadLetter: { topic: DEAD, maxAttempts: 5 } };
    await subscribe(spec);
    await transport.ensureTopic({ name: TOPIC, retention: 3 * DAY });
    expect((await publisher.getTopic({ topic: topic(TOPIC) }))[0].messageRetentionDuration.seconds).toBe('259200');
    expect(creations.mock.calls[0][0].expirationPolicy).toEqual({});
    expect((await subscriber.getSubscription({ subscription: subscription(SPEC.name) }))[0]).toMatchObject({
      enableMessageOrdering: true,
      ackDeadlineSeconds: 30,
      retryPolicy: { minimumBackoff: { seconds: '10' }, maximumBackoff: { seconds: '600' } },
      deadLetterPolicy: { deadLetterTopic: topic(DEAD), maxDeliveryAttempts: 5 },
    });
    const updates = vi.spyOn(v1.SubscriberClient.prototype, 'updateSubscription');
    await subscribe(spec);
    expect(updates).not.toHaveBeenCalled();
    await expect(subscribe({ topic: DEAD })).rejects.toThrow(/already reads .*farm.events.v1/);
  });

  test('a subscription whose first seek failed is taken back to the start next time, and only then', async () => {
    const { subscribe } = await create();
    const seeks = vi.spyOn(v1.SubscriberClient.prototype, 'seek').mockRejectedValueOnce(new Error('connection lost'));
    await expect(subscribe()).rejects.toThrow('connection lost');
    await subscribe();
    await subscribe();
    expect(seeks.mock.calls.map(([{ time }]) => time.seconds)).toEqual([1, 1]);
  });

  test('a provisioned instance makes no admin call, and creates no missing topic', async () => {
    const { transport, projectId, subscribe } = await create({ provisioned: true });
    const reads = vi.spyOn(v1.PublisherClient.prototype, 'initialize');
    await transport.ensureTopic({ name: TOPIC, retention: DAY });
    await subscribe();
    expect(reads).not.toHaveBeenCalled();
    await expect(transport.publish(TOPIC, [message(1)])).rejects.toThrow(/NOT_FOUND/);
    expect(
      (await (await bareClients(projectId)).publisher.listTopics({ project: `projects/${projectId}` }))[0],
    ).toEqual([]);
  });

  test('a provisioned instance that may not delete a subscription says so, and goes on', async () => {
    const { transport, logger } = await create({ provisioned: true });
    vi.spyOn(v1.SubscriberClient.prototype, 'deleteSubscription').mockRejectedValue({ code: 7 });
    await transport.removeSubscription(SPEC.name);
    expect(logger.lines).toMatchObject([{ message: expect.stringMatching(/delete it yourself/) }]);
  });

  test('a request has one key and at most 1,000 messages, and an oversize message holds only its own key', async () => {
    const { transport } = await create();
    await transport.ensureTopic({ name: TOPIC, retention: DAY });
    const requests = vi.spyOn(v1.PublisherClient.prototype, 'publish');
    const results = await transport.publish(TOPIC, [
      message('x'.repeat(1025), { orderingKey: 'a' }),
      message('a2', { orderingKey: 'a' }),
      message('b1', { orderingKey: 'b', organization: ORGANIZATION }),
      message('huge', { body: 'x'.repeat(10e6) }),
      ...Array.from({ length: 1001 }, (_, n) => message(n)),
    ]);
    expect(results.flatMap((result, index) => (result ? index : []))).toEqual([0, 1, 3]);
    const sent = requests.mock.calls.map(([{ messages }]) => messages);
    expect(sent.map(({ length }) => length)).toEqual([1, 1000, 1]);
    expect(sent[0][0]).toMatchObject({ orderingKey: 'b' });
    expect(sent[0][0].attributes).toEqual({
      'content-type': 'application/cloudevents+json',
      'ce-id': 'b1',
      'ce-source': '//moonitoring.com/farm',
      'ce-type': 'note.added.v1',
      'moonitoring-organization': ORGANIZATION,
    });
  });

  test('whatever a stranger publishes can be stored', async () => {
    const { projectId, topic, subscribe } = await create();
    const source = await subscribe();
    const fields = { id: 'bare', source: '//s', type: 'a.b.v1' };
    const bare = JSON.stringify({ ...fields, moonitoringorganization: ORGANIZATION.toUpperCase() });
    const attributes = { 'ce-type': 'a.b.v1', 'ce-id': 'x\x1fy', 'ce-source': '//s' };
    const { publisher } = await bareClients(projectId);
    await publisher.publish({
      topic: topic(TOPIC),
      messages: [
        { data: Buffer.from(`\ufeff${bare}`) },
        { data: Buffer.from('{"s":"a\0\x1eb"}'), attributes },
        { data: Buffer.from([0xff, 0, 0x1e]) },
      ],
    });
    const messages = (await receive(source, 3)).map((delivery) => delivery.message);
    expect(messages).toContainEqual({ ...fields, organization: ORGANIZATION, body: bare });
    expect(messages.filter(({ type }) => type !== 'unknown').map(({ body }) => JSON.parse(body))).toContainEqual({
      s: 'a\0\x1eb',
    });
    expect(messages.map(isStorable)).toEqual([true, true, true]);
  });

  // The emulator cannot forward from a subscription that keeps order, so this one is made by hand.
  test('what Pub/Sub forwards by itself after five deliveries names its origin', async () => {
    const { transport, projectId, topic, subscription, subscribe } = await create({ prefix: 'staging.' });
    const dead = await subscribe({ name: 'billing.dead', topic: DEAD });
    await transport.ensureTopic({ name: TOPIC, retention: DAY });
    const { subscriber } = await bareClients(projectId);
    const name = subscription(`staging.${SPEC.name}`);
    const deadLetterPolicy = { deadLetterTopic: topic(`staging.${DEAD}`), maxDeliveryAttempts: 5 };
    await subscriber.createSubscription({ name, topic: topic(`staging.${TOPIC}`), deadLetterPolicy });
    await transport.publish(TOPIC, [message(1)]);
    for (let attempt = 1; attempt <= 6; attempt++) await refuseAll(subscriber, name);
    expect(await receive(dead, 1)).toMatchObject([
      { message: { ...message(1), deadLetter: { subscription: SPEC.name, attempts: 5 } } },
    ]);
  });

  test('the backlog comes from Cloud Monitoring, at most once a minute', async () => {
    const { calls, options } = await googleRest(({ query }) => {
      const newest = query.filter.includes('num_undelivered_messages') ? '42' : '90';
      return { timeSeries: [{ points: [newest, '1'].map((int64Value) => ({ value: { int64Value } })) }] };
    });
    const { transport, projectId } = await create(options);
    expect(await transport.unread(SPEC.name)).toEqual({ messages: 42, oldestAge: 90_000 });
    await transport.unread(SPEC.name);
    expect(calls.map(({ path }) => path)).toEqual(Array(2).fill(`/monitoring/v3/projects/${projectId}/timeSeries`));
    expect(calls[0].query.filter).toContain('resource.labels.subscription_id = "billing.invoices"');
  });

  describe('pulling', pulling);
  describe('whole applications', journeys);
  describe('provisioning', provisioning);
}
