import sql from 'sql-template-tag';
import { call } from '../db/call.js';
import type { Job, Progress, Step } from '../delivery/job.js';
import type { Runtime } from '../runtime.js';
import type { Outlet } from '../transport/outlet.js';
import { ScanFloor } from './scan-floor.js';

interface Round {
  readonly o_count: number;
  readonly o_last: number | null;
  readonly o_more: boolean;
  readonly o_scheduled_in: number | null;
}

// Resting 2 ms an event dies away below 500 events a second, and grows to the cap above it.
const REST_PER_EVENT = 2;
const MAX_REST = 50;
/** The poll finds what this process did not commit. It leaves a tenth of the second that a scheduled event may be late. */
const POLL_INTERVAL = 900;

/** Moves committed events out of the outbox, a batch to a statement, so that a kill leaves each in one place. */
export class Relay implements Job {
  readonly name = 'relay';
  readonly pollInterval = POLL_INTERVAL;
  /** Hears at each step how many milliseconds are left until the next scheduled event, if there is one. */
  onScheduled: ((dueIn: number) => void) | undefined;
  readonly #runtime: Runtime;
  readonly #system: Outlet;
  readonly #external: Outlet;
  readonly #floor: ScanFloor;

  constructor(runtime: Runtime, system: Outlet, external: Outlet) {
    this.#runtime = runtime;
    this.#system = system;
    this.#external = external;
    this.#floor = new ScanFloor(runtime.db);
  }

  async step(): Promise<Step> {
    const {
      o_count: count,
      o_more: more,
      o_scheduled_in: dueIn,
    } = await this.#move().catch((error: unknown) => {
      this.#floor.reset();
      throw error;
    });
    if (dueIn !== null) this.onScheduled?.(dueIn);
    if (count === 0) return { worked: false };
    this.#runtime.meters.relayed += count;
    this.#runtime.logger.debug({ events: count }, 'relayed');
    for (const outlet of [this.#system, this.#external]) if (outlet.mayHoldMessages) outlet.loop.wake();
    if (more) return { worked: true, nextIn: 0 };
    return { worked: true, restFor: count > 1 ? Math.min(MAX_REST, count * REST_PER_EVENT) : 0 };
  }

  /** The database may be another by the next step. */
  forget(): void {
    this.#floor.reset();
  }

  async follow(): Promise<(caughtUp: boolean) => Promise<Progress>> {
    const { db, identity } = this.#runtime;
    let last: number | null = null;
    return async (caughtUp) => {
      if (caughtUp) return 'done';
      const [left] = await db.query<{ position: number }>(sql`
        select position from postrider.outbox
        where source = ${identity.source} and position <= ${last ?? Number.MAX_SAFE_INTEGER}
        order by position desc limit 1`);
      last ??= left?.position ?? null;
      return left ? 'pending' : 'done';
    };
  }

  async #move(): Promise<Round> {
    const { source, topic, direct } = this.#system.target;
    const topics = { system_topic: topic, external_topic: this.#external.target.topic };
    const round = await this.#runtime.db.queryOne<Round>(sql`
      select * from ${call('relay', { source, from: this.#floor.position, ...topics, direct })}`);
    await this.#floor.advance(round.o_last, round.o_more);
    return round;
  }
}
