import { expect, onTestFinished, test, vi } from 'vitest';
import { commit, gate, issueOpened, OTHER_ORGANIZATION, opened } from '../../test/support/instance.js';
import { endpoint } from '../../test/support/servers.js';
import { eventIn, many, setUp } from '../../test/support/webhooks.js';
import { EgressClient } from '../egress/client.js';

const distinct = (events) => new Set(events.map(({ id }) => id)).size;

test('an endpoint that is down gets one trial request at a time from all processes, and gets its backlog on recovery', async () => {
  const { database, farm, another, subscribe, after } = await setUp({ backoff: { min: '1m' } });
  let status = 500;
  const { requests, history } = await subscribe(() => status);
  await commit(farm, issueOpened, many(500));
  await farm.runDue();
  const burst = requests.length;
  expect(burst).toBeLessThan(100);

  const second = another();
  for (const trials of [1, 2, 3]) {
    await database.advance('10m');
    await Promise.all([farm.runDue(), second.runDue()]);
    expect(requests).toHaveLength(burst + trials);
  }
  status = 204;
  await after('10m');
  const delivered = await history({ status: 'succeeded' });
  expect([delivered.length, new Set(delivered.map(({ eventId }) => eventId)).size]).toEqual([500, 500]);
});

test('24 hours of failure pause it and notify once; resuming delivers old and new events', async () => {
  const { database, farm, hooks, another, subscribe, after, pauseNotices } = await setUp();
  const notices = pauseNotices();
  let status = 500;
  const { id, url, requests, history } = await subscribe(() => status);
  await commit(farm, issueOpened, many(3));
  await after(0, ...Array(23).fill('1h'));
  expect(await hooks.get(id)).toMatchObject({ state: 'failing', failingSince: expect.any(Date) });

  await database.advance('61m');
  await Promise.all([farm.runDue(), another().runDue()]);
  await commit(farm, issueOpened, opened('while paused'));
  const sent = requests.length;
  await after('1h', '20d');
  expect(requests).toHaveLength(sent);
  expect(await hooks.get(id)).toMatchObject({ state: 'paused', pauseReason: 'failing' });
  expect(notices.map(({ data }) => data)).toMatchObject([{ subscriptionId: id, reason: 'failing', endpoint: url }]);

  await hooks.resume(id);
  await after(0, '10m');
  expect((await hooks.get(id)).state).toBe('failing');
  status = 204;
  await after('10m');
  expect(await history({ status: 'succeeded' })).toHaveLength(4);
  expect([(await hooks.get(id)).state, notices.length]).toEqual(['active', 1]);
});

test('a 410 pauses at once and keeps the events', async () => {
  const { farm, hooks, subscribe, pauseNotices } = await setUp();
  const notices = pauseNotices();
  const { id } = await subscribe(() => 410);
  await commit(farm, issueOpened, many(50));
  await farm.runDue();
  expect(notices.map(({ data }) => data.reason)).toEqual(['gone']);

  const moved = await endpoint();
  await hooks.update(id, { url: moved.url });
  await hooks.resume(id);
  await farm.runDue();
  expect([moved.requests.length, distinct(moved.events())]).toEqual([50, 50]);
});

test('a poison event neither stalls nor pauses a healthy endpoint, is given up after 24 hours, and can be redelivered', async () => {
  const { database, farm, hooks, subscribe, after } = await setUp();
  let poison = 'poison';
  const { id, events, history } = await subscribe((request) => (eventIn(request).data.issueId === poison ? 500 : 204));
  const { id: eventId } = await commit(farm, issueOpened, opened('poison'));
  await after(0, ...Array(11).fill('10m'));
  await commit(farm, issueOpened, opened('good'));
  await after(0);
  expect(events().at(-1).data.issueId).toBe('good');

  await after('10m', ...Array(21).fill('1h'));
  expect((await history())[0].cause).toBeNull();
  await after('1h', '1h', '25h');
  expect((await hooks.get(id)).state).toBe('active');
  expect((await history())[0]).toMatchObject({ eventId, status: 'failed', cause: 'given_up', attempt: 35 });
  const dead =
    await database.query(`select event_id as id, dead_letter::json as "deadLetter" from postrider.topics t join postrider.log on topic_id = t.id,
    postrider.messages_at(message_ids) where name = 'platform.external.dead.v1'`);
  expect(dead).toMatchObject([{ id: eventId, deadLetter: { subscription: `webhook-${id}`, attempts: 35 } }]);

  poison = '';
  await after('20d');
  await hooks.redeliver(id, { eventId });
  await after(0);
  expect((await history())[0]).toMatchObject({ eventId, status: 'succeeded', kind: 'redelivery' });
});

test('a run of poison events does not hide a good one behind it', async () => {
  const { farm, subscribe, after } = await setUp();
  const { history } = await subscribe((request) => (eventIn(request).data.issueId === 'good' ? 204 : 500));
  await commit(farm, issueOpened, many(200));
  await after(0);
  await commit(farm, issueOpened, opened('good'));
  await after(0, '10m', '10m');
  expect(await history({ status: 'succeeded' })).toHaveLength(1);
});

test.for([
  ['1800', '29m', '2m'],
  ['99999999', '59m', '2m'],
  [new Date(Date.now() + 40 * 60_000).toUTCString(), '30m', '11m'],
])('Retry-After %s holds the whole endpoint, for an hour at most', async ([header, tooEarly, enough]) => {
  const { farm, subscribe, after } = await setUp();
  const { requests } = await subscribe((_, response) => {
    response.setHeader('retry-after', header);
    return requests.length === 1 ? 429 : 204;
  });
  await commit(farm, issueOpened, opened('first'));
  await after(0);
  await commit(farm, issueOpened, opened('second'));
  await after(tooEarly);
  expect(requests).toHaveLength(1);
  await after(enough);
  expect(requests).toHaveLength(3);
});

test('queue 50, pause, resume: all arrive, and no attempt is spent meanwhile', async () => {
  const { farm, hooks, subscribe, after, pauseNotices } = await setUp();
  const notices = pauseNotices();
  const { id, requests, history } = await subscribe();
  await commit(farm, issueOpened, many(50));
  await hooks.pause(id);
  await after(0, '29d');
  expect([requests.length, notices.length]).toEqual([0, 0]);
  expect((await farm.webhooks.overview({ state: 'paused' })).items).toMatchObject([{ id, backlog: 50 }]);
  await hooks.resume(id);
  await after(0);
  expect((await history()).map(({ attempt }) => attempt)).toEqual(Array(50).fill(1));
});

test.for(['this', 'another'])('a busy sender follows a URL that %s process changes', async (which) => {
  const { database, farm, another, subscribe } = await setUp({ concurrency: 4 });
  const stall = gate();
  const old = await subscribe(() => (old.requests.length > 200 ? stall.opened : 204));
  const moved = await endpoint();
  await farm.start();
  await commit(farm, issueOpened, many(600));
  await expect.poll(() => old.requests.length).toBe(204);

  const { webhooks } = which === 'this' ? farm : another();
  await webhooks.for(old.subscription.organization).update(old.id, { url: moved.url });
  const leased = () => database.query('select sum(size) from postrider.batches where lease is not null');
  await expect.poll(leased).toEqual([{ sum: 4 }]);
  stall.open(410);
  await expect.poll(() => moved.requests.length).toBeGreaterThanOrEqual(396);
  expect(old.requests).toHaveLength(204);
  expect((await webhooks.overview()).items[0].state).toBe('active');
});

test('many hanging endpoints hold a bounded number of sockets, and leave room for one that works', async () => {
  const { farm, hooks, subscribe } = await setUp({ maxRequests: 32, timeout: '10m' });
  const healthy = await subscribe(undefined, { organization: OTHER_ORGANIZATION });
  await commit(farm, issueOpened, opened('first', OTHER_ORGANIZATION));
  await farm.runDue();
  const hanging = await endpoint(() => undefined);
  for (let n = 0; n < 60; n++) await hooks.create({ url: hanging.url, types: ['*'] });
  await farm.start();
  await commit(farm, issueOpened, many(40));
  await expect.poll(() => hanging.requests.length).toBe(24);
  await commit(farm, issueOpened, many(50, OTHER_ORGANIZATION));
  await expect.poll(() => healthy.requests.length).toBe(51);
  expect(hanging.sockets).toHaveLength(24);
});

test('a subscription’s rate limit holds over two processes in any window, and runDue waits it out', async () => {
  const { database, farm, another, subscribe } = await setUp();
  const { requests } = await subscribe(undefined, { rateLimit: 100 });
  const realPost = EgressClient.prototype.post;
  const post = vi.spyOn(EgressClient.prototype, 'post');
  const times = [];
  post.mockImplementation(function (request) {
    times.push(performance.now());
    return realPost.call(this, request);
  });
  onTestFinished(() => post.mockRestore());
  const processes = [farm, another()];
  for (const count of [30, 220]) {
    await commit(farm, issueOpened, many(count));
    await Promise.all(processes.map((process) => process.runDue()));
  }
  expect(Math.min(...times.slice(100).map((time, n) => time - times[n]))).toBeGreaterThan(1000);
  expect([requests.length, await database.count('postrider.batches')]).toEqual([250, 0]);
});

test('events that an endpoint rejects do not hide the good ones among them', async () => {
  const { farm, subscribe, after } = await setUp();
  const { history, requests } = await subscribe((request) =>
    /^i30[0-4]$/.test(eventIn(request).data.issueId) ? 204 : 400,
  );
  await commit(farm, issueOpened, many(605));
  await after(0, '10m');
  expect(await history({ status: 'succeeded' })).toHaveLength(5);
  expect(requests.length).toBeLessThan(1300);
});

test('an endpoint that rejects everything gets each event once, and then only trial requests', async () => {
  const { farm, subscribe, after } = await setUp({ backoff: { min: '1m' } });
  const { requests } = await subscribe(() => 401);
  await commit(farm, issueOpened, many(200));
  await after(0, '10m', '10m', '10m');
  expect(requests).toHaveLength(203);
});

test('trial requests spread over the backlog of an endpoint that answers 500 to most of it', async () => {
  const { farm, subscribe, after } = await setUp();
  const { history } = await subscribe((request) => (/^i12\d$/.test(eventIn(request).data.issueId) ? 204 : 500));
  await commit(farm, issueOpened, many(200));
  await after(0, ...Array(6).fill('10m'));
  expect((await history({ status: 'succeeded' })).length).toBeGreaterThan(0);
});

test('each event behind those that an endpoint answers with 500 is tried, one every five seconds', async () => {
  const { farm, subscribe, after } = await setUp({ concurrency: 1 });
  const { requests, history } = await subscribe((request) => (eventIn(request).data.issueId === 'i27' ? 204 : 500));
  await commit(farm, issueOpened, many(50));
  await after(0, '13s');
  const before = requests.length;
  await after(...Array(4).fill('2500ms'));
  expect(requests.length - before).toBeLessThanOrEqual(3);
  await after(...Array(40).fill('5s'));
  expect(await history({ status: 'succeeded' })).toHaveLength(1);
});

test('the trial requests to an endpoint that answers 503 back off', async () => {
  const { farm, subscribe, after } = await setUp();
  const { requests } = await subscribe(() => 503);
  await commit(farm, issueOpened, many(200));
  await after(0);
  const burst = requests.length;
  await after(...Array(10).fill('5s'));
  expect(requests.length - burst).toBe(2);
});

test.for([1, 50])('%i retries that were set while the clock was an hour fast do not wait that hour', async (count) => {
  const { database, farm, subscribe, after } = await setUp();
  let status = 503;
  const { history } = await subscribe(() => status);
  await database.advance('1h');
  await commit(farm, issueOpened, many(count));
  await after(0);
  status = 204;
  await database.resetClock();
  await after(0);
  expect(await history({ status: 'succeeded' })).toHaveLength(0);
  await after('20s');
  expect(await history({ status: 'succeeded' })).toHaveLength(count);
});

test('one old success does not get a day’s failing events given up: the endpoint is paused and keeps them', async () => {
  const { farm, hooks, subscribe, after } = await setUp({ pauseAfter: '4h' });
  const { id } = await subscribe((request) => (eventIn(request).data.issueId === 'good' ? 204 : 400));
  await commit(farm, issueOpened, many(20));
  await after(0, '50m');
  await commit(farm, issueOpened, opened('good'));
  await after('10m', ...Array(10).fill('30m'));
  expect(await hooks.status(id)).toMatchObject({ state: 'paused', backlog: 20, undelivered: 0 });
});

test('an organization whose endpoints are slow leaves room for another’s new and failing ones', async () => {
  const { farm, hooks, subscribe } = await setUp({ maxRequests: 64, timeout: '10m', backoff: { min: 1, max: 1 } });
  const slow = await endpoint((request) => (eventIn(request).data.issueId === 'i0' ? 204 : undefined));
  for (let n = 0; n < 10; n++) await hooks.create({ url: slow.url, types: ['*'] });
  await farm.start();
  await commit(farm, issueOpened, many(100));
  await expect.poll(() => slow.requests.length).toBeGreaterThanOrEqual(42);
  const other = await subscribe(() => (other.requests.length === 1 ? 500 : 204), { organization: OTHER_ORGANIZATION });
  await commit(farm, issueOpened, opened('i', OTHER_ORGANIZATION));
  await expect.poll(() => other.requests.length).toBe(2);
  expect(slow.requests.length).toBeLessThanOrEqual(10 + 48);
});
