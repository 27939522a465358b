import { expect, test } from 'vitest';
import { hostedFarm, READ_KEY } from '../../test/support/http.js';
import { commit, issueOpened, noteAdded, notes, ORGANIZATION, opened } from '../../test/support/instance.js';
import { endpoint } from '../../test/support/servers.js';
import { rawJson } from '../index.js';

async function withDeadLetters(count) {
  const context = await hostedFarm();
  const handler = { broken: true, handled: [] };
  context.farm.consume({ name: 'notes', from: 'farm', events: [noteAdded], maxAttempts: 1 }, ({ id }) => {
    if (handler.broken) throw new Error('broken');
    handler.handled.push(id);
  });
  await commit(context.farm, noteAdded, notes(count));
  await context.farm.runDue();
  return { ...context, handler };
}

test('events are searched, followed and traced, whatever their id holds', async () => {
  const { farm, call } = await hostedFarm();
  const { nextCursor } = (await call('GET', '/v1/events?follow=true')).body;
  const id = 'order/7 é?%';
  await commit(farm, issueOpened, { ...opened('i1'), id });
  const search = `/v1/events?organization=${ORGANIZATION.toUpperCase()}&type=&limit=5`;
  expect((await call('GET', search)).body).toMatchObject({ items: [{ id }], nextCursor: null });
  expect((await call('GET', `/v1/events?follow=true&cursor=${nextCursor}`)).body.items).toMatchObject([{ id }]);
  expect((await call('GET', `/v1/events/${encodeURIComponent(id)}`)).body.publication.state).toBe('published');
  expect((await call('GET', '/v1/events/none')).status).toBe(404);
  expect((await call('GET', '/v1/events', { token: READ_KEY })).status).toBe(403);
});

test("a dead letter's event keeps its numbers and its key order", async () => {
  const { farm, call } = await withDeadLetters(0);
  const data = '{"z":9007199254740993,"10":1.0,"text":"$& é"}';
  await commit(farm, noteAdded, { data: rawJson(data) });
  await farm.runDue();
  const list = await call('GET', '/v1/dead-letters');
  const one = await call('GET', `/v1/dead-letters/${list.body.items[0].id}`);
  for (const { text } of [list, one]) expect(text).toContain(`"event":${one.body.body}`);
  expect(one.body.body).toContain(data);
});

test('dead letters are listed, discarded and redelivered, and never all by accident', async () => {
  const { farm, call, handler } = await withDeadLetters(4);
  expect((await call('GET', '/v1/status')).body).toMatchObject({ healthy: false, deadLetters: 4 });
  const [first, second] = (await call('GET', '/v1/dead-letters?consumer=notes')).body.items;
  for (const body of [undefined, {}, { all: false }, { id: first.id, all: true }, { id: {} }, { type: null }]) {
    expect((await call('POST', '/v1/dead-letters/discards', { body })).status).toBe(400);
  }
  expect((await call('DELETE', `/v1/dead-letters/${first.id}`)).status).toBe(204);
  expect((await call('GET', `/v1/dead-letters/${first.id}`)).status).toBe(404);
  expect((await call('POST', '/v1/dead-letters/discards', { body: { id: second.id } })).body).toEqual({ count: 1 });
  handler.broken = false;
  expect((await call('POST', '/v1/dead-letters/redeliveries', { body: { all: true } })).body).toEqual({ count: 2 });
  await farm.runDue();
  expect(handler.handled).toHaveLength(2);
});

test('a consumer is replayed and removed', async () => {
  const { farm, call, handler } = await withDeadLetters(2);
  handler.broken = false;
  expect((await call('POST', '/v1/consumers/notes/replay', { body: { since: '2020-01-01' } })).body).toEqual({
    reachesBackTo: expect.any(String),
    events: 2,
  });
  await farm.runDue();
  expect(handler.handled).toHaveLength(2);
  expect((await call('GET', '/v1/consumers')).body.items).toMatchObject([{ name: 'notes', deadLetters: 0 }]);
  expect((await call('DELETE', '/v1/consumers/notes')).status).toBe(204);
  expect((await call('GET', '/v1/consumers')).body.items).toEqual([]);
});

test('a test alert is sent, or refused with the reason', async () => {
  const receiver = await endpoint();
  const { farm, call } = await hostedFarm({ alerts: { url: receiver.url } });
  expect((await call('POST', '/v1/alerts/test')).status).toBe(204);
  await farm.runDue();
  expect(receiver.requests.map(({ body }) => JSON.parse(body))).toMatchObject([{ component: 'relay' }]);
  const silent = await hostedFarm();
  expect((await silent.call('POST', '/v1/alerts/test')).body).toMatchObject({
    status: 409,
    detail: expect.stringContaining('no receiver'),
  });
});
