import sql from 'sql-template-tag';
import { survivors } from '../db/writers.js';
import type { Runtime } from '../runtime.js';
import { checkKeys } from '../support/checks.js';
import { checkPaging } from '../support/paging.js';
import { conditionsOf, FILTER_KEYS, IS_EVENT } from './filter.js';
import { horizonOf } from './horizon.js';
import type { EventQuery } from './search.js';
import { PAGE_BYTES, readEvents, type StoredEvent } from './stored-event.js';

export interface NewEvents {
  /** Oldest first. */
  readonly items: StoredEvent[];
  /** For the next call. */
  readonly nextCursor: string;
  /** More is waiting, so the next call can come at once. */
  readonly more: boolean;
}

type Range = readonly [first: number, last: number];

/** Everything up to `after` has been seen, but for the gaps, which the writers may yet fill. */
interface Position {
  readonly after: number;
  readonly gaps: readonly Range[];
  readonly writers: readonly string[];
}

/** A cursor must fit in a URL. With this many gaps it waits for their transactions instead of going on. */
const MAX_GAPS = 200;
const MESSAGES_PER_CALL = 10_000;
const CURSOR = /^\d{1,15}(_\d{1,15}-\d{1,15}){0,1000}(~[\w.]{1,40}){0,1000}$/;

/** Without a cursor it begins now. An event whose transaction commits late comes late, and is not missed. */
export async function followEvents({ db, identity }: Runtime, query: EventQuery): Promise<NewEvents> {
  checkKeys('events.follow()', query, [...FILTER_KEYS, 'cursor', 'limit']);
  const { after: cursor, limit } = checkPaging(query, CURSOR);
  const { message } = conditionsOf(identity, query);
  const horizon = await horizonOf(db);
  const from = cursor === null ? { after: horizon.through, gaps: [], writers: [] } : parse(cursor);
  const open = survivors(from.writers, horizon.writers);
  const ranges = [...from.gaps, [from.after + 1, horizon.through] as const];
  const seen = await db.query<{ id: number; bytes: number; wanted: boolean | null }>(sql`
    select id, bytes, wanted
    from unnest(${ranges.map(([first]) => first)}::bigint[], ${ranges.map(([, last]) => last)}::bigint[]) r(first, last),
      lateral (
        select id, octet_length(body) as bytes, ${message} and ${IS_EVENT} and not ${IS_ECHO} as wanted
        from postrider.next_messages(first, last, ${MESSAGES_PER_CALL})) m
    limit ${MESSAGES_PER_CALL}`);

  const wanted: number[] = [];
  const gaps: Range[] = [];
  let { after } = from;
  let { length: left } = seen;
  let grew = false;
  let bytes = 0;
  const full = (): boolean =>
    wanted.length === limit || bytes >= PAGE_BYTES || (left === 0 && seen.length === MESSAGES_PER_CALL);
  for (const [index, [first, last]] of ranges.entries()) {
    const isNew = index === from.gaps.length;
    const unsettled = (isNew ? horizon.writers : open).length > 0;
    let next = first;
    while (next <= last && !full()) {
      const row = seen[seen.length - left];
      const found = row && row.id <= last ? row : undefined;
      const end = found?.id ?? last + 1;
      if (unsettled && end > next) {
        if (isNew && gaps.length >= MAX_GAPS) break;
        gaps.push([next, end - 1]);
        grew ||= isNew;
      }
      if (found) left--;
      if (found?.wanted) {
        wanted.push(found.id);
        bytes += found.bytes;
      }
      next = Math.min(end, last) + 1;
    }
    if (isNew) after = next - 1;
    else if (next <= last) gaps.push([next, last]);
  }
  const nextCursor = print({ after, gaps, writers: grew ? horizon.writers : open });
  return { items: await readEvents(db, wanted), nextCursor, more: full() };
}

/** An event emitted in this database has the time of its row. Another row of it is a copy back from a broker. */
const IS_ECHO = sql`(addressed_to is null
  and strpos(body, to_char(stored_at at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')) = 0
  and source in (select '//' || domain || '/' || system from postrider.event_types))`;

function print({ after, gaps, writers }: Position): string {
  const ranges = gaps.map(([first, last]) => `_${first}-${last}`);
  return [after, ...ranges, ...writers.map((writer) => `~${writer.replace('/', '.')}`)].join('');
}

function parse(cursor: string): Position {
  const [ids = '', ...writers] = cursor.split('~');
  const [after, ...gaps] = ids.split('_');
  return {
    after: Number(after),
    gaps: gaps.map((gap) => gap.split('-').map(Number) as [number, number]),
    writers: writers.map((writer) => writer.replace('.', '/')),
  };
}
