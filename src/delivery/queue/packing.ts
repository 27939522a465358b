import type { DeadLetterOrigin, Message } from '../../event/message.js';

// Messages travel to and from Postgres as one text, which spares both sides the escaping of arrays and JSON.
// The separators are control characters, which neither JSON text nor a CloudEvents string can hold.
const FIELD = '\x1f';
const MESSAGE = '\x1e';
const FIELDS = 10;

export function pack(message: Message): string {
  const { type, orderingKey, id, source, organization, subject, subscription, versions, deadLetter, body } = message;
  const origin = deadLetter && JSON.stringify(deadLetter);
  return [type, orderingKey, id, source, organization, subject, subscription, versions, origin, body].join(FIELD);
}

/** False for a message from elsewhere that holds a separator or a NUL. */
export function isStorable(message: Message): boolean {
  const packed = pack(message);
  return !packed.includes(MESSAGE) && !packed.includes('\0') && packed.split(FIELD).length === FIELDS;
}

export function unpack(packed: string): Message {
  return unpackAll(packed)[0] as Message;
}

/** It steps through the text, since splitting it twice costs as much as parsing the bodies. */
export function unpackAll(joined: string): Message[] {
  const messages: Message[] = [];
  let start = 0;
  const until = (separator: string): string | undefined => {
    const found = joined.indexOf(separator, start);
    const end = found < 0 ? joined.length : found;
    const text = end > start ? joined.slice(start, end) : undefined;
    start = end + 1;
    return text;
  };
  // Neighbours mostly share these, and one string is hashed and compared only once.
  const field = (previous: string | undefined): string | undefined => {
    const text = until(FIELD);
    return text === previous ? previous : text;
  };
  let last: Message | undefined;
  while (start <= joined.length) {
    last = {
      type: field(last?.type) ?? '',
      orderingKey: until(FIELD),
      id: until(FIELD) ?? '',
      source: field(last?.source) ?? '',
      organization: until(FIELD),
      subject: until(FIELD),
      subscription: until(FIELD),
      versions: until(FIELD),
      deadLetter: originIn(until(FIELD)),
      body: until(MESSAGE) ?? '',
    };
    messages.push(last);
  }
  return messages;
}

function originIn(text: string | undefined): DeadLetterOrigin | undefined {
  return text === undefined ? undefined : JSON.parse(text);
}

export function joinPacked(packed: readonly string[]): string {
  return packed.join(MESSAGE);
}
