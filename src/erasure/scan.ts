import sql, { type Sql } from 'sql-template-tag';
import type { Database } from '../db/database.js';
import type { Selection } from './selector.js';

const MESSAGES_PER_STEP = 5000;

export interface Scan {
  readonly selection: Selection;
  /** What this database had stored by then is covered. */
  readonly storedBy: string;
  /** So is a later copy of an event from before this. The two differ only as the databases' clocks do. */
  readonly cutoff: string;
  /** Without it, nothing changes. */
  readonly blank: boolean;
  /** Gains a name for each emit that is found. */
  readonly found: Set<string>;
}

interface Step {
  readonly last: number | null;
  readonly recent: boolean;
  readonly emits: string[] | null;
}

/**
 * Reads the messages after an id, since an index on them would slow every emit. It returns the id after which
 * transactions that were open meanwhile may have added more.
 */
export async function scanMessages(db: Database, scan: Scan, from = 0): Promise<number> {
  const { selection, storedBy, cutoff, blank, found } = scan;
  const { end } = await db.queryOne<{ end: number }>(sql`
    select coalesce((select id from postrider.messages_between(0) order by id desc limit 1), 0) as end`);
  const blanking: Sql = blank ? sql`postrider.blank_messages(array_agg(id) filter (where covered))` : sql`null`;
  let unsettled = end;
  for (let after = from; ; ) {
    const { last, recent, emits } = await db.queryOne<Step>(sql`
      with step as materialized (
        select id, stored_at, source, coalesce(versions, event_id) as emit,
          case when ${selection.matches} then stored_at <= ${storedBy} or postrider.time_in(body) <= ${cutoff} end as covered
        from postrider.next_messages(${after + 1}, ${end}, ${MESSAGES_PER_STEP}))
      select max(id) as last, max(stored_at) > ${storedBy}::timestamptz - interval '1 minute' as recent,
        json_agg(source || ' ' || emit) filter (where covered) as emits, ${blanking}
      from step`);
    if (last === null) return unsettled;
    for (const emit of emits ?? []) found.add(emit);
    if (recent) unsettled = Math.min(unsettled, after);
    after = last;
  }
}
