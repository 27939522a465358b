// Runs in a process with a small heap. It names each case before it begins, so that a crash or a hang shows its cause.
import { writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { retryAfterDelay } from '../../src/egress/retry-after.js';
import { parseSecret } from '../../src/egress/standard-signature.js';
import { parseHttpUrl } from '../../src/egress/url.js';
import { loadContract } from '../../src/entries/contract.js';
import { checkEventType, checkOrganization, checkText } from '../../src/event/fields.js';
import { createIdentity } from '../../src/event/identity.js';
import { readPostedEvents } from '../../src/http/cloudevents.js';
import { resolveHttp } from '../../src/http/options.js';
import { createPostrider, defineEvent, PostriderError } from '../../src/index.js';
import { readPush } from '../../src/receiver/push.js';
import { bearerOf } from '../../src/receiver/request.js';
import { toMilliseconds } from '../../src/support/duration.js';
import { describeError } from '../../src/support/errors.js';
import { toDate } from '../../src/support/moment.js';
import { checkTypes } from '../../src/webhooks/catalog.js';

const MIB = 2 ** 20;
const [database, folder] = process.argv.slice(2);
const fill = (unit, bytes) => unit.repeat(bytes / unit.length);
const verdictOf = (error) => error.status ?? (error instanceof PostriderError ? error.code : Promise.reject(error));

async function report(name, run) {
  writeSync(1, `${name}: `);
  writeSync(1, `${await Promise.resolve().then(run).catch(verdictOf)}\n`);
}

const registry = { emitter: { catalog: async () => [], events: new Map() }, settings: { catalog: [] } };
const READERS = {
  duration: (text) => toMilliseconds('d', text),
  time: (text) => toDate('t', `2027-01-01T00:00:00.${text}`),
  type: (text) => checkEventType('t', text),
  pattern: (text) => checkTypes(registry, [text]),
  organization: checkOrganization,
  id: (text) => checkText('id', text),
  domain: (domain) => createIdentity({ domain, system: 'farm' }),
  url: (text) => parseHttpUrl('u', `https://${text}`),
  secret: (text) => parseSecret('s', text),
  basePath: (basePath) => resolveHttp({ basePath }),
  bearer: (text) => bearerOf({ headers: { authorization: `Bearer ${text}` } }),
  retryAfter: (text) => retryAfterDelay(text, 1),
  error: (text) => describeError(new Error(text)),
  header: (text) => readPostedEvents({ headers: new Headers({ 'ce-id': text }) }, '{}', MIB),
};
// A pattern that backtracks would take minutes on a run this long that fails at its end.
for (const [name, read] of Object.entries(READERS)) {
  await report(`long ${name}`, async () => {
    for (const unit of ['a', '1', ' ', '/', 'a.', '1s ', '%41', '://']) {
      await Promise.resolve(`${unit.trim() || 'a'}${fill(unit, MIB / 2)}*!`)
        .then(read)
        .catch(verdictOf);
    }
    return 'done';
  });
}

const apiKey = 'the-platform-key-for-tests';
const events = [defineEvent({ type: 'note.added.v1' })];
const webhooks = { publicUrl: 'https://hooks.invalid', encryptionKey: 'k'.repeat(32) };
const farm = createPostrider({ domain: 'example.com', system: 'farm', database, events, webhooks, http: { apiKey } });
const requestTo = (path, body) =>
  new Request(`http://127.0.0.1${path}`, {
    method: 'POST',
    headers: { authorization: `Bearer ${apiKey}` },
    body,
    duplex: 'half',
  });
const post = async (path, body) => (await farm.fetch(requestTo(path, body))).status;
const endless = () => new ReadableStream({ pull: (stream) => stream.enqueue(new Uint8Array(MIB / 16)) });
const nested = (bytes) => `${fill('[', bytes / 2)}${fill(']', bytes / 2)}`;
const eventWith = (data) =>
  `{"specversion":"1.0","id":"e","source":"//example.com/farm","type":"note.added.v1","data":{"a":${data}}}`;

await report('endless event', () => post('/v1/events', endless()));
await report('endless subscription', () => post('/v1/organizations/a/webhooks', endless()));
await report('endless push', () => readPush(requestTo('/', endless())));
await report('deep subscription', () => post('/v1/organizations/a/webhooks', `{"types":${nested(MIB / 4)}}`));
await report('deep event', () => post('/v1/events', eventWith(nested(MIB / 8))));
await report('large and deep event', () => post('/v1/events', eventWith(nested(9 * MIB))));
await report('large and wide event', () => post('/v1/events', eventWith(`[${fill('{},', 9 * MIB)}0]`)));
await report('long batch', () => post('/v1/events', `[${fill('{},', 9 * MIB)}{}]`));
await farm.stop();

const aliases = Array.from({ length: 30 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`).join('\n');
const CONTRACTS = {
  large: () => fill('# a comment\n', 9 * MIB),
  'deep flow': () => `a: ${nested(7 * MIB)}`,
  'deep block': () => `a:\n  ${fill('- ', 7 * MIB)}1`,
  'self-multiplying': () => `a0: &a0 [1]\n${aliases}`,
};
for (const [name, make] of Object.entries(CONTRACTS)) {
  writeFileSync(join(folder, 'contract.yaml'), `asyncapi: 3.0.0\n${make()}`);
  await report(`${name} contract`, () => loadContract(join(folder, 'contract.yaml')));
}
