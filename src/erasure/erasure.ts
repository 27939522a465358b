import { setTimeout as sleep } from 'node:timers/promises';
import sql, { raw, type Sql } from 'sql-template-tag';
import { channelOf } from '../consumer/registration.js';
import { call } from '../db/call.js';
import type { Database } from '../db/database.js';
import { ago } from '../db/time.js';
import type { Chore } from '../delivery/chores.js';
import type { Runtime } from '../runtime.js';
import { DAY, MINUTE } from '../support/duration.js';
import type { Store } from '../transport/transport.js';
import { clearLeftovers, type Removed } from './leftovers.js';
import { type Scan, scanMessages } from './scan.js';
import { type ErasureSelector, type Selection, selectionOf } from './selector.js';

/** A place where the data may remain. */
export interface Unreached {
  /** A sentence. */
  readonly what: string;
  /** It is gone by then without anyone's help. Null if it does not expire, or that cannot be known. */
  readonly until: Date | null;
}

export interface ErasurePreview {
  /** Stored events. The versions and copies of one emit count as one. */
  readonly events: number;
  /** Events that wait for their time. */
  readonly scheduled: number;
}

export interface Erasure extends ErasurePreview {
  /** Deliveries to consumers and webhook subscriptions that still waited or were dead letters. */
  readonly discarded: number;
  /** Handlers' error texts. */
  readonly errors: number;
  /** Excerpts of webhook endpoints' replies. */
  readonly excerpts: number;
  readonly unreached: readonly Unreached[];
}

export interface Erasing {
  /**
   * Removes the data of the selected events for good, with their errors and the replies to them. It covers the events
   * from before the call, and is safe to repeat.
   *
   * @example
   * const { events, unreached } = await shop.erase({ organization: 'acme', subject: 'customer-42' });
   */
  erase(selector: ErasureSelector): Promise<Erasure>;
  /**
   * Counts what `erase()` would remove, and changes nothing.
   *
   * @example
   * const { events, scheduled } = await shop.previewErasure({ organization: 'acme' });
   */
  previewErasure(selector: ErasureSelector): Promise<ErasurePreview>;
}

const ROWS_PER_STEP = 2000;
/** The wait for work under way is short, as the caller may be the very handler that has an erased event in hand. */
const IN_HAND = { looks: 5, pause: 200 };
const FINISH_EVERY = 10 * MINUTE;
/** A broker keeps a message for at most 31 days, and then as long again on a dead-letter topic. */
const TOMBSTONE_RETENTION = 62 * DAY;

/** `refreshConsumers` tells those of this process, which need not wait for the notification. */
export function erasingOf(runtime: Runtime, refreshConsumers: () => void): Erasing {
  runtime.chores.add(finishing(runtime));
  return {
    erase: async (selector) => erase(runtime, selectionOf(runtime.identity, 'erase()', selector), refreshConsumers),
    previewErasure: async (selector) => preview(runtime, selectionOf(runtime.identity, 'previewErasure()', selector)),
  };
}

async function erase(runtime: Runtime, selection: Selection, refreshConsumers: () => void): Promise<Erasure> {
  const stores = await runtime.transport.stores();
  const removed: Removed = { discarded: 0, errors: 0, excerpts: 0 };
  const found = new Set<string>();
  const scans = new Map<Database, Scan>();
  let scheduled = 0;
  // These go first, as one that is released meanwhile becomes a message.
  for (const db of databasesOf(runtime, stores)) {
    scheduled += await inSteps(db, 'scheduled_events', selection.matches, sql`delete from postrider.scheduled_events`);
  }
  const cutoff = await timeOf(runtime.db);
  for (const db of databasesOf(runtime, stores)) {
    scans.set(db, { selection, cutoff, storedBy: db === runtime.db ? cutoff : await timeOf(db), blank: true, found });
  }
  for (const db of scans.keys()) await leaveTombstone(runtime, db, selection, cutoff);
  refreshConsumers();

  let inHand = 0;
  for (const [db, scan] of scans) {
    await admitWaiting(db);
    await scanMessages(db, scan, await scanMessages(db, scan));
    inHand += await clearPatiently(db, removed);
    removed.errors += await eraseOutliving(db, scan);
  }
  runtime.meters.erasures++;
  runtime.meters.erasedEvents += found.size + scheduled;
  const result = { events: found.size, scheduled, ...removed };
  runtime.logger.info(result, 'events were erased');
  return { ...result, unreached: unreachedOf(stores, inHand, Date.parse(cutoff)) };
}

async function preview(runtime: Runtime, selection: Selection): Promise<ErasurePreview> {
  const found = new Set<string>();
  let scheduled = 0;
  for (const db of databasesOf(runtime, await runtime.transport.stores())) {
    const now = await timeOf(db);
    await scanMessages(db, { selection, cutoff: now, storedBy: now, blank: false, found });
    const { count } = await db.queryOne<{ count: number }>(sql`
      select count(*) from postrider.scheduled_events where ${selection.matches}`);
    scheduled += count;
  }
  return { events: found.size, scheduled };
}

function databasesOf({ db }: Runtime, stores: readonly Store[]): Database[] {
  return [db, ...stores.flatMap((store) => ('database' in store ? store.database : []))];
}

/** As text, which keeps its microseconds. */
async function timeOf(db: Database): Promise<string> {
  return (await db.queryOne<{ now: string }>(sql`select to_json(postrider.now()) as now`)).now;
}

async function leaveTombstone({ identity }: Runtime, db: Database, { hash }: Selection, cutoff: string): Promise<void> {
  await db.query(sql`
    with left_here as (
      insert into postrider.tombstones as t values (${hash}, ${cutoff})
      on conflict (selector) do update set erased_at = greatest(t.erased_at, excluded.erased_at))
    select postrider.wake(${channelOf(identity, '')} || subscription) from postrider.consumers where domain = ${identity.domain}`);
}

/** A given id is remembered with its event's organization, which the relay would no longer find in a blank message. */
async function admitWaiting(db: Database): Promise<void> {
  const outboxes = await db.query<{ source: string; through: number }>(sql`
    select source, max(position) as through from postrider.outbox where has_caller_ids group by source`);
  for (const outbox of outboxes) {
    let after: number | null = 0;
    while (after !== null) {
      ({ after } = await db.queryOne<{ after: number | null }>(
        sql`select ${call('admit_waiting', { ...outbox, after })} as after`,
      ));
    }
  }
}

async function clearPatiently(db: Database, removed: Removed): Promise<number> {
  for (let look = 1; ; look++) {
    const inHand = await clearLeftovers(db, removed);
    if (inHand === 0 || look === IN_HAND.looks) return inHand;
    await sleep(IN_HAND.pause);
  }
}

/** Errors and given ids are kept for longer than their messages. It returns the number of errors. */
async function eraseOutliving(db: Database, { selection, storedBy }: Scan): Promise<number> {
  if (selection.wholeOrganization) {
    const hashing = sql`update postrider.caller_event_ids set organization = postrider.hashed_organization(organization)`;
    await inSteps(db, 'caller_event_ids', selection.wholeOrganization, hashing);
  }
  const failures = sql`selectors @> array[${selection.hash}] and failed_at <= ${storedBy}`;
  const blanking = sql`update postrider.consumer_failures set error = 'erased', selectors = null`;
  return inSteps(db, 'consumer_failures', failures, blanking);
}

/** Makes a change after which a row no longer matches, until none does. It returns how many rows there were. */
async function inSteps(db: Database, table: string, condition: Sql, change: Sql): Promise<number> {
  for (let total = 0; ; ) {
    const { count } = await db.queryOne<{ count: number }>(sql`
      with changed as (
        ${change} where ctid = any (array(select ctid from postrider.${raw(table)} where ${condition} limit ${ROWS_PER_STEP} for update))
        returning 1)
      select count(*) from changed`);
    if (count === 0) return total;
    total += count;
  }
}

function unreachedOf(stores: readonly Store[], inHand: number, now: number): Unreached[] {
  const unreached = stores.flatMap((store): Unreached[] => {
    if (!('keepsFor' in store)) return [];
    const what = `${store.label} cannot delete single messages, and keeps its copies until they expire. Consumers here drop them.`;
    return [{ what, until: new Date(now + store.keepsFor) }];
  });
  if (stores.length > 0) {
    const what =
      'Systems with a database of their own may have copies, such as dead letters. Erase in each of them too.';
    unreached.push({ what, until: null });
  }
  if (inHand > 0) {
    const what = `Handlers or webhook requests had ${inHand} of the events in hand. What they leave is cleared within 10 minutes of their end.`;
    unreached.push({ what, until: null });
  }
  return unreached;
}

/** Clears what work under way or a crash has left, and lets old tombstones go. */
function finishing(runtime: Runtime): Chore {
  return {
    name: 'erasure',
    every: FINISH_EVERY,
    async run() {
      const { known } = await runtime.db.queryOne<{ known: boolean }>(sql`
        select exists (select from postrider.tombstones) as known`);
      if (!known) return undefined;
      for (const db of databasesOf(runtime, await runtime.transport.stores()).reverse()) {
        await clearLeftovers(db, { discarded: 0, errors: 0, excerpts: 0 });
        await db.query(sql`delete from postrider.tombstones where erased_at < ${ago(TOMBSTONE_RETENTION)}`);
      }
      return undefined;
    },
  };
}
