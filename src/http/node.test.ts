import { once } from 'node:events';
import { connect } from 'node:net';
import express from 'express';
import { request } from 'undici';
import { expect, test } from 'vitest';
import { API_KEY, clientOf, hostedFarm } from '../../test/support/http.js';
import { gate, instance } from '../../test/support/instance.js';
import { serve } from '../../test/support/servers.js';

const EVENT = '{"specversion":"1.0","id":"a","source":"//moonitoring.com/farm","type":"note.added.v1","data":{}}';
const post = (url, body, type = 'application/cloudevents+json') =>
  fetch(url, { method: 'POST', body, headers: { authorization: `Bearer ${API_KEY}`, 'content-type': type } });

test.each([
  ['/hooks', undefined, '/hooks'],
  ['/hooks', '/hooks', '/hooks'],
  ['/', ' hooks/ ', '/hooks'],
  ['/api', '/hooks', '/api/hooks'],
])('serves Express mounted at %s with the base path %j, and passes on the rest', async (mount, basePath, prefix) => {
  const { farm } = await hostedFarm({ webhooks: undefined, http: { basePath } });
  const app = express()
    .use(mount, farm.handler)
    .use(express.json(), (request, response) => response.status(418).json(request.body));
  const { url } = await serve(app);
  expect((await post(`${url}${prefix}/v1/events?x=1`, EVENT)).status).toBe(202);
  expect((await fetch(`${url}${prefix}/openapi.json`, { method: 'HEAD' })).status).toBe(200);
  for (const path of [`${prefix}/v1/cows`, `${prefix}v1/events`, `${prefix}/openapi.json`, '/v1/events']) {
    const theirs = await post(url + path, '{"intact":true}', 'application/json');
    expect([theirs.status, await theirs.json()]).toEqual([418, { intact: true }]);
  }
});

test('takes an event behind a body parser, unless its bytes are gone', async () => {
  const { farm } = await hostedFarm({ webhooks: undefined });
  const app = express()
    .use('/json', express.json(), farm.handler)
    .use('/raw', express.raw({ type: '*/*' }), farm.handler);
  const { url } = await serve(app);
  expect((await post(`${url}/json/v1/events`, EVENT)).status).toBe(202);
  expect((await post(`${url}/raw/v1/events`, EVENT, 'application/json')).status).toBe(202);
  const refusal = await post(`${url}/json/v1/events`, EVENT, 'application/json');
  expect(await refusal.json()).toMatchObject({ status: 415, detail: expect.stringContaining('before express.json()') });
  const deep = await post(`${url}/json/v1/events`, '['.repeat(40_000) + ']'.repeat(40_000), 'application/json');
  expect(await deep.json()).toMatchObject({ status: 400, detail: expect.stringContaining('nested') });
});

test("knows a binary event's Idempotency-Key again, whichever entry it comes by and in any order of headers", async () => {
  const { farm, call } = await hostedFarm({ webhooks: undefined });
  const { url } = await serve(farm.handler);
  const headers = {
    'ce-type': 'note.added.v1',
    'ce-specversion': '1.0',
    'ce-source': '//moonitoring.com/farm',
    'CE-Id': 'a',
    'content-type': 'application/json',
    'idempotency-key': 'once',
    authorization: `Bearer ${API_KEY}`,
  };
  const first = await request(`${url}/v1/events`, { method: 'POST', headers, body: '{}' });
  expect([first.statusCode, await first.body.json()]).toEqual([202, { ids: ['a'] }]);
  const second = await call('POST', '/v1/events', { headers, body: '{}' });
  expect([second.status, second.headers.get('idempotent-replayed')]).toEqual([202, 'true']);
});

test('reads a body whether it comes with its headers or after them, and serves the next request', async () => {
  const { database, farm } = await hostedFarm({ webhooks: undefined });
  const waiting = gate();
  const { port } = await serve((request, response) => {
    farm.handler(request, response);
    request.on('newListener', (event) => event === 'readable' && waiting.open());
  });
  const whole = `POST /v1/events HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer ${API_KEY}\r\nContent-Length: ${EVENT.length}\r\n\r\n${EVENT}`;
  const socket = connect(port, '127.0.0.1').setEncoding('utf8');
  socket.write(whole);
  const [first] = await once(socket, 'data');
  socket.write(whole.slice(0, -10));
  await waiting.opened;
  socket.write(whole.slice(-10));
  const [second] = await once(socket, 'data');
  socket.destroy();
  expect([first, second]).toEqual(Array(2).fill(expect.stringMatching(/^HTTP\/1.1 202/)));
  expect(await database.count('postrider.caller_event_ids')).toBe(1);
});

test('names a body that was read and not kept', async () => {
  const { farm } = await hostedFarm({ webhooks: undefined });
  const { url } = await serve((request, response) => request.resume().on('end', () => farm.handler(request, response)));
  const refusal = await post(`${url}/v1/events`, EVENT);
  expect(await refusal.json()).toMatchObject({ status: 500, detail: expect.stringContaining('already read') });
  expect((await post(`${url}/v1/run-due`)).status).toBe(200);
});

test('runs due work for a GET with the key, as Vercel Cron sends it', async () => {
  const { farm } = await hostedFarm({ webhooks: undefined });
  const { url } = await serve(farm.handler);
  expect((await fetch(`${url}/v1/run-due`)).status).toBe(401);
  const response = await fetch(`${url}/v1/run-due?budget=20s`, { headers: { authorization: `Bearer ${API_KEY}` } });
  expect([await response.json(), response.headers.get('cache-control')]).toEqual([{ done: true }, 'no-store']);
});

test("answers with a problem in Node's own server", async () => {
  const { farm } = await hostedFarm({ webhooks: undefined, http: { basePath: '/hooks' } });
  const { url } = await serve(farm.handler);
  expect(await (await fetch(`${url}/openapi.json`)).json()).toMatchObject({ status: 404, code: 'not_found' });
  const wrongMethod = await fetch(`${url}/hooks/v1/run-due/`, { method: 'DELETE' });
  expect([wrongMethod.status, wrongMethod.headers.get('allow')]).toEqual([405, 'GET, POST']);
  const large = await post(`${url}/hooks/v1/events`, ' '.repeat(10 * 1024 * 1024 + 1));
  expect(await large.json()).toMatchObject({ status: 413, detail: expect.stringContaining('10485760 bytes') });
});

test('stores nothing, and reports no failure, when a client leaves in the middle of a body', async () => {
  const { database, farm, logger } = await hostedFarm({ webhooks: undefined });
  const [arrived, handled] = [gate(), gate()];
  const { port } = await serve((request, response) => {
    farm.handler(request, response).then(handled.open);
    request.on('newListener', (event) => event === 'readable' && arrived.open());
  });
  const socket = connect(port, '127.0.0.1');
  socket.write(
    `POST /v1/events HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer ${API_KEY}\r\nContent-Length: 999\r\n\r\n${EVENT}`,
  );
  await arrived.opened;
  socket.destroy();
  await handled.opened;
  expect([await database.count('postrider.messages'), logger.lines]).toEqual([0, []]);
});

test('answers 503 while the database is down', async () => {
  const { server, port } = await serve(() => {});
  server.close();
  const farm = instance(`postgres://app:hunter2@127.0.0.1:${port}/farm`, { http: { apiKey: API_KEY } });
  const { status, headers } = await clientOf(farm)('POST', '/v1/events', { body: EVENT });
  expect([status, headers.get('retry-after')]).toEqual([503, '5']);
});

test.each([
  [{ apiKey: 'short' }, 'http.apiKey must be text of 16'],
  [{ apiKey: API_KEY, readKey: API_KEY }, 'http.readKey must differ'],
  [{ basePath: 'https://example.com/hooks' }, 'http.basePath must be a path'],
  [{ authorize: true }, 'http.authorize must be a function'],
])('refuses the options %j', (http, message) => {
  expect(() => instance('pglite::memory:', { http })).toThrow(message);
});
