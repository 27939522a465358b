import sql from 'sql-template-tag';
import { call } from '../db/call.js';
import { type Chore, sweep } from '../delivery/chores.js';
import type { Message } from '../event/message.js';
import type { Runtime } from '../runtime.js';
import { HOUR } from '../support/duration.js';
import type { Invocation } from './invocation.js';

// A broker brings every version of an emit, perhaps to processes that read different ones. One of them, the carrier,
// has the attempts and the dead letter, and only it reaches the handler. The first proposal decides which.

export interface Proposal {
  /** The emit's inbox key. */
  readonly key: string;
  /** A version that is in hand, in the queue, or still to come. */
  readonly type: string;
  readonly publishedAt: number;
}

/** Returns each emit's carrier by its key. After a replay or a redelivery it is chosen anew, as the old may not come. */
export async function electCarriers(
  { runtime: { db }, inbox: { consumerId } }: Invocation,
  proposals: readonly Proposal[],
): Promise<Map<string, string>> {
  if (proposals.length === 0) return new Map();
  const rows = await db.query<{ key: string; type: string }>(sql`
    insert into postrider.carriers as c (consumer_id, key, type, round)
    select distinct on (p.key) ${consumerId}::int, p.key, p.type, greatest('epoch',
      (select closed_at from postrider.dead_letters where consumer_id = ${consumerId} and key = p.key),
      (select max(requested_at) from postrider.consumer_replays
        where consumer_id = ${consumerId} and since <= to_timestamp(p."publishedAt" / 1000)))
    from json_to_recordset(${JSON.stringify(proposals)}) p(key uuid, type text, "publishedAt" float8) order by p.key
    on conflict (consumer_id, key) do update
    set type = case when excluded.round > c.round then excluded.type else c.type end, round = greatest(excluded.round, c.round)
    returning key, type`);
  return new Map(rows.map(({ key, type }) => [key, type]));
}

/** Whether a version of the emit is in the consumer's queue under that ordering key. */
export async function isQueuedUnder(
  { runtime: { db }, feed }: Invocation,
  { source, versions, orderingKey: key }: Message,
): Promise<boolean> {
  const ids = sql`array(select id from postrider.linked_messages(${source}, ${versions}) where key = ${key})`;
  return (
    (await db.query(sql`select from ${call('find_queued', { queue: await feed.queue.id(), ids, key })}`)).length > 0
  );
}

/** Once the inbox has an emit, that keeps its other versions from running. */
export function carrierExpiry({ db }: Runtime): Chore {
  return sweep(db, {
    name: 'carrier expiry',
    every: HOUR,
    table: 'postrider.carriers',
    expired: sql`round <= (
      select handled_at from postrider.inbox i where i.consumer_id = carriers.consumer_id and i.key = carriers.key)`,
  });
}
