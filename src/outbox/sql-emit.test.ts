import sql, { join, raw } from 'sql-template-tag';
import { validate, version } from 'uuid';
import { expect, test } from 'vitest';
import { testDatabase } from '../../test/support/database.js';
import {
  collect,
  commit,
  cowWeighed,
  instance,
  issueClosed,
  noteAdded,
  ORGANIZATION,
} from '../../test/support/instance.js';
import { published } from '../../test/support/published.js';
import { writeVersions } from '../event/versions.js';
import { defineEvent, rawJson } from '../index.js';

const nested = (levels) => `${'{"a[":'.repeat(levels - 1)}{"b":"\\"{{"}${'}'.repeat(levels - 1)}`;

async function setUp(options = {}) {
  const database = await testDatabase();
  const farm = instance(database, options);
  await farm.migrate();
  const emit = async (type, data, named = {}) => {
    const rest = Object.entries(named).map(([name, value]) => sql`${raw(name)} => ${value}`);
    return (await database.db.queryOne(sql`select postrider.emit(${join([type, data, ...rest])}) as id`)).id;
  };
  return { database, farm, emit };
}

test('SQL and the library store the same bytes', async () => {
  const { database, farm, emit } = await setUp({ namespace: 'moo' });
  await database.query(`create or replace function postrider.now() returns timestamptz language sql
    as $$ select '2030-01-02 03:04:05.678Z'::timestamptz $$`);
  const data = '\ufeff {"z":1,"10":2, "a":1.0,\r\n"id":9007199254740993,"s":"a\\u0000b é🐄","cow":"7"}\n';
  const subject = 'a "b" \\ / é🐄\u2028';
  const organization = ` ${ORGANIZATION.toUpperCase()} `;
  const cases = [
    [noteAdded, data, {}, {}],
    [noteAdded, nested(64), {}, {}],
    [issueClosed, data, { subject, organization, writeSeq: -5 }, { subject, organization, write_seq: -5 }],
    [cowWeighed, data, { organization: 'Org_1' }, { organization: 'Org_1', ordering_key: '7' }],
  ];
  for (const [index, [definition, text, input, named]] of cases.entries()) {
    const id = `"${index}`;
    await commit(farm, definition, { ...input, id, data: rawJson(text) });
    expect(await emit(definition.type, text, { ...named, id })).toBe(id);
    const [fromSql, fromLibrary] = await database.query(
      'select type, key, postrider.packed(messages) as record from postrider.messages order by id desc limit 2',
    );
    expect(fromSql).toEqual(fromLibrary);
    expect(await database.query('select external_types, has_caller_ids from postrider.outbox')).toEqual([
      { external_types: definition.webhook ? [definition.type] : [], has_caller_ids: true },
    ]);
  }
});

test('a trigger emits json or jsonb under a UUIDv7, if its statement commits', async () => {
  const { database, farm } = await setUp();
  await database.query('create table notes (n int check (n > 0))');
  await database.query(`create function announce() returns trigger language plpgsql as $$ begin
    perform postrider.emit('note.added.v1', to_json(new), subject => new.n::text);
    perform postrider.emit('note.added.v1', to_jsonb(new));
    return new; end $$`);
  await database.query('create trigger announce before insert on notes for each row execute function announce()');
  await expect(database.query('insert into notes values (0)')).rejects.toThrow('check constraint');
  await database.query('insert into notes values (1)');
  const received = collect(farm, [noteAdded]);
  await farm.runDue();
  expect(received).toMatchObject([{ subject: '1', data: { n: 1 } }, { data: { n: 1 } }]);
  const [{ id, time }] = received;
  expect([validate(id), version(id)]).toEqual([true, 7]);
  expect(Math.abs(Number.parseInt(id.replace('-', '').slice(0, 12), 16) - Date.parse(time))).toBeLessThan(10_000);
});

test('what breaks a rule is refused by name, and nothing is stored', async () => {
  const { database, emit } = await setUp({ maxEventBytes: 200_000 });
  const note = noteAdded.type;
  const refusals = [
    ['cow.sold.v1', '{}', {}, "'cow.sold.v1' is not registered"],
    [note, '{}', { system: 'billing' }, 'is not registered for billing'],
    [note, '[]', {}, 'data must be a JSON object'],
    [note, null, {}, 'data must be a JSON object'],
    [note, '{"a":1},"id":"forged"', {}, 'data must be valid JSON'],
    [note, '{"a":"\x1e"}', {}, 'data must be valid JSON'],
    [note, nested(65), {}, 'more than 64 levels'],
    [note, `{"a":${'['.repeat(90_000)}${']'.repeat(90_000)}}`, {}, 'more than 64 levels'],
    [note, `{"a":"${'é'.repeat(100_000)}"}`, {}, /is 200\d{3} bytes, and the limit is 200000/],
    [note, '{}', { subject: '' }, 'subject must be 1 to 1024 bytes'],
    [note, '{}', { id: 'é'.repeat(513) }, 'id must be 1 to 1024 bytes'],
    ...['\x1f', '\x85', '\ufdd0', '\uffff', '\u{1fffe}'].map((bad) => [note, '{}', { id: `a${bad}` }, 'no control']),
    [note, '{}', { organization: 'a"b' }, 'organization must be a UUID'],
    [note, '{}', { write_seq: '9007199254740992' }, 'write_seq must be from'],
    [note, '{}', { ordering_key: 'a' }, 'ordering_key must be left out'],
    [note, '{}', { schedule_key: 'a' }, 'schedule_key needs deliver_at or delay'],
    [note, '{}', { delay: '1 day', deliver_at: '2030-01-01Z' }, 'exclude each other'],
    [note, '{}', { delay: '-1 s' }, 'delay must be from zero to ten years'],
    [note, '{}', { deliver_at: 'infinity' }, 'at most ten years ahead'],
    [cowWeighed.type, '{}', {}, 'ordering_key is required'],
    [issueClosed.type, '{}', {}, 'organization is required'],
  ];
  for (const [type, data, named, message] of refusals) await expect(emit(type, data, named)).rejects.toThrow(message);
  expect(await database.count('postrider.messages')).toBe(0);
});

test('older versions are linked as the library links them, and are checked', async () => {
  const v1 = defineEvent({ type: 'cow.sold.v1', webhook: true });
  const v2 = defineEvent({ type: 'cow.sold.v2', orderingKey: () => 'k' });
  const v10 = defineEvent({ type: 'cow.sold.v10', organization: 'uuid' });
  const { database, farm, emit } = await setUp({ events: [v1, v2, v10, noteAdded] });
  const named = { organization: ORGANIZATION, ordering_key: 'k', id: "a b:é🐄%'~" };
  const previous = '{"cow.sold.v2": {"b":1.0}, "cow.sold.v1": {"a":1}}';
  for (const _ of [1, 2]) await emit(v10.type, '{"c":1}', { ...named, previous });
  await farm.flush();
  const all = await published(database);
  expect(all.map(({ type, key }) => [type, key])).toEqual([
    [v1.type, null],
    [v2.type, 'k'],
    [v10.type, null],
  ]);
  const link = writeVersions([1, 2, 10].map((major, index) => ({ major, id: all[index].event.id })));
  expect(all.flatMap(({ versions, event }) => [versions, event.moonitoringversions])).toEqual(Array(6).fill(link));
  expect([all[2].event.id, all[1].body.endsWith('{"b":1.0}}')]).toEqual([named.id, true]);
  const external = await published(database, 'platform.external.v1');
  expect(external.map(({ event }) => event)).toEqual([{ ...all[0].event, moonitoringversions: undefined }]);

  for (const [changes, message] of [
    [{ previous: '[]' }, 'previous must be a JSON object'],
    [{ previous: '{"cow.sold.v3":{}}' }, "'cow.sold.v3' is not registered"],
    [{ previous: '{"note.added.v1":{}}' }, 'only lower major versions of cow.sold.v10'],
    [{ previous: '{"cow.sold.v10":{}}' }, 'only lower major versions'],
    [{ previous: '{"cow.sold.v2":{},"cow.sold.v2":{}}' }, 'each once'],
    [{ previous: '{"cow.sold.v2":[]}' }, 'data must be a JSON object'],
    [{ previous: '{"cow.sold.v2":{"a":"\\u0000"}}' }, 'no escaped NUL'],
    [{ previous, ordering_key: null }, 'ordering_key is required, because cow.sold.v2'],
    [{ previous, organization: 'acme' }, 'organization must be a UUID, as the contract of cow.sold.v10'],
  ]) {
    await expect(emit(v10.type, '{}', { ...named, ...changes })).rejects.toThrow(message);
  }
});

test('a type that two systems emit needs the system’s name', async () => {
  const { database, emit } = await setUp();
  await instance(database, { system: 'barn', events: [noteAdded] }).migrate();
  await expect(emit(noteAdded.type, '{}')).rejects.toThrow('belongs to several systems');
  await emit(noteAdded.type, '{}', { system: 'Barn' });
  expect(await database.query('select source from postrider.outbox')).toEqual([{ source: '//moonitoring.com/barn' }]);
});
