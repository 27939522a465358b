import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, onTestFinished, test } from 'vitest';
import { testDatabase } from '../../test/support/database.js';
import { commit, gate, instance, WEBHOOKS } from '../../test/support/instance.js';
import { endpoint } from '../../test/support/servers.js';
import { defineEvent, postgresTransport } from '../index.js';
import { createTestPostrider } from '../testing/instance.js';

const placed = defineEvent({ type: 'order.placed.v1', webhook: true, orderingKey: ({ data }) => data.key });
const noted = defineEvent({ type: 'order.noted.v1' });
const ERASED = /ada@example|customer-ada|key-of-ada/;
const ADA = { organization: 'acme', subject: 'customer-ada' };
const ada = (data = {}) => ({ ...ADA, data: { mail: 'ada@example.com', key: 'key-of-ada', ...data } });
const bob = (data = {}) => ({
  organization: 'acme',
  subject: 'customer-bob',
  data: { mail: 'bob@example.com', key: 'key-of-bob', ...data },
});

const shopOn = (database, options = {}) => instance(database, { system: 'shop', events: [placed, noted], ...options });

function consumer(postrider, name, handler = (_event) => {}, options = {}) {
  const seen = [];
  postrider.consume({ name, from: 'shop', events: [placed, noted], ...options }, async (event) => {
    await handler(event);
    seen.push(event.data.mail);
  });
  return seen;
}

const refuse = ({ data }) => Promise.reject(new Error(`cannot reach ${data.mail}`));

async function dump({ url, query }) {
  const [{ setting }] = await query(`select setting from pg_config where name = 'BINDIR'`);
  const program = join(setting, 'pg_dump');
  return execFileSync(existsSync(program) ? program : 'pg_dump', ['--data-only', url], { encoding: 'utf8' });
}

const tally = (entries) =>
  entries.map(({ handled, waiting, deadLetters, discarded, unaccounted }) =>
    [handled, waiting, deadLetters, discarded, unaccounted].join(' '),
  );

test.skipIf(!inject('postgresUrl')).each(['own', 'broker'])(
  'a dump has nothing of an erased subject, and all of another: %s database',
  async (kind) => {
    const database = await testDatabase();
    const broker = kind === 'broker' ? await testDatabase() : undefined;
    const transport = broker ? postgresTransport({ database: broker.url }) : postgresTransport();
    const shop = shopOn(database, { webhooks: WEBHOOKS, transport });
    consumer(shop, 'dying', refuse, { maxAttempts: 1 });
    consumer(shop, 'retrying', refuse);
    const handled = consumer(shop, 'working');
    await shop.migrate();
    const hooks = shop.webhooks.for('acme');
    for (const status of [200, 500]) {
      const { url } = await endpoint(({ body }, response) => {
        response.writeHead(status).end(JSON.parse(body).data.mail);
      });
      await hooks.create({ url, types: ['*'], format: 'standard', ordered: true });
    }
    await hooks.create({ mode: 'pull', types: ['*'] });
    await commit(shop, placed, [ada(), ada(), bob()]);
    for (let run = 0; run < 2; run++) await shop.runDue();
    await commit(shop, placed, { ...ada(), delay: '3d', scheduleKey: 'remind:customer-ada' });
    await commit(shop, placed, ada());
    await shop.flush();
    await database.query(`select postrider.emit('order.noted.v1', '{"mail":"ada@example.com"}'::text,
      system => 'shop', organization => 'acme', subject => 'customer-ada')`);
    const databases = broker ? [database, broker] : [database];
    for (const each of databases) expect(await dump(each)).toMatch(ERASED);
    expect(await shop.previewErasure(ADA)).toEqual({ events: 4, scheduled: 1 });

    const result = await shop.erase(ADA);

    expect(result).toMatchObject({ events: 4, scheduled: 1, errors: 2, excerpts: 3 });
    expect(result.unreached).toHaveLength(broker ? 1 : 0);
    for (const each of databases) {
      const text = await dump(each);
      expect(text.split('\n').filter((line) => ERASED.test(line))).toEqual([]);
      expect(text).toContain('bob@example.com');
    }
    expect((await shop.deadLetters.list()).items).toMatchObject([{ error: expect.stringContaining('bob@') }]);
    await shop.runDue();
    expect(handled.toSorted()).toEqual(['ada@example.com', 'ada@example.com', 'bob@example.com']);
    const audit = await shop.audit();
    // An event that is erased before it reaches a broker is never published.
    const discarded = broker ? 3 : 4;
    expect(tally(audit.consumers)).toEqual([
      `0 0 1 ${discarded} 0`,
      `0 1 0 ${discarded} 0`,
      `3 0 0 ${discarded - 2} 0`,
    ]);
    expect(tally(audit.subscriptions).toSorted()).toEqual(['0 1 0 2 0', '0 1 0 2 0', '3 0 0 0 0']);
    expect(await shop.erase(ADA)).toMatchObject({ events: 0, scheduled: 0, discarded: 0, errors: 0, excerpts: 0 });
  },
);

test('it erases no other tenant, system, domain or later event', async () => {
  const database = await testDatabase();
  const [shop, crm] = [shopOn(database), shopOn(database, { system: 'crm' })];
  const stranger = shopOn(database, { domain: 'example.org' });
  const note = (postrider, mark, fields) => commit(postrider, noted, { subject: '42', ...fields, data: { mark } });
  await note(shop, 'a', {});
  await note(crm, 'b', {});
  await note(shop, 'c', { organization: 'acme' });
  await note(crm, 'd', { organization: 'acme' });
  await note(shop, 'e', { organization: 'acme', subject: '420' });
  await note(shop, 'f', { organization: 'globex' });
  await note(stranger, 'g', { organization: 'acme' });
  const leftAfter = async (selector) => {
    await shop.erase(selector);
    const rows = await database.query(
      `select body::json #>> '{data,mark}' as mark from postrider.messages order by id`,
    );
    return rows.map(({ mark }) => mark).join('');
  };
  expect(await leftAfter({ subject: '42' })).toBe('bcdefg');
  expect(await leftAfter({ organization: 'acme', subject: '42', from: 'shop' })).toBe('bdefg');
  expect(await leftAfter({ organization: 'acme', subject: '42' })).toBe('befg');
  expect(await leftAfter({ organization: 'acme' })).toBe('bfg');
  expect(await leftAfter({ subject: '42', from: 'crm' })).toBe('fg');

  const seen = consumer(shop, 'later');
  await commit(shop, noted, { organization: 'acme', subject: '42', data: { mail: 'deleted' } });
  await shop.runDue();
  expect(seen.toSorted()).toEqual(['deleted', undefined]);
});

test.each([
  undefined,
  {},
  { from: 'shop' },
  { organization: undefined },
  { organization: undefined, subject: '42' },
  { organization: 'acme', subject: undefined },
  { organization: 'acme', subject: null },
  { organization: 'acme', subject: '' },
  { organization: 'acme', subjects: ['42'] },
])('the selector %j is refused', async (selector) => {
  await expect(shopOn('postgres://127.0.0.1:1/none').erase(selector)).rejects.toMatchObject({ code: 'invalid' });
});

test('a held key is freed, and neither a replay nor a repeated id brings an erased event back', async () => {
  const database = await testDatabase();
  const shop = shopOn(database);
  const seen = consumer(shop, 'mail', (event) => event.data.bad && refuse(event), { maxAttempts: 1 });
  const first = { ...ada(), id: 'order-1' };
  await commit(shop, placed, [first, ada({ bad: true }), { ...bob({ key: 'key-of-ada' }), organization: 'globex' }]);
  await shop.runDue();
  expect(seen).toEqual(['ada@example.com']);

  expect(await shop.erase({ organization: 'acme' })).toMatchObject({ events: 2, discarded: 1 });
  await shop.runDue();
  expect(seen).toEqual(['ada@example.com', 'bob@example.com']);
  expect(await database.count(`postrider.caller_event_ids where organization = 'acme'`)).toBe(0);

  await commit(shop, placed, first);
  await shop.replay({ consumer: 'mail', since: new Date(0), reprocess: true });
  await shop.runDue();
  expect(seen.slice(2)).toEqual(['bob@example.com']);
  expect((await shop.deadLetters.list()).items).toEqual([]);
  expect(tally((await shop.audit()).consumers)).toEqual(['2 0 0 1 0']);
});

test('an event that is erased before the relay has seen it still counts as the use of its id', async () => {
  const database = await testDatabase();
  const shop = shopOn(database);
  const seen = consumer(shop, 'mail');
  const of = (organization, id) => ({ id, organization, data: { mail: `${organization} ${id}` } });
  await commit(shop, noted, [of('globex', 'shared'), of('acme', 'repeated')]);
  await shop.runDue();
  const erased = [of('acme', 'new'), of('acme', 'shared'), of('acme', 'repeated')];
  await database.db.borrow(async ({ client }) => {
    await client.query('begin');
    for (const input of [...erased, of('globex', 'new')]) await shop.emit(client, noted, input);
    await client.query('commit');
  });

  expect(await database.count('postrider.outbox')).toBe(4);
  await shop.erase({ organization: 'acme' });
  await commit(shop, noted, [...erased, ...erased.map(({ id }) => of(undefined, id))]);
  await shop.runDue();
  expect(seen.slice(2).sort()).toEqual(['globex new', 'undefined new', 'undefined repeated', 'undefined shared']);
  expect(await database.count(`postrider.caller_event_ids where organization = 'acme'`)).toBe(0);
});

test('a copy that a broker brings later is dropped, and is not stored', async () => {
  const [database, broker] = [await testDatabase(), await testDatabase()];
  // Like Pub/Sub, it is out of reach.
  const transport = (context) =>
    Object.assign(postgresTransport({ database: broker.url })(context), {
      stores: async () => [{ label: 'The broker', keepsFor: 60_000 }],
    });
  const shop = shopOn(database, { transport, webhooks: WEBHOOKS });
  const seen = consumer(shop, 'mail');
  await shop.migrate();
  const customer = await endpoint();
  await shop.webhooks.for('acme').create({ url: customer.url, types: ['*'] });
  await commit(shop, placed, [ada(), ada(), bob()]);
  await shop.flush();

  const { unreached } = await shop.erase(ADA);
  await commit(shop, placed, ada({ mail: 'deleted' }));
  await shop.runDue();

  expect(unreached[0]).toEqual({ what: expect.stringContaining('The broker'), until: expect.any(Date) });
  expect(await broker.count(`postrider.messages where body like '%ada@%'`)).toBe(4);
  expect(await database.count(`postrider.messages where body like '%ada@%'`)).toBe(0);
  expect(seen.toSorted()).toEqual(['bob@example.com', 'deleted']);
  expect(customer.requests).toHaveLength(2);
  expect(tally((await shop.audit()).consumers)).toEqual(['2 0 0 2 0']);
});

test('an error is erased after its event has expired', async () => {
  const database = await testDatabase();
  const shop = shopOn(database);
  consumer(shop, 'mail', refuse, { maxAttempts: 1 });
  await commit(shop, noted, [ada(), bob()]);
  await shop.runDue();
  await shop.deadLetters.discard({});
  for (const days of ['8d', '1d']) await database.advance(days).then(() => shop.runDue());
  expect(await database.count('postrider.messages')).toBe(0);

  expect(await shop.erase(ADA)).toMatchObject({ events: 0, errors: 1 });
  const errors = await database.query(`
    select error from postrider.consumer_failures union select error from postrider.dead_letters`);
  expect(errors.filter(({ error }) => error.includes('@'))).toEqual([{ error: expect.stringContaining('bob@') }]);
});

test.skipIf(!inject('postgresUrl'))('work under way leaves nothing behind, and is not tried again', async () => {
  const database = await testDatabase();
  const shop = shopOn(database, { webhooks: WEBHOOKS });
  const [handling, sending, erased] = [gate(), gate(), gate()];
  consumer(shop, 'mail', async (event) => {
    handling.open();
    await erased.opened;
    await refuse(event);
  });
  await shop.migrate();
  const customer = await endpoint(async (_request, response) => {
    sending.open();
    await erased.opened;
    response.writeHead(500).end('ada@example.com');
  });
  await shop.webhooks.for('acme').create({ url: customer.url, types: ['*'], ordered: true });
  await commit(shop, placed, ada());
  const running = shop.runDue();
  await Promise.all([handling.opened, sending.opened]);

  const { unreached } = await shop.erase(ADA);
  erased.open();
  await running;
  await database.advance('5m').then(() => shop.runDue());

  expect(unreached).toEqual([{ what: expect.stringContaining('1 of the events in hand'), until: null }]);
  expect(await dump(database)).not.toMatch(ERASED);
  expect(customer.requests).toHaveLength(1);
  const { consumers, subscriptions } = await shop.audit();
  expect(tally([...consumers, ...subscriptions])).toEqual(['0 0 0 1 0', '0 0 0 1 0']);
});

test.each(['a repeat', 'the background'])('an erasure that was cut short is finished by %s', async (how) => {
  const database = await testDatabase();
  const shop = shopOn(database);
  consumer(shop, 'mail', refuse, { maxAttempts: 1 });
  await commit(shop, placed, ada());
  await shop.runDue();
  await database.query('alter function postrider.erase_for_consumer rename to gone');
  await expect(shop.erase(ADA)).rejects.toThrow();
  await database.query('alter function postrider.gone rename to erase_for_consumer');
  expect((await shop.deadLetters.list()).items).toHaveLength(1);

  await (how === 'a repeat' ? shop.erase(ADA) : database.advance('11m').then(() => shop.runDue()));

  expect((await shop.deadLetters.list()).items).toEqual([]);
  expect(await database.count('postrider.batches')).toBe(0);
  await database.advance('63d').then(() => shop.runDue());
  expect(await database.count('postrider.tombstones')).toBe(0);
});

test('it goes through many steps, and the search index forgets the subject', async () => {
  const database = await testDatabase();
  const shop = shopOn(database);
  await commit(
    shop,
    noted,
    Array.from({ length: 5200 }, (_, n) => (n % 2 ? ada() : bob())),
  );
  await shop.runDue();
  const hashes = async () =>
    (await database.query('select hashes::text from postrider.event_index where fields = 1 order by last_id')).map(
      (row) => row.hashes,
    );
  const before = await hashes();

  expect(await shop.erase(ADA)).toMatchObject({ events: 2600 });

  expect(before).toHaveLength(10);
  expect(await hashes()).not.toContain(before[0]);
  expect((await shop.events.search({ subject: ADA.subject })).items).toEqual([]);
  expect((await shop.events.search({ subject: 'customer-bob', limit: 200 })).items).toHaveLength(200);
});

test('a test instance erases, and no longer lists the events', async () => {
  const shop = await createTestPostrider({ domain: 'example.com', system: 'shop', events: [noted] });
  onTestFinished(() => shop.stop());
  await commit(shop, noted, [ada(), bob()]);
  expect(await shop.emitted()).toHaveLength(2);
  await commit(shop, noted, ada());
  expect(await shop.erase(ADA)).toMatchObject({ events: 2, unreached: [] });
  expect(await shop.emitted(noted)).toMatchObject([{ subject: 'customer-bob' }]);
});

test('an event that a customer has pulled is not handed out again', async () => {
  const shop = shopOn(await testDatabase(), { webhooks: WEBHOOKS });
  await shop.migrate();
  const hooks = shop.webhooks.for('acme');
  const { id, credential } = await hooks.create({ mode: 'pull', types: ['*'] });
  const reader = shop.webhooks.pull(id, credential);
  await commit(shop, placed, ada());
  await shop.runDue();
  const [{ ackId }] = (await reader.pull({ maxMessages: 1 })).receivedMessages;

  await shop.erase(ADA);
  await reader.modifyAckDeadline([ackId], 0);

  expect(await reader.pull({ maxMessages: 1 })).toEqual({ receivedMessages: [] });
  expect((await hooks.deliveries(id)).items).toMatchObject([
    { cause: 'erased', eventState: 'erased', organization: 'acme' },
  ]);
});

test.skipIf(!inject('postgresUrl'))('a handler can erase the customer of its own event', async () => {
  const database = await testDatabase();
  const shop = shopOn(database);
  const seen = consumer(shop, 'privacy', () => shop.erase(ADA));
  await commit(shop, placed, [ada(), ada()]);
  await shop.runDue();
  expect(seen).toHaveLength(1);
  expect(await dump(database)).not.toMatch(ERASED);
  expect(tally((await shop.audit()).consumers)).toEqual(['1 0 0 1 0']);
});
