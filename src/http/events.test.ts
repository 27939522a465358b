import { CloudEvent, emitterFor, HTTP, httpTransport, Mode } from 'cloudevents';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { API_KEY, hostedFarm } from '../../test/support/http.js';
import { collect, cowWeighed, issueOpened, noteAdded, ORGANIZATION } from '../../test/support/instance.js';
import { serve } from '../../test/support/servers.js';
import { memberText, splitJson } from '../event/json-text.js';

const SOURCE = '//moonitoring.com/farm';
const note = (id, changes = {}) => ({
  specversion: '1.0',
  id,
  source: SOURCE,
  type: 'note.added.v1',
  data: {},
  ...changes,
});
const BINARY = {
  'content-type': 'application/json',
  'ce-specversion': '1.0',
  'ce-source': SOURCE,
  'ce-type': 'note.added.v1',
};

async function setUp() {
  const context = await hostedFarm({ webhooks: undefined });
  const received = collect(context.farm, [noteAdded, issueOpened, cowWeighed]);
  await context.farm.migrate();
  const post = (body, headers) => context.call('POST', '/v1/events', { body, headers });
  return { ...context, post, delivered: () => context.farm.runDue().then(() => received) };
}

test('takes events as the cloudevents SDK sends them, in each mode', async () => {
  const { farm, post, delivered } = await setUp();
  const fields = {
    source: SOURCE,
    type: 'data_issue.opened.v1',
    subject: 'Kühe 100%',
    moonitoringorganization: ORGANIZATION,
    moonitoringwriteseq: 7,
    traceparent: '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01',
    dataschema: 'https://moonitoring.com/schemas/issue',
    partitionkey: 'a "key"',
    data: { issueId: '🐄' },
  };
  const send = async (id, mode) => {
    const { headers, body } = HTTP[mode](new CloudEvent({ ...fields, id }));
    return post(body, headers);
  };
  expect(await send('binary', 'binary')).toMatchObject({ status: 202, body: { ids: ['binary'] } });
  await send('structured', 'structured');
  const batch = JSON.stringify(['one', 'two'].map((id) => new CloudEvent({ ...fields, id })));
  expect((await post(batch, { 'content-type': 'application/cloudevents-batch+json' })).body).toEqual({
    ids: ['one', 'two'],
  });
  const emit = emitterFor(httpTransport(`${(await serve(farm.handler)).url}/v1/events`), { mode: Mode.STRUCTURED });
  await emit(new CloudEvent({ ...fields, id: 'socket' }), { headers: { authorization: `Bearer ${API_KEY}` } });
  expect(await delivered()).toMatchObject(
    ['binary', 'structured', 'one', 'two', 'socket'].map((id) => ({ ...fields, id })),
  );
});

test('keeps data byte for byte in each mode, also after a byte-order mark', async () => {
  const { database, post, delivered } = await setUp();
  const data = '{"z":1,"10":2,\r\n "a":1.0,"id":9007199254740993,"data":"a\\u0000b\\"],\\\\"}';
  const event = (id) => JSON.stringify(note(id, { time: null })).replace('{}', () => ` ${data}\n`);
  await post(`\ufeff${event('a')}\r\n`);
  await post(`[${event('b')} , ${event('c')}]`);
  await post(`\ufeff${data}\n`, { ...BINARY, 'ce-id': 'd%20%E2%82%AC' });
  const stored = await database.query('select body from postrider.messages');
  expect(stored.map(({ body }) => body.endsWith(`"data":${data}}`))).toEqual([true, true, true, true]);
  expect((await delivered()).map(({ id }) => id)).toEqual(['a', 'b', 'c', 'd €']);
});

test('refuses a bad event with its cause and place, and stores nothing of its batch', async () => {
  const { database, post } = await setUp();
  const nested = JSON.parse(`${'{"a":'.repeat(70)}1${'}'.repeat(70)}`);
  const opened = { type: 'data_issue.opened.v1', moonitoringorganization: ORGANIZATION };
  for (const [changes, status, cause] of [
    [{ source: '//moonitoring.com/billing' }, 400, `source must be "${SOURCE}"`],
    [{ moonitoringsubscription: ORGANIZATION }, 400, 'moonitoringsubscription must not be set'],
    [{ moonitoringorganisation: ORGANIZATION }, 400, 'The attribute "moonitoringorganisation" is unknown'],
    [{ organization: ORGANIZATION }, 400, 'The attribute "organization" is unknown'],
    [{ 'a":1,"b': 1 }, 400, 'The attribute "a\\":1,\\"b" must have a name of lower-case'],
    [{ region: {} }, 400, 'The attribute "region" must be text'],
    [{ type: 'cow.flew.v1' }, 400, 'type must be one of data_issue.opened.v1'],
    [{ specversion: '0.3' }, 400, 'specversion must be "1.0"'],
    [{ id: null }, 400, 'id is required'],
    [{ id: 'a\0' }, 400, 'id must hold no control'],
    [{ data: undefined }, 400, 'data is required'],
    [{ data: [] }, 400, 'data must be a JSON object'],
    [{ data: nested }, 400, 'data.a is circular or nested more than 64'],
    [{ data: { text: 'x'.repeat(300_000) } }, 413, 'The size of note.added.v1'],
    [{ ...opened, data: { issueId: 1 } }, 400, 'data_issue.opened.v1 does not match its schema'],
  ]) {
    const refusal = await post([
      note('a', { type: 'cow.weighed.v1', data: { cow: 'c' } }),
      note('b'),
      note('c', changes),
    ]);
    expect(refusal.body).toMatchObject({ status, detail: expect.stringContaining(`At index 2: ${cause}`) });
    expect(refusal.headers.get('content-type')).toBe('application/problem+json');
  }
  const binary = (headers) => post('{}', { ...BINARY, 'ce-id': 'a', ...headers });
  expect((await binary({ 'ce-moonitoringsubscription': ORGANIZATION })).status).toBe(400);
  expect((await binary({ 'ce-subject': '%ff' })).status).toBe(400);
  expect((await binary({ 'content-type': 'text/xml' })).status).toBe(415);
  expect((await post(new Uint8Array([0x7b, 0xff]))).body.detail).toMatch('UTF-8');
  expect((await post([null])).status).toBe(400);
  expect((await post(`${'['.repeat(200_000)}${']'.repeat(200_000)}`)).status).toBe(400);
  expect(await database.count('postrider.messages')).toBe(0);
});

test('takes a batch of 1,000, and refuses a larger one and an endless body', async () => {
  const { post } = await setUp();
  const batch = Array.from({ length: 1001 }, (_, index) => note(`e${index}`));
  expect((await post(batch)).body).toMatchObject({ status: 413, detail: expect.stringContaining('limit is 1000') });
  expect((await post(batch.slice(1))).body.ids).toHaveLength(1000);
  expect((await post([])).body).toEqual({ ids: [] });
  const endless = new ReadableStream({ pull: (stream) => stream.enqueue(new Uint8Array(1 << 20)) });
  expect((await post(endless)).body).toMatchObject({ status: 413, code: 'too_large' });
});

test('accepts every concurrent repeat of an id, and publishes one', async () => {
  const { database, post, delivered } = await setUp();
  const batch = [note('a'), note('b')];
  const answers = await Promise.all(Array.from({ length: 8 }, (_, n) => post(n % 2 ? batch : batch.toReversed())));
  expect(answers.map(({ status }) => status)).toEqual(Array(8).fill(202));
  expect((await delivered()).map(({ id }) => id).sort()).toEqual(['a', 'b']);
  expect(await database.query('select sum(cardinality(message_ids))::int as n from postrider.log')).toEqual([{ n: 2 }]);
});

test('requests that share a commit get their own answers, and one that the database refuses fails alone', async () => {
  const { database, post, delivered } = await setUp();
  await database.query(`alter table postrider.messages add check (event_id <> 'cursed')`);
  const statuses = async (bodies) => (await Promise.all(bodies.map((body) => post(body)))).map(({ status }) => status);
  expect(await statuses([note('a'), note('b', { data: 1 }), [note('c'), note('d')], note('e')])).toEqual([
    202, 400, 202, 202,
  ]);
  expect(await database.count('(select distinct xmin::text from postrider.messages) commits')).toBeLessThan(3);
  const [first, cursed, last] = await statuses([note('f'), [note('g'), note('cursed')], note('h')]);
  expect([first, cursed >= 500, last]).toEqual([202, true, 202]);
  expect((await delivered()).map(({ id }) => id).sort()).toEqual(['a', 'c', 'd', 'e', 'f', 'h']);
});

test('does not say that an event is stored when its commit fails', async () => {
  const { database, post, logger } = await setUp();
  await database.query(
    `create function fail() returns trigger language plpgsql as $$ begin raise 'disk on fire'; end $$`,
  );
  await database.query(`create constraint trigger fail after insert on postrider.outbox initially deferred
    for each row execute function fail()`);
  const { status, text } = await post(note('a'));
  expect(status).toBe(500);
  expect(text).not.toContain('disk on fire');
  expect(logger.lines).toContainEqual(expect.objectContaining({ level: 'error', error: 'disk on fire' }));
});

test('finds the text of any JSON value', () => {
  const property = fc.property(fc.array(fc.jsonValue()), fc.constantFrom(0, 2), (values, indent) => {
    const parse = (text) => JSON.stringify(JSON.parse(text));
    expect(splitJson(JSON.stringify(values, null, indent)).map(parse)).toEqual(
      values.map((value) => JSON.stringify(value)),
    );
    const text = JSON.stringify(values, null, indent);
    expect(memberText(`{"data":1,"d\\u0061ta": ${text},"x":"data"}`, 'data')).toBe(text);
  });
  const escapes = ['\\', '\\"', '"\\\\', '",]'];
  fc.assert(property, { seed: 1, examples: [[escapes, 0]] });
});
