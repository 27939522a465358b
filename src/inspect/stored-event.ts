import sql, { type Sql } from 'sql-template-tag';
import type { Database } from '../db/database.js';
import { unpack } from '../delivery/queue/packing.js';
import { envelopeIn } from '../event/envelope.js';
import { isErased } from '../event/message.js';

/** An event as this database holds it. */
export interface StoredEvent {
  readonly id: string;
  readonly source: string;
  readonly type: string;
  readonly subject: string | null;
  readonly organization: string | null;
  readonly orderingKey: string | null;
  /** The envelope's. */
  readonly time: Date;
  /** The CloudEvent, byte for byte, unless it was erased. */
  readonly envelope: string;
  /** Only its id, source and type are left. */
  readonly erased: boolean;
}

/** A stored message without its body. */
export interface Found {
  readonly id: number;
  readonly eventId: string;
  readonly storedAt: Date;
  readonly source: string;
  readonly bytes: number;
  readonly addressed: boolean;
  /** Its link to the other versions of its emit. */
  readonly versions: string | null;
}

export const FOUND_COLUMNS: Sql = sql`id, event_id as "eventId", stored_at as "storedAt", source, octet_length(body) as bytes,
  addressed_to is not null as addressed, versions`;

/** A page ends with the event that takes it to this size. */
export const PAGE_BYTES: number = 4 * 1024 * 1024;

function toStoredEvent({ packed, storedAt }: { packed: string; storedAt: Date }): StoredEvent {
  const { id, source, type, organization = null, orderingKey = null, subject = null, body } = unpack(packed);
  const { time } = envelopeIn(body) ?? {};
  return {
    id,
    source,
    type,
    subject,
    organization,
    orderingKey,
    time: new Date(Date.parse(time ?? '') || storedAt),
    envelope: body,
    erased: isErased({ body }),
  };
}

/** Oldest first. One can be stored twice: it was emitted again with its id, or came back from a broker. The first stands. */
export async function readEvents(db: Database, ids: readonly number[]): Promise<StoredEvent[]> {
  const rows = await db.query<{ packed: string; storedAt: Date }>(sql`
    select stored_at as "storedAt", postrider.packed(m) as packed from postrider.messages_at(${ids}) m order by id`);
  const events = new Map<string, StoredEvent>();
  for (const event of rows.map(toStoredEvent)) {
    const identity = `${event.source}\n${event.id}`;
    if (!events.has(identity)) events.set(identity, event);
  }
  return [...events.values()];
}
