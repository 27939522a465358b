import { expect, test } from 'vitest';
import { countingPool } from './support/counted-rows.js';
import { testDatabase } from './support/database.js';
import { commit, instance, issueOpened, noteAdded, notes, ORGANIZATION, WEBHOOKS } from './support/instance.js';
import { describeWithPostgres } from './support/needs.js';

describeWithPostgres('before the messages have statistics, as after a restore', () => {
  const STORED = 60_000;

  test.each([
    ['a search reads one page', (farm) => farm.events.search(), STORED / 10],
    ['a tail that is far behind reads one stretch', (farm) => farm.events.follow({ cursor: '1' }), STORED],
    ['an erasure reads each of them once', (farm) => farm.previewErasure({ organization: 'acme' }), STORED * 6],
  ])('%s', async (_name, call, most) => {
    const { url, query } = await testDatabase();
    await query('alter table postrider.messages set (autovacuum_enabled = off)');
    await query(`
      insert into postrider.messages (stored_at, type, event_id, source, body)
      select now(), 'note.added.v1', n, '//moonitoring.com/farm', '{}' from generate_series(1, ${STORED}) n`);
    await query('vacuum postrider.messages');
    const { pool, rowsFor } = countingPool(url);
    const farm = instance(pool);
    await farm.migrate();
    expect(await rowsFor(() => call(farm))).toBeLessThan(most);
  });

  test('expiring linked versions takes work in proportion to their number', async () => {
    const LINKED = 4000;
    const { url, query, count, advance } = await testDatabase();
    await query(`
      alter table postrider.messages set (autovacuum_enabled = off);
      insert into postrider.messages (stored_at, type, event_id, source, versions, body)
      select now(), 'a', '', '', (n + 1) / 2, '' from generate_series(1, ${LINKED}) n;
      create table postrider.held as select generate_series(4, ${LINKED}, 4)::bigint as message_id`);
    await advance('2h');
    const { pool, rowsFor } = countingPool(url);
    const farm = instance(pool);
    await farm.migrate();
    expect(await rowsFor(() => farm.runDue())).toBeLessThan(200 * LINKED);
    expect(await count('postrider.messages')).toBe(LINKED / 2);
  });
});

describeWithPostgres('with statistics from before a table grew', () => {
  const GROWN = 20_000;
  const EACH = `from generate_series(1, ${GROWN}) n`;
  const TABLES = [
    'inbox',
    'dead_letters',
    'consumer_failures',
    'webhook_failures',
    'webhook_attempts',
    'scheduled_events',
  ];
  const letters = (consumer) => `
    insert into postrider.dead_letters (dead_at, message_id, key, consumer_id, attempts, type, error)
    select now(), 1000000 + n, md5('dead' || n)::uuid, ${consumer}, 1, 'a', '' ${EACH}`;
  const failures = (consumer, age = '0') => `
    insert into postrider.consumer_failures (failed_at, key, consumer_id, attempt, error)
    select now() - interval '${age}', md5(n::text)::uuid, ${consumer}, 1, '' ${EACH}`;
  const handled = (consumer) => `
    insert into postrider.inbox (handled_at, key, consumer_id, attempt) select now(), md5(n::text)::uuid, ${consumer}, 1 ${EACH}`;

  /** The statistics are taken after `before`. The instance has consumers 1 and 2, and the first needs no transaction. */
  async function analyzedAfter(before = 'select') {
    const database = await testDatabase();
    const { url, query } = database;
    const { pool, rowsFor } = countingPool(url);
    const farm = instance(pool, { webhooks: WEBHOOKS });
    farm.consumeBatch({ name: 'notes', events: [noteAdded], transaction: false }, () => {});
    farm.consumeBatch({ name: 'others', events: [issueOpened] }, () => {});
    await farm.runDue();
    for (const table of TABLES) await query(`alter table postrider.${table} set (autovacuum_enabled = off)`);
    await query(before);
    await query('vacuum analyze');
    return { ...database, farm, rowsFor };
  }

  test('a new consumer without a transaction looks up only the events in hand', async () => {
    const { query, farm, rowsFor } = await analyzedAfter(handled(2));
    await query(handled(1));
    await commit(farm, noteAdded, notes(50));
    expect(await rowsFor(() => farm.runDue())).toBeLessThan(GROWN);
  });

  test("an erasure looks up only its own events among a new consumer's failures and dead letters", async () => {
    const { query, rowsFor } = await analyzedAfter(`${letters(2)}; ${failures(2)}`);
    await query(`${letters(1)}; ${failures(1)}`);
    const erasing =
      'select postrider.erase_for_consumer(1, array_agg(n), array_agg(gen_random_uuid())) from generate_series(1, 20) n';
    expect(await rowsFor(erasing)).toBeLessThan(GROWN);
  });

  test("an erasure goes through its ids once for all of an endpoint's replies", async () => {
    const { query, rowsFor } = await analyzedAfter();
    await query(`
      insert into postrider.webhook_attempts (subscription_id, recorded_at, succeeded, ages, durations, attempts, statuses,
        excerpts, message_ids, message_span, event_stems)
      select md5('')::uuid, now(), false, '{0}', '{0}', '{1}', '{500}', '{down}', array[2 * n], int8range(2 * n, 2 * n + 1), '{}' ${EACH}`);
    const erasing = `select postrider.erase_excerpts(array_agg(n)) from generate_series(1, ${2 * GROWN}, 20) n`;
    expect(await rowsFor(erasing)).toBeLessThan(10 * GROWN);
  });

  test('expiring old failures looks up one dead letter for each', async () => {
    const closed = `${letters(1)} limit 1000; update postrider.dead_letters set message_id = null`;
    const { query, advance, count, farm, rowsFor } = await analyzedAfter(closed);
    await query(`${letters(1)} offset 1000 limit 2000; ${failures(1, '1 year')} limit 2000`);
    await advance('1d');
    expect(await rowsFor(() => farm.runDue())).toBeLessThan(200_000);
    expect(await count('postrider.consumer_failures')).toBe(0);
  });

  test('dropping an undelivered webhook event reads none of the newer ones', async () => {
    const rows = (undelivered) => `
      insert into postrider.webhook_failures (subscription_id, identity, message_id, position, failed_at, undelivered)
      select md5('')::uuid, n || '${undelivered}', n, n, now() - interval '1 year' * (n = 1)::int, ${undelivered} ${EACH}`;
    const { query, advance, count, farm, rowsFor } = await analyzedAfter(rows(false));
    await query(rows(true));
    await advance('1d');
    expect(await rowsFor(() => farm.runDue())).toBeLessThan(GROWN);
    expect(await count('postrider.webhook_failures where undelivered')).toBe(GROWN - 1);
  });

  test("a look at a consumer's state reads none of its dead letters that have no key", async () => {
    const { query, farm, rowsFor } = await analyzedAfter();
    await query(letters(1));
    expect(await rowsFor(() => farm.runDue())).toBeLessThan(GROWN);
  });

  test('cancelling reads only the event that waits under the key', async () => {
    const schedule = `
      insert into postrider.scheduled_events
        (due_at, scheduled_at, keyed, has_caller_ids, source, schedule_key, event_id, types, external_types, packed)
      select now() + '1 year', now(), false, false, 'source', n, n, '{}', '{}', '' ${EACH}`;
    const { query, rowsFor } = await analyzedAfter(`${schedule} limit 1`);
    await query(`${schedule} offset 1`);
    expect(await rowsFor(`select postrider.cancel_scheduled('source', '7')`)).toBeLessThan(10);
  });

  test('closing dead letters does not keep the plan from when there were few', async () => {
    const { query, rowsFor } = await analyzedAfter();
    const closing = (first, last) => `
      select postrider.close_dead_letters((select queue_id from postrider.consumers where id = 1), array_agg(n), 'discarded')
      from generate_series(${first}, ${last}) n`;
    await query(`${letters(1)} limit 10`);
    await rowsFor(closing(1, 10));
    await query(`${letters(1)} offset 10`);
    expect(await rowsFor(closing(11, 30))).toBeLessThan(GROWN);
  });
});

describeWithPostgres('with a long backlog', () => {
  test('each step of a large erasure reads only its own part of the queue', async () => {
    const QUEUED = 40_000;
    const { url, query } = await testDatabase();
    await query(`
      insert into postrider.messages (stored_at, type, event_id, source, organization, body)
      select now(), 'a', n, '//moonitoring.com/farm', case when n <= 100 then '${ORGANIZATION}' end, '{}' from generate_series(1, ${QUEUED}) n;
      insert into postrider.queues (name, last_position, size) values ('long', ${QUEUED}, ${QUEUED});
      insert into postrider.batches (queue_id, position, enqueued_at, bytes, key, message_ids)
      select 1, n, now(), 1, n % 100, array[n] from generate_series(1, ${QUEUED}) n`);
    await instance(url).erase({ organization: ORGANIZATION });
    expect(await countingPool(url).rowsFor(`select count(*) from postrider.holders('{1,50,100}')`)).toBeLessThan(
      QUEUED / 10,
    );
  });
});
