import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createLocalJWKSet, jwtVerify } from 'jose';
import { Webhook } from 'standardwebhooks';
import { expect, onTestFinished, test } from 'vitest';
import { migrationSql } from '../src/index.js';
import { filesOf, migrationHashes, ORGANIZATION, platform } from './fixtures/platform.js';
import { onCall } from './support/alerts.js';
import { temporaryFolder, testDatabase } from './support/database.js';
import { instance } from './support/instance.js';
import { describeWithPostgres } from './support/needs.js';
import { dumpSchema } from './support/schema-dump.js';
import { endpoint } from './support/servers.js';
import { eventIn } from './support/webhooks.js';

const factsOf = (version) => JSON.parse(readFileSync(filesOf(version).facts, 'utf8'));

/** The fixture an hour after it was made, with its customers at a new port. */
async function restore(customerUrl, version = 'first-version') {
  const facts = factsOf(version);
  const database = await testDatabase({ migrated: false });
  const client = await database.connect();
  await client.query(readFileSync(filesOf(version).dump, 'utf8').replaceAll(facts.origin, customerUrl));
  const ahead = (Date.parse(facts.madeAt) - Date.now()) / 1000 + 3600;
  await client.query(`create or replace function postrider.now() returns timestamptz language sql
    as $$ select clock_timestamp() + interval '${ahead} seconds' $$`);
  return database;
}

describeWithPostgres('a database of the first schema version', () => {
  const emitAsFirstVersion = (id, body) =>
    `select postrider.write_outbox('//example.com/farm', false, false,
      concat_ws(chr(31), 'note.added.v1', '', '${id}', '//example.com/farm', 'acme', '', '', $body$${body}$body$))`;

  test.each(['migrate()', 'migrationSql()'])('%s gives it the schema of a new database', async (way) => {
    const [database, fresh] = [await restore('http://127.0.0.1'), await testDatabase()];
    await (way === 'migrate()' ? instance(database).migrate() : database.query(migrationSql()));
    await Promise.all([database.advance(0), fresh.advance(0)]);
    expect(await dumpSchema(database)).toEqual(await dumpSchema(fresh));
  });

  test.each([null, 'bella'])('its dead letter counts as loose if it has a key: %s', async (key) => {
    const database = await restore('http://127.0.0.1');
    await database.query(`update postrider.messages set key = ${key && `'${key}'`} where id = 4`);
    await instance(database).migrate();
    expect(await database.query('select postrider.has_loose_letters(1) as loose')).toEqual([{ loose: key !== null }]);
  });

  test('what a running 0.1.0 commits during the upgrade is kept, and afterwards it fails loudly', async () => {
    const database = await restore('http://127.0.0.1');
    const old = await database.connect();
    const subjects = ['plain', 'a "quoted" \\ é', 'foreign', null, null];
    const ours = (subject) =>
      JSON.stringify({ specversion: '1.0', id: 'e', subject, time: '', data: { subject: 'no' } });
    const bodies = [ours(subjects[0]), ours(subjects[1]), '{ "data": {}, "subject": "foreign" }', ours(), '{"subject"'];
    await old.query(`begin; ${emitAsFirstVersion('late', bodies[0])}`);
    for (const body of bodies.slice(1)) await database.query(emitAsFirstVersion('late', body));
    const upgrade = instance(database).migrate();
    await expect
      .poll(() => database.count(`pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'`))
      .toBe(1);
    await old.query('commit');
    await upgrade;
    expect(
      await database.query(
        `select subject, organization, body from postrider.messages where event_id = 'late' order by id`,
      ),
    ).toEqual(subjects.map((subject, n) => ({ subject, organization: 'acme', body: bodies[n] })));
    for (const statement of [
      emitAsFirstVersion('refused', '{}'),
      `select * from postrider.relay('//example.com/farm', 0, 'example.com', 'a', null, 'b', null)`,
      `select t.*, b.lapses, b.records from postrider.take_subscribed(1, 1, 1) t, postrider.leased(t.o_lease) b`,
      `select postrider.settle(1, gen_random_uuid(), null, '{}', '{}', '{}')`,
      'select caught_up_at from postrider.consumers',
      'select verdict from postrider.webhook_subscriptions',
      'select cursor from postrider.chores',
    ]) {
      await expect(old.query(statement), statement).rejects.toThrow('does not exist');
    }
  });

  test('an upgrade under a stricter isolation, which would miss commits, is refused', async () => {
    const client = await (await restore('http://127.0.0.1')).connect();
    await client.query('begin isolation level repeatable read');
    await expect(client.query(migrationSql())).rejects.toThrow('READ COMMITTED');
  });

  test('redeliveries that waited keep their order, and what Pub/Sub had read is remembered', async () => {
    const database = await restore('http://127.0.0.1');
    await database.query(`
      select postrider.enqueue(queue_id, array(select id from postrider.messages where key = 'bella' order by id limit 2), 0, true)
      from postrider.consumers where name = 'ledger';
      insert into postrider.chores values ('start of projects/p/subscriptions/dev.billing.consumer.ledger', 'infinity', 0)`);
    const [{ caught_up_at }] = await database.query(
      `select caught_up_at from postrider.consumers where name = 'ledger'`,
    );
    await database.query(migrationSql());
    const ofKey = await database.query(`
      select due_at is not null as due from postrider.batches join postrider.consumers using (queue_id) where key = 'bella' order by position`);
    expect(ofKey.map(({ due }) => due)).toEqual([true, false, false, false]);
    expect(await database.query('select * from postrider.pubsub_subscriptions')).toMatchObject([
      { started: true, caught_up_at },
    ]);
  });
});

test('the migrations that wrote the newest fixture have not changed', () => {
  const today = migrationHashes();
  for (const [part, hashes] of Object.entries(factsOf('second-version').migrations)) {
    expect(today[part].slice(0, hashes.length), part).toEqual(hashes);
  }
});

describeWithPostgres('a stored database', () => {
  test.each([
    ['first-version', []],
    ['second-version', ['scheduled']],
  ])('all its work is finished by this build: %s', async (version, later) => {
    const facts = factsOf(version);
    const [customer, pager, folder] = [await endpoint(), await onCall(), temporaryFolder()];
    const database = await restore(customer.url, version);
    const effects = async () =>
      (await database.query('select label from effects order by n')).map(({ label }) => label);
    const [held] = await database.query(`select
      (select count(*) from postrider.outbox) as unrelayed, (select count(*) from postrider.inbox where attempt > 0) as handled,
      count(*) filter (where due_at is null) as blocked, count(lease) as leased,
      count(*) filter (where failures > 0) as retrying from postrider.batches`);
    expect(held).toEqual({ unrelayed: 2, handled: 1, blocked: 1, leased: 2, retrying: 3 });

    copyFileSync(filesOf(version).alerts, join(folder, 'alerts.json'));
    const services = platform({ database: database.url, pagerUrl: pager.url, folder });
    const { farm, billing, archive, archived, control } = services;
    onTestFinished(services.stop);
    await farm.migrate();
    const { paused, failing, pull, publicKeys } = facts.webhooks;
    const hooks = farm.webhooks.for(ORGANIZATION);
    expect((await hooks.list()).items.map(({ state }) => state)).toEqual(['paused', 'failing', 'active']);
    await hooks.resume(paused.id);
    expect(await billing.deadLetters.redeliver({})).toEqual({ count: 1 });
    await control.success('anchor');
    for (const service of [farm, billing, archive, control]) expect(await service.runDue()).toEqual({ done: true });

    const done = await effects();
    const ofKey = ['first of its key', 'blocked', 'unrelayed'];
    expect(done.toSorted()).toEqual(['handled', 'dead', 'retrying', 'leased', ...ofKey, ...later].sort());
    expect(done.filter((label) => ofKey.includes(label))).toEqual(ofKey);
    expect(archived.toSorted()).toEqual(['delivered', 'queued', 'unrelayed']);
    await billing.replay({ consumer: 'ledger', since: '2020-01-01' });
    await billing.runDue();
    expect(await effects()).toEqual(done);

    const labels = (events) => events.map(({ data }) => data.label).sort();
    const at = (path) => customer.requests.filter((request) => request.path === path);
    const signed = at('/paused').map(({ body, headers }) => new Webhook(paused.secret).verify(body, headers));
    const puller = farm.webhooks.pull(pull.id, pull.credential);
    const { receivedMessages } = await puller.pull({ maxMessages: 10 });
    await puller.acknowledge(receivedMessages.map(({ ackId }) => ackId));
    const pulled = receivedMessages.map(({ message }) => JSON.parse(atob(message.data)));
    for (const events of [signed, at('/failing').map(eventIn), pulled])
      expect(labels(events)).toEqual(['queued', 'unrelayed']);
    expect(at('/paused')[0].headers['x-tenant']).toBe('acme-1');
    await jwtVerify(at('/failing')[0].headers.authorization.slice('Bearer '.length), createLocalJWKSet(publicKeys));
    const history = (await hooks.deliveries(failing.id)).items.reverse();
    expect(history.map(({ statusCode }) => statusCode)).toEqual([204, 500, 204, 204]);
    expect((await hooks.delivery(failing.id, history[0].id)).payload).toContain('"delivered"');

    for (const [component, id] of [
      ['dead_letters', facts.alerts.inDatabase],
      ['anchor', facts.alerts.inFile],
    ]) {
      const heard = pager.alerts().filter((alert) => alert.component === component);
      expect(heard).toMatchObject([{ transition: 'degraded', event_id: id }, { transition: 'recovered' }]);
    }
    expect([await database.count('postrider.outbox'), await database.count('postrider.batches')]).toEqual([0, 0]);
  });
});
