import sql from 'sql-template-tag';
import type { Database } from '../../db/database.js';
import { byId, type MessagesById, readMessages } from './read-messages.js';
import type { SharedReads } from './shared-reads.js';
import type { StoredDelivery } from './stored.js';

/** A row of `postrider.leased`. */
export interface LeasedBatch {
  readonly first: number;
  readonly failures: number;
  readonly interruptions: number;
  readonly enqueued_at: number;
  readonly ordered: boolean;
  readonly ids: string;
  readonly packed: string;
}

/** Reads a lease that was too large to come with its take. */
export async function readLeased(
  db: Database,
  lease: string,
  bytes: number,
  sharedReads: SharedReads | undefined,
): Promise<StoredDelivery[]> {
  const batches = await db.query<LeasedBatch>(sql`select * from postrider.leased(${lease}, p_with_messages => false)`);
  if (batches.length === 0) return [];
  const ids = batches.map((batch) => batch.ids).join();
  const read = (): Promise<MessagesById> => readMessages(db, JSON.parse(`[${ids}]`), bytes);
  return deliveriesOf(db, lease, batches, await (sharedReads?.get(ids, bytes, read) ?? read()));
}

export function deliveriesOf(
  storedIn: Database,
  lease: string,
  batches: readonly LeasedBatch[],
  messages: MessagesById = byId(batches),
): StoredDelivery[] {
  const deliveries: StoredDelivery[] = [];
  for (const { first, failures, interruptions, enqueued_at: publishedAt, ids } of batches) {
    ids.split(',').forEach((storedId, index) => {
      const message = messages.get(Number(storedId));
      if (!message) return;
      const messageId = String(first + index);
      deliveries.push({
        message,
        messageId,
        publishedAt,
        attempt: failures + 1,
        interruptions,
        storedIn,
        storedId,
        lease,
      });
    });
  }
  return deliveries;
}
