import sql, { type Sql } from 'sql-template-tag';
import type { Database } from '../db/database.js';
import type { Runtime } from '../runtime.js';
import { checkKeys } from '../support/checks.js';
import { checkPaging, type Page, type PageOptions } from '../support/paging.js';
import { type Conditions, conditionsOf, type EventFilter, FILTER_KEYS, IS_EVENT } from './filter.js';
import { INDEXED_THROUGH } from './indexer.js';
import { FOUND_COLUMNS, type Found, PAGE_BYTES, readEvents, type StoredEvent } from './stored-event.js';

export interface EventQuery extends EventFilter, PageOptions {}

export async function searchEvents({ db, identity }: Runtime, query: EventQuery): Promise<Page<StoredEvent>> {
  checkKeys('events.search()', query, [...FILTER_KEYS, 'cursor', 'limit']);
  const { after, limit } = checkPaging(query, /^\d{1,15}$/);
  const { message, stretch } = conditionsOf(identity, query);
  const conditions = { message: sql`${message} and ${IS_EVENT}`, stretch };
  const rows = await findMessages(db, conditions, limit + 1, after === null ? undefined : Number(after));
  const page: number[] = [];
  let bytes = 0;
  for (const row of rows.slice(0, limit)) {
    if (bytes >= PAGE_BYTES) break;
    page.push(row.id);
    bytes += row.bytes;
  }
  return {
    items: (await readEvents(db, page)).reverse(),
    nextCursor: rows.length > page.length ? String(page.at(-1)) : null,
  };
}

/** Newest first: from the messages that are not indexed yet, and then from the stretches that may have a match. */
export async function findMessages(
  db: Database,
  { message, stretch }: Conditions,
  limit: number,
  before: number = Number.MAX_SAFE_INTEGER,
): Promise<Found[]> {
  const within = (first: Sql, last: Sql): Sql => sql`
    select ${FOUND_COLUMNS} from postrider.latest_messages(${first}, ${last}) m where ${message}`;
  const { through } = await db.queryOne<{ through: number }>(sql`select ${INDEXED_THROUGH} as through`);
  const recent = await db.query<Found>(sql`${within(sql`${through + 1}`, sql`${before - 1}`)} limit ${limit}`);
  if (recent.length === limit) return recent;
  const older = await db.query<Found>(sql`
    select found.* from (
      select first_id, last_id from postrider.event_index
      where last_id <= ${through} and first_id < ${before} and ${stretch} order by last_id desc offset 0) stretches,
      lateral (${within(sql`first_id`, sql`least(last_id, ${before - 1})`)} offset 0) found
    limit ${limit - recent.length}`);
  return [...recent, ...older];
}
