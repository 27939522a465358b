import sql, { type Sql } from 'sql-template-tag';
import { v5 as uuidv5 } from 'uuid';
import { call } from '../db/call.js';
import type { Database } from '../db/database.js';
import type { Message } from '../event/message.js';
import type { Origin } from '../event/origin.js';
import { readVersions } from '../event/versions.js';
import { arrayOf, claiming } from './claim.js';
import { type Received, timeOf } from './result.js';

export const LOWER_CASE_UUID: RegExp = /^[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}$/;
/** The database's own timeouts come a little after the handler's deadline, and only matter if that cannot fire. */
const TIMEOUT_MARGIN = 1000;

export const NO_REPEATS: ReadonlySet<string> = new Set();

/** How an event ended if no handler ran. */
export type InboxOutcome = 'in_snapshot' | 'out_of_order' | 'discarded' | 'expired' | 'erased';

/**
 * An event's identity is its source and id, and the versions of one emit share that of the lowest. Our own ids stand
 * for themselves, which keeps the index in time order.
 */
export function inboxKey(
  expectedSource: string,
  message: Pick<Message, 'source' | 'id' | 'type' | 'versions'>,
): string {
  const { source, versions } = message;
  const id = (versions && readVersions(versions, message)?.[0]?.id) || message.id;
  if (source === expectedSource && LOWER_CASE_UUID.test(id)) return id;
  return uuidv5(JSON.stringify([source, id]), uuidv5.URL);
}

export interface RecordedFailure extends Origin {
  readonly key: string;
  readonly attempt: number;
  readonly error: string;
}

export class RebuildIntervened extends Error {}

/** One consumer's record of what it has handled, and of what failed. */
export class Inbox {
  readonly consumerId: number;
  readonly #db: Database;

  constructor(db: Database, consumerId: number) {
    this.#db = db;
    this.consumerId = consumerId;
  }

  /**
   * The first statement of a handler's transaction. `repeatsIn` reads its result. A consumer that can be rebuilt
   * gives the count of gaps with which it read its snapshot's `writeSeq`.
   */
  claim(batch: readonly Received[], attempt: number, deadline: number, gapsClosed?: number): Sql {
    const keys = batch.map(({ key }) => key);
    const timeout = databaseTimeout(this.#db, deadline);
    const orders = batch.some(({ delivery }) => delivery.message.orderingKey)
      ? batch.map((received) => ({ key: received.delivery.message.orderingKey, time: timeOf(received) }))
      : undefined;
    return this.#admitted(claiming({ consumer: this.consumerId, keys, attempt, timeout, orders }), gapsClosed);
  }

  repeatsIn(rows: readonly unknown[]): ReadonlySet<string> {
    const { repeats } = rows[0] as { repeats: string | null };
    if (repeats === null) throw new RebuildIntervened();
    return repeats === '' ? NO_REPEATS : new Set(repeats.split(','));
  }

  /** For handlers without a transaction, which look first and record afterwards. */
  async handledAmong(keys: readonly string[], gapsClosed?: number): Promise<ReadonlySet<string>> {
    // Given "key = any", Postgres reads all the rows of a consumer that is newer than the statistics.
    const handled = sql`(
      select coalesce(string_agg((select key::text from postrider.inbox where consumer_id = ${this.consumerId} and key = k), ','), '')
      from unnest(${arrayOf(keys)}::uuid[]) k)`;
    return this.repeatsIn(await this.#db.query(this.#admitted(handled, gapsClosed)));
  }

  /** `null` says that they were handled under another key. */
  async close(keys: readonly string[], outcome: InboxOutcome | null): Promise<void> {
    await this.#db.query(sql`select ${call('close_in_inbox', { consumer: this.consumerId, keys, outcome })}`);
  }

  /** Forgets those of the events that a replay asked to run again, and returns their keys. */
  async reopen(events: readonly { key: string; time: number }[]): Promise<Set<string>> {
    const args = {
      consumer: this.consumerId,
      keys: events.map(({ key }) => key),
      times: events.map(({ time }) => time),
    };
    const rows = await this.#db.query<{ key: string }>(sql`select key from ${call('reopen', args)} key`);
    return new Set(rows.map(({ key }) => key));
  }

  async recordFailures(failures: readonly RecordedFailure[]): Promise<void> {
    await this.#db.query(sql`
      insert into postrider.consumer_failures (failed_at, key, consumer_id, attempt, error, selectors)
      select postrider.now(), key, ${this.consumerId}, attempt, error, postrider.selectors_of(source, organization, subject)
      from json_to_recordset(${JSON.stringify(failures)}) f(key uuid, attempt int, error text, source text, organization text, subject text)`);
  }

  #admitted(repeats: Sql, gapsClosed: number | undefined): Sql {
    if (gapsClosed === undefined) return sql`select ${repeats} as repeats`;
    const admitted = call('admit', { consumer: this.consumerId, gaps_closed: gapsClosed });
    return sql`select case when ${admitted} then ${repeats} end as repeats`;
  }
}

/** PGlite has no other process to protect, and would not survive the end of its one session. */
export function databaseTimeout(db: Database, deadline: number): number {
  return db.embedded ? 0 : deadline + TIMEOUT_MARGIN;
}
