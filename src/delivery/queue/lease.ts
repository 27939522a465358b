import sql, { empty, type Sql } from 'sql-template-tag';
import { call } from '../../db/call.js';
import type { Database } from '../../db/database.js';
import type { Lease, Outcome, Settlement, Taken } from '../source.js';
import { deliveriesOf, type LeasedBatch, readLeased } from './leased.js';
import type { SharedReads } from './shared-reads.js';
import type { StoredDelivery } from './stored.js';

export const LEASE_DURATION = 30_000;

// A larger result could fill the socket while the queue is locked, and a frozen reader would then hold the lock.
const READ_WITH_TAKE_BYTES = 32 * 1024;

const WITHOUT_SYNC = sql`, set_config('synchronous_commit', 'off', true)`;

/** An SQL expression that is evaluated with a settlement, atomically, and only if the lease still holds. */
export type Alongside<Result extends Outcome = Outcome> = (
  settlements: readonly Settlement<Result | Outcome, StoredDelivery>[],
) => Sql | undefined;

export interface QueueReader<Result extends Outcome> {
  readonly id: number;
  /** An SQL function that stands in for `postrider.take`, and the arguments that it has beyond that one's. */
  readonly take?: { readonly name: string; readonly also?: Record<string, unknown> } | undefined;
  readonly alongside?: Alongside<Result> | undefined;
  /**
   * Its work is recorded by a durable commit in this database, which also saves all that came before. Takes and plain
   * acknowledgements then need not wait for the disk: a crash that undoes one only brings a repeat.
   */
  readonly commitsHere?: boolean | undefined;
  /** Set where other readers in this process are likely to lease the same messages. */
  readonly sharedReads?: SharedReads | undefined;
}

interface TakeRow extends Omit<LeasedBatch, 'packed'> {
  readonly o_lease: string | null;
  readonly o_bytes: number;
  readonly o_next_in: number | null;
  readonly packed: string | null;
}

/** Positions that follow on, and that stay in the queue in one state. */
interface KeptRun {
  readonly first: number;
  last: number;
  readonly delay: number | null;
  readonly failures: number;
  readonly interruptions: number;
}

export async function takeFromQueue<Result extends Outcome = Outcome>(
  db: Database,
  reader: QueueReader<Result>,
  limit: number,
): Promise<Taken<Result>> {
  const { id: queue, take } = reader;
  const rows = await db.query<TakeRow>(sql`
    select t.*, b.*${reader.commitsHere ? WITHOUT_SYNC : empty}
    from ${call(take?.name ?? 'take', { queue, limit, duration: LEASE_DURATION, ...take?.also })} t
    left join postrider.leased(case when t.o_bytes <= ${READ_WITH_TAKE_BYTES} then t.o_lease end) b on true`);
  const { o_lease: lease, o_bytes: bytes, o_next_in, packed } = rows[0] as TakeRow;
  const nextIn = o_next_in === null ? undefined : Math.max(0, o_next_in);
  if (lease === null) return { nextIn };
  const deliveries =
    packed === null
      ? await readLeased(db, lease, bytes, reader.sharedReads)
      : deliveriesOf(db, lease, rows as LeasedBatch[]);
  return deliveries.length === 0 ? { nextIn: 0 } : { lease: new QueueLease(db, reader, lease, deliveries), nextIn };
}

export class QueueLease<Result extends Outcome> implements Lease<Result> {
  readonly deliveries: readonly StoredDelivery[];
  readonly duration: number = LEASE_DURATION;
  readonly #db: Database;
  readonly #reader: QueueReader<Result>;
  readonly #lease: string;
  #unsettled: number;

  constructor(db: Database, reader: QueueReader<Result>, lease: string, deliveries: readonly StoredDelivery[]) {
    this.#db = db;
    this.#reader = reader;
    this.#lease = lease;
    this.deliveries = deliveries;
    this.#unsettled = deliveries.length;
  }

  extend(): Promise<boolean> {
    return this.#holds(
      call('extend_leases', { queue: this.#reader.id, leases: [this.#lease], duration: this.duration }),
    );
  }

  async settle(settlements: readonly Settlement<Result | Outcome>[]): Promise<boolean> {
    const allDone = settlements.length === this.#unsettled && settlements.every(({ outcome }) => leaves(outcome));
    const settle = call('settle', { queue: this.#reader.id, lease: this.#lease, ...(!allDone && inRuns(settlements)) });
    const effect = this.#reader.alongside?.(settlements as readonly Settlement<Result, StoredDelivery>[]);
    const held = effect
      ? await this.#holds(sql`case when ${settle} then num_nulls(${effect}) >= 0 end`)
      : await this.#holds(settle, allDone && this.#reader.commitsHere ? WITHOUT_SYNC : empty);
    this.#unsettled -= settlements.length;
    return held;
  }

  async #holds(expression: Sql, also: Sql = empty): Promise<boolean> {
    return (await this.#db.queryOne<{ held: boolean | null }>(sql`select ${expression} as held${also}`)).held === true;
  }
}

function leaves(outcome: Outcome): boolean {
  return outcome.kind === 'ack' || (outcome.kind === 'dead' && !outcome.holdsKey);
}

/** Neighbours with one fate stay in one row. A failed message always gets its own, so that it can be found again. */
function inRuns(settlements: readonly Settlement[]): { done: string; kept: string } {
  const done: string[] = [];
  const kept: KeptRun[] = [];
  const byPosition = settlements.toSorted((a, b) => Number(a.delivery.messageId) - Number(b.delivery.messageId));
  for (const { delivery, outcome } of byPosition) {
    const position = Number(delivery.messageId);
    if (outcome.kind === 'ack' || leaves(outcome)) {
      done.push(`[${position},${position}]`);
      continue;
    }
    const released = outcome.kind === 'release';
    const delay = outcome.kind === 'dead' ? null : (outcome.delay ?? 0);
    const failures = delivery.attempt - Number(released);
    const interruptions = delivery.interruptions + Number(released && outcome.interrupted === true);
    const run = kept.at(-1);
    const alike = run?.failures === 0 && failures === 0 && run.delay === delay && run.interruptions === interruptions;
    if (alike && run.last === position - 1) run.last = position;
    else kept.push({ first: position, last: position, delay, failures, interruptions });
  }
  return { done: `{${done.join(',')}}`, kept: JSON.stringify(kept) };
}
