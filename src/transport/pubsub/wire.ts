import type { Delivery } from '../../delivery/source.js';
import { isUuid } from '../../event/fields.js';
import { attributesOf, type DeadLetterOrigin, type Message, NO_TYPE } from '../../event/message.js';
import { objectIn } from '../../support/checks.js';
import { idOf } from './google.js';

export const MAX_ATTRIBUTE_BYTES = 1024;

const DEAD_SUBSCRIPTION = 'CloudPubSubDeadLetterSourceSubscription';
const DEAD_ATTEMPTS = 'CloudPubSubDeadLetterSourceDeliveryCount';
const DEAD_ERROR = 'CloudPubSubDeadLetterSourceDeliveryErrorMessage';
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what `isStorable` refuses.
const UNSTORABLE = /[\0\x1e\x1f]/g;

export interface Outgoing {
  readonly data: Buffer;
  readonly attributes: Record<string, string>;
  readonly orderingKey: string;
}

interface Incoming {
  readonly messageId: string;
  readonly text: string;
  readonly attributes: Readonly<Record<string, string>>;
  readonly orderingKey: string | null | undefined;
  readonly publishedAt: number;
  /** Pub/Sub's count, this one included. It keeps none without a dead-letter policy. */
  readonly deliveries: number | null | undefined;
}

/** The names in which messages are written. */
export interface Naming {
  readonly namespace: string;
  readonly prefix: string;
}

export function toWire(message: Message, { namespace, prefix }: Naming): Outgoing {
  const attributes = attributesOf(message, namespace);
  const { deadLetter, orderingKey = '' } = message;
  if (deadLetter) {
    attributes[DEAD_SUBSCRIPTION] = prefix + deadLetter.subscription;
    attributes[DEAD_ATTEMPTS] = String(deadLetter.attempts);
    // A UTF-16 unit takes at most three bytes.
    if (deadLetter.error) attributes[DEAD_ERROR] = deadLetter.error.slice(0, MAX_ATTRIBUTE_BYTES / 3).toWellFormed();
  }
  return { data: Buffer.from(message.body), attributes, orderingKey };
}

export function deliveryOf(incoming: Incoming, naming: Naming): Delivery {
  const { messageId, publishedAt, deliveries } = incoming;
  const interruptions = Math.max(0, (deliveries ?? 0) - 1);
  return { message: fromWire(incoming, naming), messageId, publishedAt, attempt: 1, interruptions };
}

/** Never throws, and the result can always be stored: anyone who may publish can send anything. */
export function fromWire({ messageId, text, attributes, orderingKey }: Incoming, naming: Naming): Message {
  const { namespace, prefix } = naming;
  const body = storable(text);
  const complete = attributes['content-type'] && attributes['ce-type'] && attributes['ce-id'];
  const envelope = complete && !attributes[`${namespace}-versions`] ? undefined : objectIn(body);
  const versions = envelope?.[`${namespace}versions`];
  const read = (attribute: string, field: string): string | undefined => {
    const value = attributes[attribute] || envelope?.[field];
    return typeof value === 'string' && value !== '' ? storable(value) : undefined;
  };
  return {
    type: read('ce-type', 'type') ?? NO_TYPE,
    id: read('ce-id', 'id') ?? `pubsub-${messageId}`,
    source: read('ce-source', 'source') ?? 'unknown',
    organization: foldUuid(read(`${namespace}-organization`, `${namespace}organization`)),
    subscription: foldUuid(read(`${namespace}-subscription`, `${namespace}subscription`)),
    orderingKey: orderingKey ? storable(orderingKey) : undefined,
    versions: typeof versions === 'string' && versions !== '' ? storable(versions) : undefined,
    deadLetter: originOf(attributes, prefix),
    body,
  };
}

function originOf(attributes: Incoming['attributes'], prefix: string): DeadLetterOrigin | undefined {
  const path = attributes[DEAD_SUBSCRIPTION];
  if (!path) return undefined;
  const id = storable(idOf(path));
  const attempts = attributes[DEAD_ATTEMPTS] ?? '';
  const error = attributes[DEAD_ERROR];
  return {
    subscription: id.startsWith(prefix) ? id.slice(prefix.length) : id,
    attempts: /^\d{1,4}$/.test(attempts) ? Number(attempts) : 0,
    error: error && storable(error),
  };
}

/** Within a JSON string the escape means the same character. Anywhere else, the JSON was invalid and stays so. */
function storable(text: string): string {
  return text.replace(UNSTORABLE, (character) => JSON.stringify(character).slice(1, -1));
}

function foldUuid(id: string | undefined): string | undefined {
  return id && isUuid(id) ? id.toLowerCase() : id;
}
