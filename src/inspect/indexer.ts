import sql, { type Sql } from 'sql-template-tag';
import { call } from '../db/call.js';
import { survivors } from '../db/writers.js';
import type { Chore } from '../delivery/chores.js';
import type { Job, Step } from '../delivery/job.js';
import { EXPIRY_FRONTIER } from '../delivery/queue/expiry.js';
import { type Visit, walkChores } from '../delivery/walk.js';
import type { Runtime } from '../runtime.js';
import { MINUTE, SECOND } from '../support/duration.js';
import { type Horizon, horizonOf } from './horizon.js';

const MESSAGES_PER_STRETCH = 500;
const STRETCHES_PER_STEP = 4;
/** While this process carries events, it rests this many times as long as it indexes. A burst is mostly waited out. */
const REST = { inBurst: 30, underSteadyLoad: 3 };
const LONGEST_BURST = MINUTE;
const MAX_REST = 2 * SECOND;

/** Every message up to this id is in the index. */
export const INDEXED_THROUGH: Sql = sql`(select coalesce(max(last_id), 0) from postrider.event_index where fields = 0)`;

/** Keeps the search index up, for all systems in the database. Less than a stretch is left for searches to scan. */
export class Indexer implements Job {
  readonly name = 'event index';
  readonly pollInterval = 10 * SECOND;
  readonly #runtime: Runtime;
  /** Waits for its writers, so that the index also advances when there is never a moment without one. */
  #candidate: Horizon | undefined;
  #carried = '';
  #behindSince: number | undefined;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  async step(): Promise<Step> {
    const step = await this.#index();
    if (step.nextIn === undefined) this.#behindSince = undefined;
    return step;
  }

  async #index(): Promise<Step> {
    const { db, meters } = this.#runtime;
    const waiting = await db.query(sql`
      select from postrider.messages_between(0) where id > ${INDEXED_THROUGH} order by id offset ${MESSAGES_PER_STRETCH - 1} limit 1`);
    if (waiting.length === 0) return { worked: false };
    const carried = JSON.stringify(meters.throughput());
    const busy = carried !== this.#carried;
    this.#carried = carried;
    const through = await this.#settledThrough();
    const began = performance.now();
    const { stretches } = await db.queryOne<{ stretches: number }>(sql`
      select ${call('index_events', { through, size: MESSAGES_PER_STRETCH, stretches: STRETCHES_PER_STEP })} as stretches`);
    if (stretches < STRETCHES_PER_STEP) return { worked: false };
    this.#behindSince ??= began;
    const rest = began - this.#behindSince < LONGEST_BURST ? REST.inBurst : REST.underSteadyLoad;
    const restFor = busy ? Math.min(MAX_REST, (performance.now() - began) * rest) : 0;
    return { worked: false, nextIn: 0, restFor };
  }

  async #settledThrough(): Promise<number> {
    const now = await horizonOf(this.#runtime.db);
    const candidate = this.#candidate;
    if (candidate && survivors(candidate.writers, now.writers).length > 0) return 0;
    this.#candidate = now;
    return now.writers.length === 0 ? now.through : Math.min(candidate?.through ?? 0, now.through);
  }
}

const STRETCHES_PER_VISIT = 20;

/** Removes the stretches whose messages are gone. It follows the expiry of messages. */
export function indexExpiry({ db }: Runtime): Chore[] {
  return walkChores(db, {
    name: 'event index expiry',
    stretch: STRETCHES_PER_VISIT,
    async visit(after, length) {
      const [visit] = await db.query<Visit>(sql`
        with stretches as materialized (
          select last_id, (select id from postrider.messages_between(first_id, last_id) order by id limit 1) is null as empty
          from postrider.event_index
          where fields = 0 and last_id > ${after} and last_id <= ${EXPIRY_FRONTIER} order by last_id limit ${length}),
        deleted as (
          delete from postrider.event_index
          where fields = any ('{0,1,2,3,4,5,6,7,8}') and last_id > ${after} and last_id <= (select max(last_id) from stretches where empty)
            and last_id + 0 = any (array(select last_id from stretches where empty)))
        select max(last_id) as last, count(*) filter (where empty) as removed, count(*) filter (where not empty) as kept
        from stretches having count(*) > 0`);
      return visit;
    },
  });
}
