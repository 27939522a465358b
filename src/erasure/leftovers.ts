import sql from 'sql-template-tag';
import { inboxKey } from '../consumer/inbox.js';
import { call } from '../db/call.js';
import type { Database } from '../db/database.js';
import { extendSpans } from '../delivery/queue/spans.js';
import type { Message } from '../event/message.js';

const MESSAGES_PER_STEP = 2000;

/** What was removed beside the messages' own data. */
export type Removed = Record<'discarded' | 'errors' | 'excerpts', number>;

type Blank = Pick<Message, 'source' | 'id' | 'type' | 'versions'> & { readonly stored: number };

/**
 * Clears what queues, dead letters, histories and the search index have of the messages that were blanked. A message
 * stays listed in `erasing` until that is done and nobody has it in hand. It returns how many stay.
 */
export async function clearLeftovers(db: Database, removed: Removed): Promise<number> {
  let staying = 0;
  for (let after = 0; ; ) {
    const blanks = await db.query<Blank>(sql`
      select m.id as stored, m.source, m.event_id as id, m.type, m.versions
      from (select message_id from postrider.erasing where message_id > ${after} order by 1 limit ${MESSAGES_PER_STEP}) next,
        postrider.message(message_id) m order by 1`);
    if (blanks.length === 0) return staying;
    await extendSpans(db);
    const ids = blanks.map(({ stored }) => stored);
    const holders = await db.query<{ queue: number; inHand: number[] | null; keyed: boolean }>(sql`
      select queue_id as queue, json_agg(message_id) filter (where in_hand) as "inHand", count(key) > 0 as keyed
      from postrider.holders(${ids}) group by 1`);
    await clearConsumers(db, blanks, removed);
    const queues = holders.map(({ queue }) => queue);
    await clearWebhooks(db, ids, queues, removed);
    for (const { queue, keyed } of holders)
      if (keyed) await db.query(sql`select ${call('forget_keys', { queue, ids })}`);
    await db.query(sql`select ${call('reindex_events', { ids })}`);
    const inHand = new Set(holders.flatMap((holder) => holder.inHand ?? []));
    await db.query(sql`delete from postrider.erasing where message_id = any (${ids.filter((id) => !inHand.has(id))})`);
    staying += inHand.size;
    after = ids.at(-1) as number;
  }
}

async function clearConsumers(db: Database, blanks: readonly Blank[], removed: Removed): Promise<void> {
  const ids = blanks.map(({ stored }) => stored);
  const producers = await db.query<{ source: string; consumers: number[] }>(sql`
    select source, json_agg(id) as consumers from postrider.consumers group by source`);
  for (const { source, consumers } of producers) {
    const keys = blanks.map((message) => inboxKey(source, message));
    for (const consumer of consumers) {
      const { discarded, errors } = await db.queryOne<Omit<Removed, 'excerpts'>>(sql`
        select o_discarded as discarded, o_errors as errors from ${call('erase_for_consumer', { consumer, ids, keys })}`);
      removed.discarded += discarded;
      removed.errors += errors;
    }
  }
}

async function clearWebhooks(db: Database, ids: number[], queues: number[], removed: Removed): Promise<void> {
  const count = async (name: string, args: Record<string, unknown>): Promise<number> =>
    (await db.queryOne<{ count: number }>(sql`select ${call(name, { ids, ...args })} as count`)).count;
  const subscriptions = await db.query<{ id: string }>(sql`
    select id from postrider.webhook_subscriptions where queue_id = any (${queues})
    union select subscription_id from postrider.webhook_failures where message_id = any (${ids})`);
  for (const { id } of subscriptions) {
    removed.discarded += await count('erase_for_webhook', { subscription: id, in_hand_too: false });
  }
  removed.excerpts += await count('erase_excerpts', {});
}
