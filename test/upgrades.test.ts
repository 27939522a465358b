import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { migrate } from '../src/db/migrate.js';
import { SCHEMA } from '../src/schema.js';
import { testDatabase } from './support/database.js';
import { commit, cowWeighed, instance, noteAdded, notes } from './support/instance.js';
import { describeWithPostgres } from './support/needs.js';

/** A made-up release: it adds columns to the busiest tables and a table, and changes the function that emit calls. */
function nextRelease(breaking?) {
  const sql = `
    alter table postrider.messages add mood text;
    alter table postrider.batches add mood text;
    alter table postrider.inbox add mood text;
    create table postrider.emits (id bigint generated always as identity primary key)`;
  const counting = (text) =>
    text.replaceAll('  insert into postrider.outbox (', '  insert into postrider.emits default values;\n$&');
  const parts = SCHEMA.parts.map((part) =>
    part.name === 'outbox'
      ? { ...part, migrations: [...part.migrations, { sql, breaking }], functions: part.functions.map(counting) }
      : part,
  );
  return { revision: SCHEMA.revision + 1, parts };
}

describeWithPostgres('when a neighbour installs the next release', () => {
  test('this build goes on under load, without a failure, and can be started again', async () => {
    const database = await testDatabase();
    await database.query('create table effects (n int generated always as identity, cow text, weight int)');
    const role = `app_${randomUUID().slice(0, 8)}`;
    await database.query(`create role ${role} login; grant usage on schema postrider to ${role};
      grant select, insert, update, delete on all tables in schema postrider, public to ${role};
      grant usage on all sequences in schema postrider to ${role}`);
    const url = database.url.replace('postgres@', `${role}@`);
    const deploy = async () => {
      const farm = instance(url);
      farm.consume({ name: 'weights', events: [cowWeighed] }, ({ data }, { tx }) =>
        tx.query('insert into effects (cow, weight) values ($1, $2)', [data.cow, data.weight]),
      );
      await farm.start();
      return farm;
    };
    const farm = await deploy();
    let producing = true;
    const producers = ['a', 'b', 'c', 'd'].map(async (cow) => {
      let weight = 0;
      while (producing) await commit(farm, cowWeighed, { data: { cow, weight: weight++ } });
      return { cow, weights: [...Array(weight).keys()] };
    });
    await expect.poll(() => database.count('effects')).toBeGreaterThan(50);
    await migrate(database.db, nextRelease());
    await deploy();
    const emits = await database.count('postrider.emits');
    await expect.poll(() => database.count('postrider.emits')).toBeGreaterThan(emits + 50);
    producing = false;

    const effects = () =>
      database.query('select cow, json_agg(weight order by n) as weights from effects group by cow order by cow');
    await expect.poll(effects).toEqual(await Promise.all(producers));
    expect(await database.count('postrider.consumer_failures')).toBe(0);
  });

  test('an open transaction delays the upgrade, and the upgrade holds up no other for long', async () => {
    const database = await testDatabase();
    const farm = instance(database);
    const open = await database.connect();
    await open.query('begin');
    await farm.emit(open, noteAdded, notes(1));
    const upgrade = migrate(database.db, nextRelease());
    await expect
      .poll(() => database.count("pg_locks where not granted and relation = 'postrider.messages'::regclass"))
      .toBe(1);
    await commit(farm, noteAdded, notes(1));
    await open.query('commit');
    await upgrade;
    expect(await database.count('postrider.messages where mood is null')).toBe(2);
  });

  test('a migration that is marked as breaking stops this build from starting', async () => {
    const database = await testDatabase();
    await migrate(database.db, nextRelease(true));
    await expect(instance(database).start()).rejects.toMatchObject({ code: 'schema' });
  });
});
