import pg from 'pg';
import sql from 'sql-template-tag';
import { expect, onTestFinished, test, vi } from 'vitest';
import { columnTypes } from '../src/db/column-types.js';
import { Database } from '../src/db/database.js';
import { testDatabase } from './support/database.js';
import { collect, instance, noteAdded, WEBHOOKS } from './support/instance.js';
import { describeWithPostgres } from './support/needs.js';
import { storeHistory } from './support/stored-history.js';

const EXPIRED = 1000;
const COUNTS = `
  select t.relname as table, pg_stat_get_xact_tuples_deleted(t.oid) as removed, pg_stat_get_xact_tuples_returned(t.oid)
    + (select coalesce(sum(pg_stat_get_xact_tuples_returned(indexrelid)), 0)::bigint from pg_index where indrelid = t.oid) as read
  from pg_class t where relnamespace = 'postrider'::regnamespace and relkind = 'r'`;

/** Runs all statements of the work in one transaction, and adds up the rows and index entries that they touch. */
async function rowsTouched(database, work) {
  const client = new pg.Client({ connectionString: database.url, types: columnTypes });
  await client.connect();
  const totals = {};
  const count = async (sign) => {
    for (const { table, removed, read } of (await client.query(COUNTS)).rows) {
      totals[table] ??= { removed: 0, read: 0 };
      totals[table].removed += sign * removed;
      totals[table].read += sign * read;
    }
  };
  // Some of these tables have so few pages that Postgres would rather read them whole.
  await client.query('begin; set local enable_seqscan = off; set local jit = off');
  await count(-1);
  const query = vi.spyOn(Database.prototype, 'query');
  onTestFinished(() => query.mockRestore());
  let last = Promise.resolve({});
  query.mockImplementation(async (statement) => {
    last = last.then(() => client.query(statement));
    return (await last).rows;
  });
  await work();
  query.mockRestore();
  await count(1);
  await client.query('commit');
  await client.end();
  return totals;
}

async function expireAmong(events, backlog) {
  const database = await testDatabase();
  const farm = instance(database, { webhooks: WEBHOOKS });
  collect(farm, [noteAdded]);
  await farm.migrate();
  // Log rows, messages and the index each go in the round after the one before, at the latest.
  const upkeep = async () => {
    for (let round = 0; round < 3; round++) {
      await database.db.query(sql`update postrider.chores set due_at = now()`);
      await farm.runDue();
    }
  };
  const history = await storeHistory(database.query, { events, expiring: EXPIRED, backlog });
  await upkeep();
  await history.expire();
  const totals = await rowsTouched(database, upkeep);
  expect(await database.count('postrider.messages')).toBe(events + backlog - EXPIRED);
  return totals;
}

describeWithPostgres('upkeep', () => {
  test('ten times the store, with ten times the old ordered backlog, costs under twice the rows in every table', async () => {
    const [small, large] = [await expireAmong(4000, 3000), await expireAmong(40_000, 30_000)];
    for (const table of ['messages', 'log', 'inbox', 'caller_event_ids', 'webhook_attempts', 'consumer_failures']) {
      expect([small[table].removed, large[table].removed], table).toEqual([EXPIRED, EXPIRED]);
    }
    expect(large.event_index.removed).toBeGreaterThan(0);
    for (const [table, { read }] of Object.entries(large)) {
      expect(read, table).toBeLessThan(2 * small[table].read + 1000);
      expect(read, table).toBeLessThan(35 * EXPIRED);
    }
  });
});
