import { expect, test } from 'vitest';
import { onCall, temporaryFile } from '../../test/support/alerts.js';
import { commit, issueOpened, opened } from '../../test/support/instance.js';
import { endpoint } from '../../test/support/servers.js';
import { many, setUp } from '../../test/support/webhooks.js';
import { defineEvent } from '../index.js';

test('a test is tried once and never counts towards a pause', async () => {
  const { hooks, subscribe, after } = await setUp();
  const { id, requests, history } = await subscribe(() => 410);
  await hooks.test(id);
  await after(0, '1h', '25h');
  expect(requests).toHaveLength(1);
  expect(await history()).toMatchObject([{ kind: 'test', status: 'failed', statusCode: 410 }]);
  expect(await hooks.status(id)).toMatchObject({ state: 'active', backlog: 0, undelivered: 0 });
});

test('a type’s example is sent marked as a test', async () => {
  const paid = defineEvent({ type: 'order.paid.v1', webhook: true, examples: [{ total: 5 }] });
  const { hooks, subscribe, after } = await setUp({ catalog: [paid, 'order.lost.v1'] });
  const { id, requests, history } = await subscribe(() => 500, { format: 'standard' });
  await hooks.test(id, { type: paid.type });
  await after(0, '1h');
  expect(JSON.parse(requests[0].body)).toMatchObject({ type: paid.type, data: { total: 5 }, moonitoringtest: true });
  expect(requests.map(({ headers }) => headers['webhook-test'])).toEqual(['true']);
  expect(await history()).toMatchObject([{ kind: 'test', type: paid.type }]);
  await expect(hooks.test(id, { type: 'order.lost.v1' })).rejects.toThrow('has no example');
});

test('what a person asks for goes out despite Retry-After, and the rest goes on waiting', async () => {
  const { farm, hooks, subscribe, after } = await setUp();
  const { id, requests, history } = await subscribe((_, response) => {
    response.setHeader('retry-after', '1800');
    return requests.length === 1 ? 429 : 204;
  });
  const { id: eventId } = await commit(farm, issueOpened, opened('first'));
  await after(0);
  await commit(farm, issueOpened, many(5));
  await after(0);
  const status = await hooks.status(id);
  expect(status).toMatchObject({ backlog: 6, problem: 'The endpoint answered 429.', retryAfter: expect.any(Date) });
  expect(Math.abs(status.nextAttemptAt - status.retryAfter)).toBeLessThan(2);
  expect((await history())[0].eventState).toBe('waiting');

  await hooks.test(id);
  await after(0);
  await hooks.redeliver(id, { eventId });
  await after(0, '20m');
  expect((await history()).map(({ kind, eventState }) => [kind, eventState])).toEqual([
    ['redelivery', 'delivered'],
    ['test', 'delivered'],
    ['event', 'delivered'],
  ]);
  await after('11m');
  expect(requests).toHaveLength(8);
});

test('undelivered events are counted until they are redelivered, and also once they are dropped', async () => {
  const { farm, hooks, subscribe, after } = await setUp();
  const [mended, forgotten] = [await subscribe(), await subscribe()];
  for (const { id } of [mended, forgotten]) await hooks.pause(id);
  await commit(farm, issueOpened, many(3));
  await after(0, '31d', '2d');
  await hooks.resume(mended.id);
  const { undelivered, oldestUndeliveredAt: since } = await hooks.status(mended.id);
  expect([undelivered, await hooks.redeliver(mended.id, { since })]).toEqual([3, { queued: 3 }]);
  await after(0, '30d');
  expect((await farm.webhooks.overview()).items).toMatchObject([
    { undelivered: 0, dropped: 0, problem: null },
    { undelivered: 0, dropped: 3, problem: 'It was paused on request.' },
  ]);
});

test('undelivered events that pass failureRetention are alerted as a loss, once', async () => {
  const pager = await onCall();
  const { farm, hooks, subscribe, after } = await setUp(
    {},
    { alerts: { url: pager.url, outageFile: temporaryFile() } },
  );
  for (const { id } of [await subscribe(), await subscribe()]) await hooks.pause(id);
  await commit(farm, issueOpened, many(3));
  await after(0, '31d', '2d');
  expect(pager.heard()).toEqual([]);
  await after('30d', '1m', '1d');
  expect(pager.alerts()).toMatchObject([
    { component: 'webhooks_lost', message: expect.stringContaining('6 undelivered webhook events expired') },
  ]);
});

test('an attempt keeps its address, and an update that is based on an old revision is refused', async () => {
  const { farm, hooks, subscribe, after } = await setUp();
  const { id, subscription, history } = await subscribe();
  await commit(farm, issueOpened, opened('i'));
  await after(0);
  const { revision, url } = subscription;
  await hooks.pause(id);
  const moved = await hooks.update(id, { url: (await endpoint()).url, revision });
  await expect(hooks.update(id, { url, revision })).rejects.toMatchObject({ code: 'conflict', field: 'revision' });
  await expect(hooks.update(id, { rateLimit: 0 })).rejects.toMatchObject({
    field: 'rateLimit',
    rule: expect.stringMatching(/^must be/),
  });
  expect([(await hooks.get(id)).url, (await history())[0].url]).toEqual([moved.url, url]);
});
