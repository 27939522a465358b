import { drizzle } from 'drizzle-orm/node-postgres';
import { integer, pgTable } from 'drizzle-orm/pg-core';
import { Kysely, PostgresDialect, sql } from 'kysely';
import pg from 'pg';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { testDatabase } from '../../test/support/database.js';
import { collect, commit, gate, instance, noteAdded, notes } from '../../test/support/instance.js';
import { LIBRARIES } from '../../test/support/libraries.js';
import { describeWithPostgres } from '../../test/support/needs.js';
import { drizzleAdapter } from '../entries/drizzle.js';
import { kyselyAdapter } from '../entries/kysely.js';
import { rawJson } from '../index.js';

const AWKWARD = '{"z":1,"10":2,"a":1.0,"id":9007199254740993,"s":"a\\u0000b ? $1 \\\\? é🐄\'"}';
const CONSUMER = { name: 'invoices', events: [noteAdded] };

async function setUp(name, { adapted = true, migrated = true } = {}) {
  const database = await testDatabase({ migrated });
  await database.query('create table charges (n int primary key)');
  const library = await LIBRARIES[name](database.url);
  const farm = instance(database, adapted ? { adapter: library.adapter } : {});
  const charges = async () => (await database.query('select n from charges order by n')).map(({ n }) => n);
  return { ...library, database, farm, charges };
}

describeWithPostgres('database libraries', () => {
  describe.each(Object.keys(LIBRARIES))('%s', (name) => {
    test('its own transactions store the same events on commit, rollback and savepoint; its root is refused', async () => {
      const { database, farm, begin, nest, run, root, rootName, charges } = await setUp(name, { adapted: false });
      const emit = (tx, id) => farm.emit(tx, noteAdded, { id, data: rawJson(AWKWARD) });
      const undone = (id) => async (tx) => {
        await run(tx, 'insert into charges values (0)');
        await emit(tx, id);
        throw new Error('undo');
      };
      await begin(async (tx) => {
        await run(tx, 'insert into charges values (1)');
        await emit(tx, 'outer');
        await expect(nest(tx, undone('savepoint undone'))).rejects.toThrow('undo');
        await nest(tx, (nested) => emit(nested, 'savepoint kept'));
      });
      await expect(begin(undone('rolled back'))).rejects.toThrow('undo');
      await expect(emit(root, 'root')).rejects.toThrow(`tx must be a transaction, but is ${rootName}`);
      const { ended } = await begin(async (tx) => ({ ended: tx }));
      await expect(emit(ended, 'late')).rejects.toThrow();

      const stored = await database.query(`
        select event_id as id, split_part(body, '"data":', 2) as data
        from postrider.messages m order by m.id`);
      expect(stored).toEqual(['outer', 'savepoint kept'].map((id) => ({ id, data: `${AWKWARD}}` })));
      expect(await charges()).toEqual([1]);
    });

    test.each([true, false])('cancel takes effect with its transaction (adapter: %s)', async (adapted) => {
      const { database, farm, begin, nest, root, rootName } = await setUp(name, { adapted });
      const transact = adapted ? (work) => farm.transaction(work) : begin;
      const received = collect(farm, [noteAdded]);
      const keys = ['committed', 'rolled back', 'savepoint undone', "it's ? $1"];
      for (const id of keys)
        await transact((tx) => farm.emit(tx, noteAdded, { id, data: {}, delay: '1h', scheduleKey: id }));
      const undone = (key) => async (tx) => {
        expect(await farm.cancel(tx, key)).toEqual({ cancelled: true });
        throw new Error('undo');
      };
      await transact(async (tx) => {
        expect(await farm.cancel(tx, 'committed')).toEqual({ cancelled: true });
        expect(await farm.cancel(tx, 'committed')).toEqual({ cancelled: false });
        await expect(nest(tx, undone('savepoint undone'))).rejects.toThrow('undo');
        expect(await farm.cancel(tx, keys[3])).toEqual({ cancelled: true });
      });
      await expect(transact(undone('rolled back'))).rejects.toThrow('undo');
      await expect(farm.cancel(root, 'rolled back')).rejects.toThrow(`tx must be a transaction, but is ${rootName}`);
      await database.advance('2h');
      await farm.runDue();
      expect(received.map(({ id }) => id)).toEqual(['rolled back', 'savepoint undone']);
    });

    test("a handler's failed statement is recorded with the reason that Postgres gave", async () => {
      const { farm, run } = await setUp(name);
      farm.consume({ ...CONSUMER, maxAttempts: 1 }, (_, { tx }) => run(tx, 'insert into absent values (1)'));
      await farm.migrate();
      await farm.transaction((tx) => farm.emit(tx, noteAdded, notes(1)));
      await farm.runDue();
      const { items } = await farm.deadLetters.list({});
      expect(items).toMatchObject([{ error: expect.stringContaining('relation "absent" does not exist') }]);
    });

    test('a missing schema is explained, without the data', async () => {
      const { farm, begin } = await setUp(name, { adapted: false, migrated: false });
      const error = await begin((tx) => farm.emit(tx, noteAdded, { data: { n: 'private' } })).catch((cause) => cause);
      expect(error.message).toContain('Call migrate()');
      expect(error.message).not.toContain('private');
    });

    test('with the adapter, transaction() publishes, also from a savepoint, and a swallowed failure is an error', async () => {
      const { database, farm, nest, run, charges } = await setUp(name);
      const result = await farm.transaction(async (tx) => {
        await nest(tx, (nested) => farm.emit(nested, noteAdded, notes(1)));
        return [Promise.resolve('kept as it is')];
      });
      expect(result[0]).toBeInstanceOf(Promise);
      expect(await database.count('postrider.log')).toBe(1);
      await farm.transaction((tx) => void farm.emit(tx, noteAdded, notes(1)));
      expect(await database.count('postrider.log')).toBe(2);

      const swallowing = farm.transaction(async (tx) => {
        await run(tx, 'insert into charges values (1)');
        await run(tx, 'insert into charges values (1)').catch(() => {});
      });
      await expect(swallowing).rejects.toMatchObject({ code: 'rolled_back' });
      expect(await charges()).toEqual([]);
    });

    test('a handler’s writes share the inbox’s transaction, and only its own failures spend attempts', async () => {
      const { database, farm, run, charges } = await setUp(name);
      const attempts = [];
      const troubles = [
        (tx) => run(tx, 'select pg_terminate_backend(pg_backend_pid())'),
        () => Promise.reject(Object.assign(new Error('Connection terminated'), { code: 'ECONNRESET' })),
        (tx) => run(tx, 'select 1/0').catch(() => {}),
      ];
      farm.consume(CONSUMER, async (_event, { tx, attempt }) => {
        attempts.push(attempt);
        await run(tx, `insert into charges values (${attempts.length})`);
        await troubles.shift()?.(tx);
      });
      await commit(farm, noteAdded, notes(1));
      for (let round = 0; round < 5; round++) {
        await farm.runDue();
        await database.advance('10m');
      }
      expect(attempts).toEqual([1, 1, 2, 3]);
      expect(await charges()).toEqual([4]);
      expect(await database.count('postrider.inbox')).toBe(1);
    });

    test('at the deadline it rolls back, and the handler’s later statements are refused', async () => {
      const { database, farm, run, charges } = await setUp(name);
      const holder = await database.connect();
      await holder.query('select pg_advisory_lock(1)');
      const late = gate();
      farm.consume({ ...CONSUMER, timeout: 200 }, async (_event, { tx }) => {
        const work = async () => {
          await run(tx, 'insert into charges values (1)');
          await run(tx, 'select pg_advisory_xact_lock(1)::text').catch(() => {});
          await run(tx, 'insert into charges values (2)');
        };
        late.open(await work().catch((error) => error));
      });
      await commit(farm, noteAdded, notes(1));
      await farm.runDue();
      await holder.query('select pg_advisory_unlock(1)');
      expect(await late.opened).toBeInstanceOf(Error);
      const open = `pg_stat_activity where datname = current_database() and state like 'idle in%'`;
      await expect.poll(() => database.count(open)).toBe(0);
      expect(await charges()).toEqual([]);
      expect(await database.count('postrider.inbox')).toBe(0);
    });
  });

  test('a transaction through Prisma outlasts Prisma’s own timeout, and has its models', async () => {
    const { farm, charges } = await setUp('Prisma');
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => vi.useRealTimers());
    await farm.transaction(async (tx) => {
      await vi.advanceTimersByTimeAsync(60_000);
      await tx.charge.create({ data: { n: 7 } });
    });
    expect(await charges()).toEqual([7]);
  });

  test('a Drizzle query that is built inside the transaction cannot run after it', async () => {
    const database = await testDatabase();
    await database.query('create table charges (n int)');
    const charges = pgTable('charges', { n: integer() });
    const db = drizzle(database.url, { schema: { charges } });
    onTestFinished(() => db.$client.end());
    const { late } = await instance(database, { adapter: drizzleAdapter(db) }).transaction(async (tx) => {
      await tx.insert(charges).values({ n: 1 });
      expect(await tx.query.charges.findMany()).toEqual([{ n: 1 }]);
      return { late: tx.insert(charges).values({ n: 2 }) };
    });
    await expect(late.execute()).rejects.toMatchObject({ cause: { code: 'misuse' } });
    expect(() => drizzleAdapter(drizzle(new pg.Client()))).toThrow('on a pg.Pool');
    expect(() => instance(database, { adapter: db })).toThrow('must be an adapter');
  });

  test('a reserved postgres.js connection counts only inside BEGIN', async () => {
    const { database, farm, root } = await setUp('postgres.js', { adapted: false });
    const reserved = await root.reserve();
    await expect(farm.emit(reserved, noteAdded, notes(1))).rejects.toThrow('outside BEGIN');
    await reserved`begin`;
    await farm.emit(reserved, noteAdded, notes(1));
    await reserved`commit`;
    expect(await database.count('postrider.outbox')).toBe(1);
  });

  test('an adapter with its own query() serves a library that emit does not know', async () => {
    const { database, root } = await setUp('postgres.js');
    const farm = instance(database, {
      adapter: {
        transaction: (work) => root.begin((sql) => work({ hidden: sql })),
        query: (tx, text, values) => tx.hidden.unsafe(text, values),
      },
    });
    const received = collect(farm, [noteAdded]);
    await commit(farm, noteAdded, notes(2));
    await farm.runDue();
    expect(received).toHaveLength(2);
  });

  test('on the instance’s pool, a connection lost under Kysely fails only its transaction', async () => {
    const pool = new pg.Pool({ connectionString: (await testDatabase()).url }).on('error', () => {});
    onTestFinished(() => pool.end());
    const farm = instance(pool, { adapter: kyselyAdapter(new Kysely({ dialect: new PostgresDialect({ pool }) })) });
    const lost = farm.transaction((tx) => sql`select pg_terminate_backend(pg_backend_pid())`.execute(tx));
    await expect(lost).rejects.toMatchObject({ code: 'unavailable' });
    await expect(commit(farm, noteAdded, notes(1))).resolves.toHaveLength(1);
  });
});
