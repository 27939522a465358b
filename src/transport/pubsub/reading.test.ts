// These need a process of their own, as the stand-in sets process.env.
import { expect, test } from 'vitest';
import { collect, commit, cowWeighed, noteAdded, notes } from '../../../test/support/instance.js';
import { visitor } from '../../../test/support/pages.js';
import { serve } from '../../../test/support/servers.js';
import { publishTo } from '../../../test/support/stand-in/subscription.js';
import { account, HOUR, PROJECT, strictGoogle } from './strict.suite.js';

const numbers = (events) => events.map(({ data }) => data.n).sort();

test('a replay acknowledges no backlog unread, whatever Cloud Monitoring says', async () => {
  const { google, farm, deploy } = await strictGoogle({ metricsGap: true });
  const billing = deploy();
  const received = collect(billing, [noteAdded]);
  await billing.migrate();
  google.advance(-24 * HOUR);
  await commit(farm, noteAdded, notes(3));
  google.advance(24 * HOUR);
  await billing.replay({ consumer: 'collector', since: new Date(Date.now() - HOUR) });
  await billing.runDue();
  expect(numbers(received)).toEqual([0, 1, 2]);
});

test('a replay brings nothing from before a consumer that began now, unless it asks for it', async () => {
  const { google, farm, deploy } = await strictGoogle();
  google.advance(-2 * HOUR);
  await commit(farm, noteAdded, notes(1));
  google.advance(2 * HOUR);
  const billing = deploy();
  const received = collect(billing, [noteAdded], { startAt: 'now' });
  await billing.migrate();
  await commit(farm, noteAdded, notes(1, 1));
  for (const [hours, expected] of [
    [1, [1]],
    [3, [0, 1]],
  ]) {
    await billing.replay({ consumer: 'collector', since: new Date(Date.now() - hours * HOUR) });
    await billing.runDue();
    expect(numbers(received)).toEqual(expected);
  }
});

test('a slow pull is not taken for an empty one, and is never abandoned', async () => {
  const { farm, deploy, atGoogle, google } = await strictGoogle({ pullDelay: 3500 });
  const billing = deploy();
  const received = collect(billing, [noteAdded]);
  await billing.migrate();
  await commit(farm, noteAdded, notes(1));
  expect(await billing.runDue({ budget: 1000 })).toEqual({ done: false });
  google.behaviour.pullDelay = 0;
  expect(await billing.runDue()).toEqual({ done: true });
  expect([numbers(received), atGoogle().returns]).toEqual([[0], 0]);
});

test('a run that is done leaves no pull open, and one that is stopped hands back what its pull brings', async () => {
  const { farm, deploy, atGoogle, google } = await strictGoogle({ pullHold: 700 });
  const billing = deploy();
  collect(billing, [noteAdded]);
  await billing.migrate();
  await commit(farm, noteAdded, notes(1));
  expect(await billing.runDue()).toEqual({ done: true });
  expect([...google.world.subscriptions.values()].map(({ readers }) => readers.size)).toEqual([0, 0]);

  google.behaviour.pullHold = 10_000;
  expect(await billing.runDue({ budget: 500 })).toEqual({ done: false });
  await billing.stop();
  await commit(farm, noteAdded, notes(1));
  await expect.poll(() => atGoogle().returns).toBe(1);
});

test('a key stays in order through broken streams', async () => {
  const { google, farm, deploy } = await strictGoogle();
  const billing = deploy();
  const received = collect(billing, [cowWeighed], { backoff: { min: 0, max: 0 } });
  await billing.start();
  for (let n = 0; n < 4; n++) {
    await commit(farm, cowWeighed, { data: { cow: 'Bella', n } });
    google.breakStreams();
  }
  await expect.poll(() => received.map(({ data }) => data.n)).toEqual([0, 1, 2, 3]);
});

test('stop() hands back what was on its way down the stream', async () => {
  const { google, deploy, atGoogle } = await strictGoogle();
  const billing = deploy();
  collect(billing, [noteAdded]);
  await billing.start();
  await expect.poll(() => atGoogle().readers.size).toBe(1);
  // A first take that is still under way would get the message, and handle it.
  await billing.runDue();
  const [stream] = atGoogle().readers;
  // Pub/Sub sends it just before it hears that the reader is leaving.
  const leave = atGoogle().readers.delete.bind(atGoogle().readers);
  atGoogle().readers.delete = (reader) => {
    atGoogle().readers.delete = leave;
    publishTo(google.world, atGoogle().topic, [{ data: Buffer.from('{}'), attributes: {} }]);
    stream.send(atGoogle().take(1, 30_000));
    return leave(reader);
  };
  await billing.stop();
  await expect.poll(() => atGoogle().returns).toBe(1);
});

test('a system starts although new resources are not found at first', async () => {
  const { farm, deploy } = await strictGoogle({ newResourceDelay: 300 });
  await commit(farm, noteAdded, notes(1));
  const billing = deploy();
  const received = collect(billing, [noteAdded]);
  await billing.start();
  await expect.poll(() => numbers(received)).toEqual([0]);
});

test('a backlog that is not reported is unknown in the series, and is not drawn', async () => {
  const { deploy } = await strictGoogle({ metricsGap: true });
  const billing = deploy({}, undefined, { http: { apiKey: 'k'.repeat(32) } });
  collect(billing, [noteAdded]);
  await billing.runDue();
  const { points } = (await billing.status()).series;
  expect([points[0].consumerBacklogUnknown, points.at(-1).consumerBacklogUnknown]).toEqual([false, true]);
  const { read } = await visitor(
    billing,
    (await billing.createConsoleLink({ baseUrl: 'https://billing.example' })).url,
  );
  expect(await read('overview')).toContain('Consumers (unknown where it has no line)');
});

test('with pubsub.editor alone it works, its backlog is unknown, and it says that attempts are not counted', async () => {
  const { google, farm, deploy } = await strictGoogle();
  google.grant(account('billing'), 'pubsub.editor', PROJECT);
  const billing = deploy({}, account('billing'));
  const received = collect(billing, [noteAdded]);
  await billing.migrate();
  const unread = async () => {
    await commit(farm, noteAdded, notes(1));
    await billing.runDue();
    return (await billing.consumers.list())[0];
  };
  expect(await unread()).toMatchObject({
    backlogUnknown: expect.stringMatching(/Cloud Monitoring could not be read/),
    problem: expect.stringMatching(/counts no attempts/),
  });
  await billing.replay({ consumer: 'collector', since: new Date() });
  google.grantServiceAgent('acme');
  expect((await unread()).problem).toBeUndefined();
  expect(received).toHaveLength(2);
});

test.each([
  ['pull', false, 'ok'],
  ['push', false, 'gap'],
  ['push', true, 'ok'],
])('a silence counts as caught up only where something shows it: %s, Monitoring %s', async (mode, sampled, state) => {
  const { database, deploy } = await strictGoogle({ metricsGap: !sampled });
  const { url } = await serve((request, response) => billing.handler(request, response));
  const billing = deploy(mode === 'push' ? { push: { url } } : {});
  collect(billing, [noteAdded]);
  await billing.migrate();
  for (const duration of ['5d', '5d']) await database.advance(duration).then(() => billing.runDue());
  expect(await billing.consumers.list()).toMatchObject([{ state }]);
});
