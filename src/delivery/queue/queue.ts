import { randomUUID } from 'node:crypto';
import sql, { type Sql } from 'sql-template-tag';
import { call } from '../../db/call.js';
import type { Database } from '../../db/database.js';
import type { Watch } from '../../db/wakeups.js';
import type { Backlog, Delivery, Outcome, Settlement, Source, Taken } from '../source.js';
import { type Alongside, LEASE_DURATION, QueueLease, type QueueReader, takeFromQueue } from './lease.js';
import { packAll, type StoredDelivery } from './stored.js';

interface Copied {
  readonly n: number;
  readonly o_position: number;
  readonly o_message_id: number;
}

/** A queue that one job reads, and knows by name. It is created on first use. */
export class Queue implements Source {
  readonly db: Database;
  readonly name: string;
  readonly id: () => Promise<number>;
  readonly #alongside: Alongside | undefined;
  #stopping = false;

  constructor(db: Database, name: string, alongside?: Alongside) {
    this.db = db;
    this.name = name;
    this.id = db.oncePerOpening(() => this.#ask<number>(call('ensure_queue', { name })));
    this.#alongside = alongside;
  }

  async take(limit: number, how?: Pick<QueueReader<Outcome>, 'take' | 'commitsHere' | 'sharedReads'>): Promise<Taken> {
    return takeFromQueue(this.db, { ...(await this.#reader()), ...how }, limit);
  }

  watch(wake: () => void): Watch {
    const watch = this.db.wakeups.watch(this.name, wake);
    this.#stopping = false;
    return {
      get live() {
        return watch.live;
      },
      close: () => {
        this.#stopping = true;
        watch.close();
      },
    };
  }

  /** Those of the keys that have a message in the queue. */
  async heldKeys(keys: readonly string[]): Promise<Set<string>> {
    if (keys.length === 0) return new Set();
    const held = call('keys_in_queue', { queue: await this.id(), keys });
    return new Set(await this.#ask<string[]>(sql`to_json(array(select ${held}))`));
  }

  /** Adds a broker's messages, each behind the others of its key. */
  async copyIn(deliveries: readonly Delivery[]): Promise<void> {
    await this.#copy(deliveries, null);
  }

  /** Adds a broker's messages, and settles them as if they had been taken from here. */
  async copyInAndSettle(settlements: readonly Settlement[]): Promise<void> {
    const lease = randomUUID();
    const deliveries = settlements.map(({ delivery }) => delivery);
    const copies = (await this.#copy(deliveries, lease)).map(({ n, o_position, o_message_id }) => {
      const { delivery, outcome } = settlements[n - 1] as Settlement;
      const stored = { messageId: String(o_position), storedId: String(o_message_id), storedIn: this.db, lease };
      return { delivery: { ...delivery, ...stored }, outcome };
    });
    const leased = copies.map(({ delivery }) => delivery);
    if (leased.length > 0) await new QueueLease(this.db, await this.#reader(), lease, leased).settle(copies);
  }

  /** Counts a failure that stands only if this process dies. False if the delivery's lease is lost. */
  async spendAttempt({ lease, messageId: position }: StoredDelivery): Promise<boolean> {
    return this.#ask(call('spend_attempt', { queue: await this.id(), lease, position }));
  }

  async markServed(): Promise<void> {
    await this.#ask(call('mark_served', { queue: await this.id() }));
  }

  /** Whether it was served in that many milliseconds. If not, health shows that work is being refused. */
  async acceptsWork(servedWithin: number): Promise<boolean> {
    return this.#ask(call('accepts_work', { queue: await this.id(), served_within: servedWithin }));
  }

  async #copy(deliveries: readonly Delivery[], lease: string | null): Promise<Copied[]> {
    const facts = deliveries.map(({ message, messageId, publishedAt, attempt, interruptions }) => ({
      name: `${messageId} ${message.source} ${message.id}`,
      published: publishedAt,
      failures: attempt - 1,
      interruptions,
    }));
    const packed = packAll(deliveries.map(({ message }) => message));
    const args = { queue: await this.id(), packed, facts: JSON.stringify(facts), lease, duration: LEASE_DURATION };
    return this.db.query<Copied>(sql`select * from ${call('copy_in', args)}`);
  }

  async #reader(): Promise<QueueReader<Outcome>> {
    const alongside: Alongside = (settlements) => {
      const effect = this.#alongside?.(settlements);
      // What a settlement makes due is for other readers now, and they would not look before their next poll.
      return this.#stopping ? sql`num_nulls(${effect ?? sql`null`}, postrider.wake(${this.name}))` : effect;
    };
    return { id: await this.id(), alongside };
  }

  async #ask<Answer>(expression: Sql): Promise<Answer> {
    return (await this.db.queryOne<{ answer: Answer }>(sql`select ${expression} as answer`)).answer;
  }
}

export interface QueueBacklog extends Backlog {
  /** Pushes are refused, because neither `start()` nor `runDue()` serves it. */
  readonly refusing: boolean;
}

/** A queue that does not exist is empty. */
export function queueBacklog(db: Database, name: string): Promise<QueueBacklog> {
  return db.queryOne<QueueBacklog>(sql`
    select messages, coalesce(-postrider.milliseconds_until(oldest), 0) as "oldestAge",
      exists (select from postrider.queue_state(id) where refusing) as refusing
    from postrider.queue_id(${name}) id, postrider.backlog(id)`);
}

export async function dropQueue(db: Database, name: string): Promise<void> {
  await db.query(sql`select postrider.drop_queue(postrider.queue_id(${name}))`);
}
