import { randomFillSync, randomInt } from 'node:crypto';
import { v7 } from 'uuid';

const ID_BYTES = 16;

// By itself `v7` asks the system for each id's random bytes, which costs more than encoding the event.
const random = new Uint8Array(256 * ID_BYTES);
let used = random.length;
let msecs = 0;
let seq = 0;

/** A UUIDv7. Those of one process rise, also within a millisecond and when the clock goes back. */
export function newEventId(): string {
  if (used === random.length) {
    randomFillSync(random);
    used = 0;
  }
  used += ID_BYTES;
  const now = Date.now();
  seq = now > msecs ? randomInt(2 ** 30) : seq + 1;
  msecs = Math.max(msecs, now);
  return v7({ msecs, seq, random: random.subarray(used - ID_BYTES, used) });
}
