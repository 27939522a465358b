import type { CallProperties } from '@grpc/grpc-js';
import type { Outgoing } from './wire.js';

// Protobuf's tags for the fields of pubsub.proto, all of which are written with their length.
const REQUEST = { topic: 0x0a, message: 0x12 };
const MESSAGE = { data: 0x0a, attribute: 0x12, orderingKey: 0x2a };
const ATTRIBUTE = { name: 0x0a, value: 0x12 };

/** The client takes five times as long as `encode` to turn this into bytes, which would be the largest cost of publishing. */
export class PublishRequest {
  readonly topic: string;
  readonly messages: Outgoing[];

  constructor(topic: string, messages: Outgoing[]) {
    this.topic = topic;
    this.messages = messages;
  }
}

/** An option of the client. Its credentials, routing and retries stay as they are. */
export const WITH_OWN_ENCODING: object = {
  'grpc.callInvocationTransformer'(call: CallProperties<unknown, unknown>): CallProperties<unknown, unknown> {
    const request = call.argument;
    if (!(request instanceof PublishRequest)) return call;
    return { ...call, methodDefinition: { ...call.methodDefinition, requestSerialize: () => encode(request) } };
  },
};

export function encode({ topic, messages }: PublishRequest): Buffer {
  // Neighbours share most attributes, so each is encoded only when its value changes.
  const latest = new Map<string, { value: string; bytes: string }>();
  const attribute = (name: string, value: string): string => {
    const known = latest.get(name);
    if (known?.value === value) return known.bytes;
    const bytes = field(MESSAGE.attribute, field(ATTRIBUTE.name, utf8(name)) + field(ATTRIBUTE.value, utf8(value)));
    latest.set(name, { value, bytes });
    return bytes;
  };
  // All that stands between one message's data and the next, as text with a character for each byte.
  const start = field(REQUEST.topic, utf8(topic));
  let size = start.length;
  const heads = messages.map(({ bodyBytes, attributes, orderingKey }) => {
    let fields = orderingKey && field(MESSAGE.orderingKey, utf8(orderingKey));
    for (const name in attributes) fields += attribute(name, attributes[name] as string);
    fields += prefix(MESSAGE.data, bodyBytes);
    const head = prefix(REQUEST.message, fields.length + bodyBytes) + fields;
    size += head.length + bodyBytes;
    return head;
  });
  const request = Buffer.allocUnsafe(size);
  let end = request.write(start, 'latin1');
  messages.forEach(({ body }, index) => {
    end += request.write(heads[index] as string, end, 'latin1');
    end += request.write(body, end);
  });
  return request;
}

function field(tag: number, bytes: string): string {
  return prefix(tag, bytes.length) + bytes;
}

/** The tag, and then the length in groups of seven bits, the lowest first. */
function prefix(tag: number, length: number): string {
  let bytes = String.fromCharCode(tag);
  let rest = length;
  for (; rest > 0x7f; rest >>>= 7) bytes += String.fromCharCode((rest & 0x7f) | 0x80);
  return bytes + String.fromCharCode(rest);
}

function utf8(text: string): string {
  return Buffer.byteLength(text) === text.length ? text : Buffer.from(text).toString('latin1');
}
