import sql from 'sql-template-tag';
import type { Database } from '../../db/database.js';
import type { Message } from '../../event/message.js';
import { unpackAll } from './packing.js';

/** A larger text needs fresh memory from the system, in Postgres and in Node, which doubles the cost of reading it. */
const PIECE_BYTES = 32 * 1024;

export type MessagesById = ReadonlyMap<number, Message>;

interface Packed {
  readonly ids: string;
  readonly packed: string | null;
}

/** Reads those of the messages that exist. `bytes` is roughly their size. */
export async function readMessages(db: Database, ids: readonly number[], bytes: number): Promise<MessagesById> {
  const sorted = Float64Array.from(ids).sort();
  const perPiece = Math.ceil((ids.length * PIECE_BYTES) / Math.max(bytes, 1));
  const pieces: string[] = [];
  for (let start = 0; start < sorted.length; start += perPiece) {
    pieces.push(asRanges(sorted.subarray(start, start + perPiece)));
  }
  return byId(await db.query<Packed>(sql`select * from postrider.packed_in(${pieces})`));
}

export function byId(rows: readonly Packed[]): MessagesById {
  const messages = new Map<number, Message>();
  for (const { ids, packed } of rows) {
    if (packed === null) continue;
    const numbers: number[] = JSON.parse(`[${ids}]`);
    unpackAll(packed).forEach((message, index) => void messages.set(numbers[index] as number, message));
  }
  return messages;
}

/** A backlog's ids mostly follow on, and one scan of a range costs half of a lookup for each. */
function asRanges(sorted: Float64Array): string {
  const ranges: string[] = [];
  let first = sorted[0];
  sorted.forEach((id, index) => {
    const next = sorted[index + 1];
    if (next !== undefined && next <= id + 1) return;
    ranges.push(`[${first},${id}]`);
    first = next;
  });
  return `{${ranges.join()}}`;
}
