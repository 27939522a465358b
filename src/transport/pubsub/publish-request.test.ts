import { protos } from '@google-cloud/pubsub';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { encode, PublishRequest } from './publish-request.js';
import { Outgoing } from './wire.js';

const Official = protos.google.pubsub.v1.PublishRequest;

// Lengths on both sides of where a length takes one more byte.
const long = fc.constantFrom(127, 128, 16_383, 16_384).map((length) => 'x'.repeat(length));
const text = fc.oneof(fc.string({ unit: 'binary' }), fc.constantFrom('', 'same', 'é', '\u{1f41f}'), long);
const attributes = fc.dictionary(fc.constantFrom('ce-id', 'ce-type', 'größe'), text);
const messages = fc.array(fc.tuple(text, attributes, text).map((fields) => new Outgoing(...fields)));

function read(bytes) {
  return Official.toObject(Official.decode(bytes), { defaults: true, bytes: String });
}

test("a request means what the client's own encoding of it would", () => {
  fc.assert(
    fc.property(text, messages, (topic, outgoing) => {
      const request = new PublishRequest(topic, outgoing);
      expect(read(encode(request))).toEqual(read(Official.encode(Official.fromObject(request)).finish()));
    }),
    { seed: 1, numRuns: 200 },
  );
});

test('a message of several megabytes arrives whole', () => {
  const body = 'ü'.repeat(2 ** 20 + 1);
  const {
    messages: [message],
  } = Official.decode(encode(new PublishRequest('t', [new Outgoing(body, {}, 'key')])));
  expect(Buffer.from(body).equals(message.data)).toBe(true);
  expect(message.orderingKey).toBe('key');
});
