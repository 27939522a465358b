import sql from 'sql-template-tag';
import { call } from '../../db/call.js';
import type { Database } from '../../db/database.js';
import { groupBy } from '../../support/collections.js';
import { PostriderError } from '../../support/errors.js';
import type { Published, Reception, TypeWindow } from '../transport.js';

const MESSAGES_PER_PAGE = 20_000;

interface Reader {
  readonly name: string;
  readonly cursor: number;
  readonly queued: ReadonlySet<number>;
  readonly windows: readonly TypeWindow[];
}

/** Messages that every reader judges alike, and the first one's times and position. */
interface Row extends Pick<Published, 'source' | 'type' | 'versions'> {
  readonly publishedAt: Date;
  readonly storedAt: Date;
  readonly position: number;
  readonly ids: string;
  readonly stored: number[] | null;
}

/** Reads a subscription's topic up to its present end. With `queuedIsUnread`, a queue here is not its reader's own. */
export async function* readHistory(
  db: Database,
  subscription: { queueId: number; queuedIsUnread: boolean },
  since: Date,
  windows: readonly TypeWindow[],
): AsyncGenerator<Published[]> {
  const { topic, first, last } = await db.queryOne<{ topic: number; first: number | null; last: number }>(sql`
    select topic_id as topic, postrider.topic_head(topic_id) as last,
      (select position from postrider.log where topic_id = s.topic_id and position > t.expired_through
        and published_at >= ${since.toISOString()} order by position limit 1) as first
    from postrider.subscriptions s join postrider.topics t on t.id = s.topic_id where queue_id = ${subscription.queueId}`);
  const readers = await readersOf(db, topic, windows, subscription.queuedIsUnread);
  const asked = {
    topic,
    length: MESSAGES_PER_PAGE,
    since: since.toISOString(),
    types: [...new Set(windows.map(({ type }) => type))],
    published: inOrder(windows.flatMap(({ from, until }) => [from, until])),
    stored: inOrder(windows.map(({ unlinkedFrom }) => unlinkedFrom)),
    positions: readers.map(({ cursor }) => cursor + 1).sort((one, other) => one - other),
    with_message_ids: readers.some(({ queued }) => queued.size > 0),
  };
  const page = (from: number): Promise<Row[]> =>
    db.query<Row>(sql`
      select * from ${call('list_topic', { ...asked, from })} g(source, type, "publishedAt", "storedAt", position, ids, versions, stored)`);
  for (let from = first ?? Infinity; from <= last; from += MESSAGES_PER_PAGE) {
    yield (await page(from)).map((row) => ({
      source: row.source,
      type: row.type,
      ids: row.ids.split('\x1f'),
      versions: row.versions,
      receptions: new Map(readers.flatMap((reader) => receptionOf(row, reader))),
    }));
  }
}

async function readersOf(
  db: Database,
  topic: number,
  windows: readonly TypeWindow[],
  withQueued: boolean,
): Promise<Reader[]> {
  const byName = groupBy(windows, ({ subscription }) => subscription);
  const rows = await db.query<{ name: string; cursor: number; queued: number[] }>(sql`
    select name, cursor, to_json(array(select message_id from postrider.queued(queue_id) where ${withQueued})) as queued
    from postrider.subscriptions, split_part(postrider.queue_name(queue_id), '/', 2) name
    where topic_id = ${topic} and name = any (${[...byName.keys()]})`);
  return [...byName].map(([name, own]) => {
    const row = rows.find((other) => other.name === name);
    if (!row) throw new PostriderError('not_found', `There is no subscription named ${name}`);
    return { ...row, queued: new Set(row.queued), windows: own };
  });
}

function inOrder(times: readonly (Date | null)[]): string[] {
  return times.flatMap((time) => time?.toISOString() ?? []).sort();
}

function receptionOf(row: Row, { name, cursor, queued, windows }: Reader): [string, Reception][] {
  const open = windows.filter(
    ({ type, until, unlinkedFrom }) =>
      (type.endsWith('*') ? row.type.startsWith(type.slice(0, -1)) : row.type === type) &&
      (until === null || row.publishedAt < until) &&
      (unlinkedFrom === null || row.versions !== null || row.storedAt >= unlinkedFrom),
  );
  if (open.length === 0) return [];
  const certain = open.some(({ from }) => from !== null && row.publishedAt >= from);
  return [[name, { certain, isUnread: (index) => row.position > cursor || queued.has(row.stored?.[index] ?? 0) }]];
}
