import sql from 'sql-template-tag';
import type { Database } from '../db/database.js';

/** What a consumer's processes must agree on. Times are milliseconds since 1970. */
export interface SharedState {
  readonly inGap: boolean;
  readonly gapsClosed: number;
  /** The `writeSeq` of the last snapshot. */
  readonly skipThrough: number | null;
  readonly upgradedAt: number | null;
  /** When an added type was last caught up. */
  readonly caughtUpAt: number | null;
  /** The latest erasure. Events from before it may be covered. */
  readonly erasedAt: number | null;
  /** When a replay or a catch-up last made events come again. */
  readonly rewoundAt: number | null;
  /** The types that were added beside another version of their event. */
  readonly successors: readonly string[];
  /** Some dead letters have an ordering key that they do not hold, and may rejoin the queue while it is in use. */
  readonly hasLooseLetters: boolean;
  readonly batchLimit: number | null;
  readonly callTime: number | null;
}

export const UNREAD_STATE: SharedState = {
  inGap: false,
  gapsClosed: 0,
  skipThrough: null,
  upgradedAt: null,
  caughtUpAt: null,
  erasedAt: null,
  rewoundAt: null,
  successors: [],
  hasLooseLetters: false,
  batchLimit: null,
  callTime: null,
};

export async function readSharedState(db: Database, consumerId: number): Promise<SharedState | undefined> {
  // A rebuild that has lost its lease can outlast its gap, and no handler is admitted until it ends.
  const [state] = await db.query<SharedState>(sql`
    select in_gap or not postrider.exclude_rebuild(id) as "inGap", gaps_closed as "gapsClosed", skip_through as "skipThrough",
      postrider.epoch_milliseconds(upgraded_at) as "upgradedAt", batch_limit as "batchLimit", call_time as "callTime", types.*,
      (select postrider.epoch_milliseconds(max(erased_at)) from postrider.tombstones) as "erasedAt",
      postrider.has_loose_letters(id) as "hasLooseLetters"
    from postrider.consumers c, lateral (
      select postrider.epoch_milliseconds(max(caught_up_at)) as "caughtUpAt",
        postrider.epoch_milliseconds(greatest(max(caught_up_at),
          (select max(requested_at) from postrider.consumer_replays where consumer_id = c.id))) as "rewoundAt",
        coalesce(json_agg(type) filter (where succeeds), '[]') as successors
      from postrider.consumer_types where consumer_id = c.id) types
    where id = ${consumerId}`);
  return state;
}
