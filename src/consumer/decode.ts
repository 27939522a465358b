import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Delivery } from '../delivery/source.js';
import { validateData } from '../event/data.js';
import { readEnvelope } from '../event/envelope.js';
import { isErased, type Message } from '../event/message.js';
import { closeAsErased } from './erased.js';
import { inboxKey } from './inbox.js';
import type { Invocation } from './invocation.js';
import type { Received, Result } from './result.js';
import { readSharedEnvelope } from './shared-envelope.js';
import { chooseForUnread } from './versions.js';

/** Decoding pauses this often, so that the application's requests and the next take go on meanwhile. */
const DECODED_PER_TURN = 128;

/** Turns each delivery into an event for the handler, or says why it is none. Events up to `skipThrough` are in a snapshot. */
export async function decode(
  invocation: Invocation,
  deliveries: readonly Delivery[],
  skipThrough: number | null,
): Promise<(Received | Result)[]> {
  const { runtime, settings, inbox } = invocation;
  const choices = await chooseForUnread(invocation, deliveries);
  const isShared = invocation.sharedReads() !== undefined;
  const decoded: (Received | Result)[] = [];
  const inSnapshot: string[] = [];
  const erased: Message[] = [];
  for (const delivery of deliveries) {
    if ((decoded.length + 1) % DECODED_PER_TURN === 0) await nextTurn();
    const message = choices?.get(delivery) ?? delivery.message;
    if ('kind' in message) {
      decoded.push(message);
      continue;
    }
    if (isErased(message)) {
      erased.push(message);
      decoded.push({ kind: 'ack' });
      continue;
    }
    try {
      const definition = settings.events.definitionOf(message.type);
      if (!definition) throw new Error('The message names no event type, in its attributes or its body');
      const key = inboxKey(settings.source, message);
      const envelope = isShared ? readSharedEnvelope(message) : readEnvelope(message.body);
      const writeSeq = skipThrough === null ? undefined : envelope[`${runtime.identity.namespace}writeseq`];
      if (typeof writeSeq === 'number' && writeSeq <= (skipThrough as number)) {
        inSnapshot.push(key);
        decoded.push({ kind: 'ack' });
        continue;
      }
      const data = validateData(definition, envelope.data);
      const event = Object.assign(envelope, { data: data instanceof Promise ? await data : data });
      decoded.push({ kind: 'received', key, event, delivery });
    } catch (cause) {
      decoded.push({ kind: 'failure', cause, permanent: true, unclaimed: true });
    }
  }
  if (inSnapshot.length > 0) await inbox.close(inSnapshot, 'in_snapshot');
  await closeAsErased(invocation, erased);
  return decoded;
}
