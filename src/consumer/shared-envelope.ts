import { type CloudEvent, readEnvelope } from '../event/envelope.js';
import type { Message } from '../event/message.js';

/** A body with more objects than this, or denser ones, would take many times its size to keep. */
const KEPT = { objects: 1000, charactersPerObject: 32 };

// On the message itself, as a WeakMap of so many entries slows the collector.
const PARSED: unique symbol = Symbol('parsed');

/** For a message that several consumers have: it is parsed once, and each gets a copy that it may change. */
export function readSharedEnvelope(message: Message & { [PARSED]?: CloudEvent }): CloudEvent {
  if (!message[PARSED]) {
    const envelope = readEnvelope(message.body);
    const most = Math.min(KEPT.objects, message.body.length / KEPT.charactersPerObject);
    if (objectsLeft(envelope, most) < 0) return envelope;
    message[PARSED] = envelope;
  }
  return copyOf(message[PARSED]) as CloudEvent;
}

function objectsLeft(value: object, most: number): number {
  let left = most - 1;
  for (const child of Object.values(value)) if (left >= 0 && isNested(child)) left = objectsLeft(child, left);
  return left;
}

/** `structuredClone` is slower than parsing again. */
function copyOf(value: object): object {
  if (Array.isArray(value)) return value.map((child) => (isNested(child) ? copyOf(child) : child));
  const copy: Record<string, unknown> = { ...value };
  for (const key in copy) {
    const child = copy[key];
    if (isNested(child)) copy[key] = copyOf(child);
  }
  return copy;
}

function isNested(value: unknown): value is object {
  return typeof value === 'object' && value !== null;
}
