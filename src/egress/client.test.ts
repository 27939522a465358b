import { Readable } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';
import { httpsEndpoint } from '../../test/support/certificates.js';
import { gate } from '../../test/support/instance.js';
import { freePort } from '../../test/support/ports.js';
import { endpoint } from '../../test/support/servers.js';
import { describeWithTinyproxy, tinyproxy } from '../../test/support/tinyproxy.js';
import { publicAddresses } from './address-policy.js';
import { EgressClient } from './client.js';

function post(origin, options = {}) {
  const client = new EgressClient({ policy: publicAddresses('allow', ['127.0.0.1']), timeout: 20_000, ...options });
  onTestFinished(() => client.close());
  return client.post({ origin, path: '/', headers: [], body: '{}' });
}

test('an address is checked where it is dialled, by name or as a literal', async () => {
  const { port, sockets } = await endpoint();
  const options = { policy: publicAddresses('allow', []), resolve: async () => ['127.0.0.1'] };
  expect(await post(`https://customer.test:${port}`, options)).toMatchObject({ status: 0, failure: 'blocked' });
  expect(await post(`https://127.0.0.1:${port}`, options)).toMatchObject({ status: 0, failure: 'blocked' });
  expect(sockets).toHaveLength(0);
  expect((await post(`http://customer.test:${port}`, { resolve: async () => ['127.0.0.2', '127.0.0.1'] })).status).toBe(
    204,
  );
});

test('requests that follow one another share a connection', async () => {
  const { url, sockets } = await endpoint();
  const client = new EgressClient({ policy: publicAddresses('allow', ['127.0.0.1']), timeout: 20_000 });
  onTestFinished(() => client.close());
  for (let n = 0; n < 5; n++) await client.post({ origin: url, path: '/', headers: [], body: '{}' });
  expect(sockets).toHaveLength(1);
});

test('a redirect is not followed', async () => {
  const elsewhere = await endpoint();
  const { url } = await endpoint((_, response) => void response.writeHead(307, { location: elsewhere.url }).end());
  expect((await post(url)).status).toBe(307);
  expect(elsewhere.requests).toHaveLength(0);
});

test('a 200 with an endless body is one success with a short excerpt', async () => {
  let sent = 0;
  function* endless() {
    for (; ; sent += 2 ** 16) yield 'x'.repeat(2 ** 16);
  }
  const { url } = await endpoint((_, response) => void Readable.from(endless()).pipe(response));
  expect(await post(url)).toMatchObject({ status: 200, excerpt: 'x'.repeat(512), failure: undefined });
  expect(sent).toBeLessThan(50e6);
});

test('one deadline covers the lookup, the answer and the body', async () => {
  const silent = await endpoint(() => undefined);
  const unfinished = await endpoint((_, response) => void response.writeHead(500).write('par'));
  const never = () => new Promise(() => {});
  expect((await post('https://customer.test', { timeout: 50, resolve: never })).failure).toBe('timeout');
  expect((await post(silent.url, { timeout: 50 })).failure).toBe('timeout');
  expect(await post(unfinished.url, { timeout: 1500 })).toMatchObject({ status: 500, excerpt: 'par' });
});

test('failures name their cause', async () => {
  const { port } = await endpoint();
  const resetting = await endpoint((_, response) => void response.destroy());
  const resolve = () => Promise.reject(Object.assign(new Error(), { code: 'ENOTFOUND' }));
  expect((await post('https://customer.test', { resolve })).failure).toBe('dns');
  expect((await post(`http://127.0.0.1:${await freePort()}`)).failure).toBe('refused');
  expect((await post(`https://127.0.0.1:${port}`)).failure).toBe('tls');
  expect((await post(resetting.url)).failure).toBe('reset');
});

test('connections to one host share the lookup that is under way, and a later one looks again', async () => {
  const [{ port }, answer, asked] = [await endpoint(), gate(), []];
  const resolve = async (hostname) => {
    asked.push(hostname);
    if (hostname === 'slow.test') await answer.opened;
    return ['127.0.0.1'];
  };
  const client = new EgressClient({ policy: publicAddresses('allow', ['127.0.0.1']), timeout: 20_000, resolve });
  onTestFinished(() => client.close());
  const send = async (host, to = port) =>
    (await client.post({ origin: `http://${host}:${to}`, path: '/', headers: [], body: '{}' })).status;
  const waiting = Array.from({ length: 20 }, () => send('slow.test'));
  expect(await send('quick.test')).toBe(204);
  expect(asked).toEqual(['slow.test', 'quick.test']);
  answer.open();
  expect(await Promise.all(waiting)).toEqual(Array(20).fill(204));
  await send('slow.test', (await endpoint()).port);
  expect(asked).toEqual(['slow.test', 'quick.test', 'slow.test']);
});

test('an excerpt breaks no character, between chunks or at its end', async () => {
  const body = Buffer.from('€'.repeat(200));
  const { url } = await endpoint((_, response) => {
    response.write(body.subarray(0, 4));
    response.end(body.subarray(4));
  });
  expect((await post(url)).excerpt).toBe('€'.repeat(170));
});

describeWithTinyproxy('through a proxy', () => {
  test('the proxy is asked for the address that was checked, and for none that is refused', async () => {
    const [{ url, asked }, { port, requests }] = [await tinyproxy(), await endpoint()];
    const options = { proxy: new URL(url), resolve: async () => ['127.0.0.2', '127.0.0.1'] };
    expect((await post(`http://customer.test:${port}`, options)).status).toBe(204);
    expect(requests[0].headers.host).toBe(`customer.test:${port}`);
    const guarded = { ...options, policy: publicAddresses('allow', []) };
    expect((await post(`https://customer.test:${port}`, guarded)).failure).toBe('blocked');
    expect((await post(`https://127.0.0.1:${port}`, guarded)).failure).toBe('blocked');
    expect(asked()).toEqual([`127.0.0.1:${port}`]);
  });

  test('TLS runs to the endpoint itself, whose certificate is checked', async () => {
    const [{ url, asked }, { port }] = [await tinyproxy(), await httpsEndpoint('DNS:localhost')];
    const reply = await post(`https://localhost:${port}`, { proxy: new URL(url), proxyResolvesHttps: true });
    expect(reply).toMatchObject({ failure: 'tls', excerpt: expect.stringMatching(/self.signed/) });
    expect(asked()).toEqual([`localhost:${port}`]);
  });

  test('its credentials reach only the proxy, and its own faults are told from the endpoint’s', async () => {
    const [{ port }, { url, requests }] = [await tinyproxy({ settings: ['BasicAuth me s3cret'] }), await endpoint()];
    const proxy = new URL(`http://me:s3cret@127.0.0.1:${port}`);
    expect((await post(url, { proxy })).status).toBe(204);
    expect(JSON.stringify(requests[0].headers)).not.toMatch(/authorization/);
    expect((await post(url, { proxy: new URL(proxy.origin) })).failure).toBe('proxy');
    expect((await post(url, { proxy: new URL(`http://me:wrong@127.0.0.1:${port}`) })).failure).toBe('proxy');
    expect((await post(`http://127.0.0.1:${await freePort()}`, { proxy })).failure).toBe('refused');
  });
});
