import fc from 'fast-check';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { Webhook } from 'standardwebhooks';
import { expect, test } from 'vitest';
import { joinPacked, pack, unpackAll } from '../../src/delivery/queue/packing.js';
import { verifyDelivery } from '../../src/entries/receiver.js';
import { readEnvelope } from '../../src/event/envelope.js';
import { createIdentity } from '../../src/event/identity.js';
import { memberText, splitJson } from '../../src/event/json-text.js';
import { rawJson } from '../../src/index.js';
import { encodeEvent } from '../../src/outbox/encode.js';
import { readPush } from '../../src/receiver/push.js';
import { fromWire } from '../../src/transport/pubsub/wire.js';
import { noteAdded, ORGANIZATION } from '../support/instance.js';
import { fuzz, fuzzParser } from './fuzz.js';
import { asHeader, mutated, mutatedJson, mutatedText, oddJson, oddValue } from './mutate.js';
import { ATTRIBUTES, DATA, ENVELOPE, pushOf, SECRET } from './samples.js';

const TEXT = JSON.stringify(ENVELOPE);

function expectEnvelope({ specversion, id, source, type, time, data }) {
  expect(specversion).toBe('1.0');
  for (const text of [id, source, type, time]) expect(text).toMatch(/./s);
  expect(Object.getPrototypeOf(data)).toBe(Object.prototype);
}

test('an envelope that is read has the fields that handlers rely on', () =>
  fuzzParser(1000, mutatedJson(ENVELOPE), readEnvelope, expectEnvelope));

test('what emit accepts comes back from storage unchanged', async () => {
  const identity = createIdentity({ domain: 'moonitoring.com', system: 'farm' });
  const inputs = fc.oneof(
    mutated({ id: 'e1', subject: 'cow/7', organization: ORGANIZATION, writeSeq: 7, data: DATA }, oddValue),
    mutatedJson(DATA).map((text) => ({ data: rawJson(text) })),
  );
  await fuzzParser(
    1000,
    inputs,
    (input) => encodeEvent(identity, 4096, noteAdded, input),
    ({ id, packed, value }, input) => {
      const stored = Buffer.from(joinPacked([packed, packed]))
        .toString()
        .replaceAll('\x1d', ENVELOPE.time);
      const messages = unpackAll(stored);
      expect(messages.map((message) => message.id)).toEqual([id, id]);
      const event = readEnvelope(messages[1].body);
      expect([event.id, event.subject, JSON.stringify(event.data)]).toEqual([
        id,
        input.subject ?? undefined,
        JSON.stringify(value),
      ]);
    },
  );
});

test('whatever is pushed can be stored as one message, and read back', async () => {
  const dead = {
    CloudPubSubDeadLetterSourceSubscription: 'a.consumer.b',
    CloudPubSubDeadLetterSourceDeliveryCount: '5',
  };
  const pushes = fc.oneof(
    mutated(pushOf(TEXT, { ...ATTRIBUTES, ...dead })),
    mutatedJson(ENVELOPE).map((text) => pushOf(text)),
  );
  await fuzzParser(
    1000,
    pushes,
    (body) => readPush(new Request('http://localhost', { method: 'POST', body: JSON.stringify(body) })),
    (push) => {
      const message = fromWire(push, { namespace: 'moonitoring', prefix: '' });
      expect(pack(message)).not.toContain('\0');
      expect(unpackAll(pack(message))).toEqual([message]);
    },
  );
});

test('cutting JSON text agrees with parsing it', () =>
  fuzz(300, fc.tuple(fc.array(oddJson), fc.constantFrom('', '\t', '\r\n ')), ([items, indent]) => {
    const text = JSON.stringify(items, null, indent);
    expect(splitJson(text).map((item) => JSON.stringify(JSON.parse(item)))).toEqual(
      items.map((item) => JSON.stringify(item)),
    );
    expect(memberText(`{"data":0,"a":${text},"d\\u0061ta" : ${text} ,"z":"data"}`, 'data')).toBe(text);
  }));

function verify(headers, body, expected) {
  const sendable = Object.entries(headers).map(([name, value]) => [name, asHeader(value)]);
  return verifyDelivery(new Request('http://127.0.0.1/', { method: 'POST', headers: sendable, body }), expected);
}

test('a token opens a push only as it was signed, and with the expected claims', async () => {
  const { publicKey, privateKey } = await generateKeyPair('RS256');
  const keys = { keys: [{ ...(await exportJWK(publicKey)), kid: 'k1' }] };
  const sender = { issuer: 'https://hooks.example.com', audience: 'urn:a', email: 'hooks@example.com', keys };
  const claims = { iss: sender.issuer, aud: 'urn:a', email: sender.email, email_verified: true, exp: 2 ** 32 };
  const sign = (payload) =>
    new SignJWT({ ...payload }).setProtectedHeader({ alg: 'RS256', kid: 'k1' }).sign(privateKey);
  const token = await sign(claims);
  const push = (bearer, body = JSON.stringify(pushOf())) => verify({ authorization: `Bearer ${bearer}` }, body, sender);

  const headed = mutatedJson({ alg: 'RS256', kid: 'k1' }).map((text) =>
    token.replace(/^[^.]*/, Buffer.from(text).toString('base64url')),
  );
  const signedPart = (text) => text.trim().split('.').slice(0, 2);
  await fuzz(300, fc.oneof(mutatedText(token), headed), async (forged) => {
    const status = await push(forged).then(
      () => 200,
      (error) => error.status,
    );
    expect(status).toBeOneOf(String(signedPart(asHeader(forged))) === String(signedPart(token)) ? [200, 401] : [401]);
  });
  await fuzzParser(
    100,
    mutated(claims),
    async (payload) => push(await sign(payload)),
    (_delivery, payload) => {
      expect(payload).toMatchObject({ iss: claims.iss, email_verified: true, exp: expect.any(Number) });
      expect([[payload.aud].flat(), payload.email.toLowerCase()]).toEqual([
        expect.arrayContaining(['urn:a']),
        sender.email,
      ]);
    },
  );
  const bodies = fc.oneof(
    mutatedJson(pushOf()),
    mutatedJson(ENVELOPE).map((text) => JSON.stringify(pushOf(text))),
  );
  await fuzzParser(
    200,
    bodies,
    (body) => push(token, body),
    ({ event, attempt = 1 }) => {
      expectEnvelope(event);
      expect(Number.isSafeInteger(attempt) && attempt >= 1).toBe(true);
    },
  );
  // With no token, no keys are looked up.
  await fuzz(300, mutated({ ...sender, keys: 'https://hooks.example.com/keys' }, oddValue), (expected) =>
    expect(verify({}, '', expected)).rejects.toMatchObject({
      name: expect.stringMatching(/^(Postrider|Delivery)Error$/),
    }),
  );
});

test('a signature covers exactly its id, time and body', () => {
  const at = new Date();
  const signed = ['e1', String(Math.floor(at.getTime() / 1000)), new Webhook(SECRET).sign('e1', at, TEXT), TEXT];
  const requests = fc.nat(3).chain((index) => mutatedText(signed[index]).map((text) => signed.with(index, text)));
  const send = ([id, timestamp, signature, body]) =>
    verify({ 'webhook-id': id, 'webhook-timestamp': timestamp, 'webhook-signature': signature }, body, {
      secret: SECRET,
    });
  return fuzzParser(400, requests, send, ({ text }, [id, timestamp]) => {
    expect([text, asHeader(id).trim(), asHeader(timestamp).trim()]).toEqual([TEXT, 'e1', signed[1]]);
  });
});
