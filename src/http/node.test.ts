import { connect } from 'node:net';
import express from 'express';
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
