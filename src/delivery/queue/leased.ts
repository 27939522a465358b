import sql from 'sql-template-tag';
import type { Database } from '../../db/database.js';
import type { Message } from '../../event/message.js';
import { unpackAll } from './packing.js';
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
  if (sharedReads) {
    const batches = await db.query<LeasedBatch>(
      sql`select * from postrider.leased(${lease}, p_with_messages => false)`,
    );
    const ids = batches.map((batch) => batch.ids).join();
    const messages = await sharedReads.get(ids, bytes, async () => {
      const { packed } = await db.queryOne<{ packed: string | null }>(
        sql`select packed from postrider.packed_at(${`{${ids}}`})`,
      );
      return packed === null ? [] : unpackAll(packed);
    });
    const deliveries = deliveriesOf(db, lease, batches, messages);
    // Otherwise one was deleted, and the others no longer line up with their ids.
    if (deliveries.length === messages.length) return deliveries;
  }
  return deliveriesOf(db, lease, await db.query<LeasedBatch>(sql`select * from postrider.leased(${lease})`));
}

export function deliveriesOf(
  storedIn: Database,
  lease: string,
  batches: readonly LeasedBatch[],
  messages: readonly Message[] = batches.flatMap(({ packed }) => unpackAll(packed)),
): StoredDelivery[] {
  const deliveries: StoredDelivery[] = [];
  for (const { first, failures, interruptions, enqueued_at: publishedAt, ids } of batches) {
    ids.split(',').forEach((storedId, index) => {
      const message = messages[deliveries.length] as Message;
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
