import { decodeJwt, generateKeyPair } from 'jose';
import { expect, onTestFinished, test, vi } from 'vitest';
import { requestWriterFor } from './request-writer.js';
import { Tokens } from './tokens.js';

test('a writer that is never idle renews its token before that expires', async () => {
  const { privateKey } = await generateKeyPair('RS256');
  const tokens = new Tokens({ get: async () => ({ id: 'key', privateKey }) }, 'https://moo.com', 'hooks@moo.com');
  const target = { id: 's', url: 'https://customer.test/', format: 'pubsub', audience: 'customer', generation: 1 };
  const writer = await requestWriterFor({ identity: { namespace: 'moo' } }, tokens, target);
  vi.useFakeTimers({ toFake: ['Date'], now: 0 });
  onTestFinished(() => vi.useRealTimers());
  const expiryAt = async (minutes) => {
    vi.setSystemTime(minutes * 60_000);
    const { headers } = await writer.request({ message: { id: 'a', body: '{}' }, publishedAt: 0 });
    return decodeJwt(headers[headers.indexOf('authorization') + 1].slice('Bearer '.length)).exp / 60;
  };
  expect([await expiryAt(0), await expiryAt(49), await expiryAt(51)]).toEqual([60, 60, 111]);
});
