import { expect, test } from 'vitest';
import { testDatabase } from '../../test/support/database.js';
import { commit, instance } from '../../test/support/instance.js';
import { describeWithPostgres } from '../../test/support/needs.js';
import { published } from '../../test/support/published.js';
import { migrate } from '../db/migrate.js';
import { readVersions } from '../event/versions.js';
import { defineEvent } from '../index.js';
import { SCHEMA } from '../schema.js';

const id = 'order "1001"';
const placed = defineEvent({ type: 'order.placed.v1' });
const paid = defineEvent({ type: 'order.paid.v1' });
const paid2 = defineEvent({ type: 'order.paid.v2', previous: { event: paid, data: (data) => data } });

async function setUp() {
  const database = await testDatabase();
  const farm = instance(database, { events: [placed, paid, paid2], namespace: 'moo' });
  await farm.migrate();
  const emit = (definition, organization) => commit(farm, definition, { id, organization, data: { id } });
  const sent = async () => (await published(database)).map(({ type, organization }) => `${type} ${organization}`);
  return { database, farm, emit, sent };
}

test('an id that is given again for another type or organization makes another event, and only repeats are dropped', async () => {
  const { database, farm, emit, sent } = await setUp();
  const cases = [
    [placed, 'acme'],
    [paid, 'acme'],
    [placed, 'globex'],
    [placed, undefined],
  ];
  for (const [definition, organization] of [...cases, ...cases])
    expect(await emit(definition, organization)).toEqual({ id });
  expect(await sent()).toEqual([
    'order.placed.v1 acme',
    'order.paid.v1 acme',
    'order.placed.v1 globex',
    'order.placed.v1 null',
  ]);
  const [first, ...others] = await published(database);
  expect([first.event.id, first.event.moogivenid]).toEqual([id, undefined]);
  expect(new Set(others.map(({ event }) => event.id)).size).toBe(3);
  for (const { event, event_id } of others) {
    expect(event).toMatchObject({ id: event_id, moogivenid: id, data: { id } });
    expect(event.id).toMatch(/^[\da-f]{8}-[\da-f]{4}-8/);
  }
  expect((await farm.events.search({})).items).toHaveLength(4);
});

test('versions under derived ids are linked by those', async () => {
  const { database, emit } = await setUp();
  await emit(placed, 'acme');
  for (const organization of ['acme', 'globex', 'acme', 'globex']) await emit(paid2, organization);
  const [, ...all] = await published(database);
  expect(all).toHaveLength(4);
  for (const pair of [all.slice(0, 2), all.slice(2)]) {
    for (const { event, versions } of pair) {
      expect(event.mooversions).toBe(versions);
      expect(readVersions(versions, event)).toEqual(
        pair.map(({ event }, index) => ({ major: index + 1, id: event.id })),
      );
    }
  }
});

test('a repeat is dropped after a deploy that adds a version, and after its rollback', async () => {
  const { emit, sent } = await setUp();
  await emit(paid, 'acme');
  await emit(paid2, 'acme');
  await emit(paid2, 'globex');
  await emit(paid, 'globex');
  expect(await sent()).toEqual(['order.paid.v1 acme', 'order.paid.v1 globex', 'order.paid.v2 globex']);
});

test('new ids, repeats and other uses of an id keep their order in one emit', async () => {
  const { database, farm } = await setUp();
  const emits = ['a acme', 'a acme', 'b acme', 'a globex', 'c acme', 'b acme', 'b globex', 'd acme'].map((name) => {
    const [id, organization] = name.split(' ');
    return { id, organization, data: { name } };
  });
  await commit(farm, paid2, emits);
  const kept = ['a acme', 'b acme', 'a globex', 'c acme', 'b globex', 'd acme'];
  expect((await published(database)).map(({ event }) => event.data.name)).toEqual(kept.flatMap((name) => [name, name]));
});

describeWithPostgres('with plans from when no id was remembered', () => {
  test('the relay reads only the ids that it is given', async () => {
    const { database, farm } = await setUp();
    const client = await database.connect();
    const ids = Array.from({ length: 300 }, (_, n) => ({ id: `order ${n}`, data: {} }));
    await client.query('begin');
    // New ids, their repeats, and their use for another type.
    for (const definition of [placed, placed, paid]) await farm.emit(client, definition, ids);
    const { rows } = await client.query(`
      select o_count, pg_stat_get_xact_tuples_returned('postrider.caller_event_ids_pkey'::regclass)::int as read
      from postrider.relay((select min(source) from postrider.outbox), 0, 'farm.events.v1', 'platform.external.v1', true)`);
    await client.query('rollback');
    expect(rows[0].o_count).toBe(900);
    expect(rows[0].read).toBeLessThan(3000);
  });
});

test('a derived id is remembered for its own 30 days', async () => {
  const { database, farm, emit } = await setUp();
  const later = () => database.advance('20d').then(() => farm.runDue());
  await emit(placed, 'acme');
  await later();
  await emit(paid, 'acme');
  await later();
  const before = await published(database);
  await emit(paid, 'acme');
  expect(await published(database)).toEqual(before);
});

test('an id whose event is no longer known drops any other use of it', async () => {
  const { database, emit, sent } = await setUp();
  await database.query(`insert into postrider.caller_event_ids values ('//moonitoring.com/farm', '${id}', now())`);
  await emit(paid2, 'acme');
  expect(await sent()).toEqual([]);
});

test('an upgrade learns the type and organization of the ids that were remembered without them', async () => {
  const database = await testDatabase({ migrated: false });
  const parts = SCHEMA.parts
    .slice(0, SCHEMA.parts.findIndex(({ name }) => name === 'outbox') + 1)
    .map((part) => (part.name === 'outbox' ? { name: 'outbox', migrations: part.migrations.slice(0, 2) } : part));
  await migrate(database.db, { ...SCHEMA, parts });
  await database.query(`
    select postrider.store_messages(postrider.pack_message(type, null, '${id}', '//moonitoring.com/farm', 'acme', null, '{}'))
    from unnest(array['order.placed.v1', 'order.paid.v1']) type;
    insert into postrider.caller_event_ids values ('//moonitoring.com/farm', '${id}', clock_timestamp())`);
  const farm = instance(database, { events: [placed, paid] });
  await farm.migrate();
  for (const definition of [placed, paid]) await commit(farm, definition, { id, organization: 'acme', data: {} });
  expect(await published(database)).toMatchObject([{ type: paid.type }]);
});
