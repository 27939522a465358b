import express from 'express';
import { expect, test } from 'vitest';
import { API_KEY, clientOf, hooksOf, hostedFarm, READ_KEY } from '../../test/support/http.js';
import { instance, ORGANIZATION, OTHER_ORGANIZATION, WEBHOOKS } from '../../test/support/instance.js';
import { serve } from '../../test/support/servers.js';

const TOKENS = `/v1/organizations/${ORGANIZATION}/tokens`;

test('a token works for its organization and system until it expires, and is not stored', async () => {
  const { database, farm, call } = await hostedFarm();
  const { status, body } = await call('POST', TOKENS, { body: { expiresIn: '10m' } });
  const { token } = body;
  expect([status, body.organization]).toEqual([201, ORGANIZATION]);
  expect(JSON.stringify(await database.query('select * from postrider.http_tokens'))).not.toContain(token.slice(-20));
  expect((await call('GET', hooksOf(ORGANIZATION.toUpperCase()), { token })).status).toBe(200);
  expect((await call('GET', '/v1/event-types', { token })).status).toBe(200);
  const access = clientOf(instance(database, { system: 'access', webhooks: WEBHOOKS }));
  expect((await access('GET', hooksOf(), { token })).status).toBe(401);

  await database.advance('11m');
  const expired = await call('GET', hooksOf(), { token });
  expect([expired.status, expired.headers.get('www-authenticate')]).toEqual([401, 'Bearer']);
  await farm.runDue();
  expect(await database.count('postrider.http_tokens')).toBe(0);
  for (const expiresIn of ['2d', 3600]) {
    await expect(farm.createToken(ORGANIZATION, { expiresIn })).rejects.toThrow(
      "expiresIn must be from '10s' to '24h'",
    );
  }
});

test('a key is taken with stray spaces and in any spelling of Bearer, and the read key opens no webhook', async () => {
  const { call } = await hostedFarm({ http: { apiKey: `${API_KEY}\n` } });
  expect((await call('GET', hooksOf(), { headers: { authorization: `bearer  ${API_KEY} ` } })).status).toBe(200);
  expect((await call('GET', hooksOf(), { token: READ_KEY })).status).toBe(403);
});

test('a key is refused when it is cut short, lengthened or changed', async () => {
  const { call } = await hostedFarm({ webhooks: undefined });
  const statusFor = async (token) => (await call('GET', '/metrics', { token })).status;
  for (const token of [API_KEY.slice(0, -1), `${API_KEY}s`, `${API_KEY.slice(0, -1)}é`, API_KEY.toUpperCase()]) {
    expect([await statusFor(API_KEY), await statusFor(token)]).toEqual([200, 401]);
  }
});

test('the hook grants only what it plainly says, and never what needs the key', async () => {
  const authorize = (request) => JSON.parse(request.headers.get('x-grant'));
  const { call } = await hostedFarm({ http: { authorize } });
  const statusFor = async (grant, method = 'GET', path = hooksOf()) =>
    (await call(method, path, { token: null, headers: { 'x-grant': JSON.stringify(grant) } })).status;
  for (const [grant, status] of [
    [{ organization: ORGANIZATION.toUpperCase() }, 200],
    [{ platform: true }, 200],
    [null, 401],
    [false, 401],
    [{ organization: OTHER_ORGANIZATION }, 403],
    [{ organization: OTHER_ORGANIZATION, platform: true }, 403],
    [{ organization: null }, 403],
    [{ platform: 'false' }, 403],
    [true, 500],
  ]) {
    expect([grant, await statusFor(grant)]).toEqual([grant, status]);
  }
  expect(await statusFor({ platform: true }, 'POST', '/v1/events')).toBe(403);
  expect(await statusFor({ platform: true }, 'POST', TOKENS)).toBe(403);
});

test("the hook sees Express's session, which another site's form cannot use", async () => {
  const { farm } = await hostedFarm({ http: { authorize: async (_request, { incoming }) => incoming.user } });
  const signIn = (request, _response, next) => {
    request.user = { organization: ORGANIZATION };
    next();
  };
  const { url } = await serve(express().use(express.json(), signIn, farm.handler));
  const body = JSON.stringify({ mode: 'pull', types: ['*'] });
  const create = async (headers) => (await fetch(url + hooksOf(), { method: 'POST', body, headers })).status;
  expect(await create({ origin: 'https://elsewhere.example', 'sec-fetch-site': 'cross-site' })).toBe(403);
  expect(await create({ origin: url, 'sec-fetch-site': 'same-origin' })).toBe(201);
  expect(await create({ origin: url, 'content-type': 'application/json' })).toBe(201);
});

test('tokens and portal links can be revoked, singly and for an organization', async () => {
  const { farm, call } = await hostedFarm();
  const [organization, under] = ['auth0|123', '/v1/organizations/auth0%7C123'];
  const tokens = await Promise.all([1, 2, 3].map(() => farm.createToken(organization)));
  const { url } = await farm.createPortalLink(organization);
  const theirs = await farm.createToken(42);
  const all = [...tokens.map(({ token }) => token), new URL(url).searchParams.get('token')];
  const statuses = () =>
    Promise.all(all.map(async (token) => (await call('GET', `${under}/webhooks`, { token })).status));

  expect([await farm.revokeToken(tokens[0].token), await farm.revokeToken(url)]).toEqual([
    { revoked: 1 },
    { revoked: 1 },
  ]);
  expect((await call('DELETE', `${under}/tokens/${theirs.id}`)).body).toEqual({ revoked: 0 });
  expect((await call('DELETE', `${under}/tokens/${tokens[1].id}`)).body).toEqual({ revoked: 1 });
  expect(await statuses()).toEqual([401, 401, 200, 401]);
  expect((await call('DELETE', `${under}/tokens`)).body).toEqual({ revoked: 1 });
  expect(await statuses()).toEqual([401, 401, 401, 401]);
  expect((await call('GET', '/v1/organizations/42/webhooks', { token: theirs.token })).status).toBe(200);
});

test('the issuer alone leads to the public keys, and a refusal names its field', async () => {
  const { farm, call } = await hostedFarm();
  const { issuer } = await farm.webhooks.for('acme').create({ mode: 'pull', types: ['*'] });
  const { body } = await call('GET', '/.well-known/openid-configuration', { token: null });
  expect(body).toMatchObject({ issuer, jwks_uri: `${issuer}/.well-known/jwks.json` });
  const refused = await call('POST', '/v1/organizations/acme/webhooks', { body: { url: 'ftp://x', types: ['*'] } });
  expect(refused.body).toMatchObject({ status: 400, field: 'url' });
});
