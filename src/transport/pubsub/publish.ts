import type { Message } from '../../event/message.js';
import { within } from '../../support/async.js';
import { groupBy, runsOf } from '../../support/collections.js';
import { PostriderError } from '../../support/errors.js';
import type { PublishResults } from '../transport.js';
import type { Google } from './google.js';
import { MAX_ATTRIBUTE_BYTES, type Naming, type Outgoing, toWire } from './wire.js';

const REQUEST_MESSAGES = 1000;
// Of the 10 MB that a request may have, the rest is left for its framing.
const REQUEST_BYTES = 9_500_000;

interface Item {
  readonly index: number;
  readonly wire: Outgoing;
  readonly bytes: number;
}

/** Sends as few requests as the limits allow. A request may carry only one ordering key. */
export async function publish(
  google: Google,
  naming: Naming,
  topic: string,
  messages: readonly Message[],
): Promise<PublishResults> {
  const timeout = google.settings.publishTimeout;
  const { publisher } = await within(timeout, google.clients());
  const results = new Array<Error | undefined>(messages.length).fill(undefined);
  let accepted = false;
  let outage: Error | undefined;

  async function send(items: readonly Item[]): Promise<Error | undefined> {
    const request = { topic: google.topicPath(topic), messages: items.map(({ wire }) => wire) };
    try {
      await publisher.publish(request, { timeout, isBundling: false });
      accepted = true;
      return undefined;
    } catch (error) {
      outage = error instanceof Error ? error : new PostriderError('unavailable', String(error));
      return outage;
    }
  }

  async function sendInOrder(key: string, items: readonly Item[]): Promise<void> {
    let failure: Error | undefined;
    const sendable = items.filter((item) => {
      // Nothing may overtake a message of its key that was refused.
      failure = (key ? failure : undefined) ?? refusalOf(item);
      results[item.index] = failure;
      return !failure;
    });
    failure = undefined;
    for (const run of runsOf(sendable, REQUEST_BYTES, weigh)) {
      failure ??= await send(run);
      if (failure) for (const { index } of run) results[index] = failure;
    }
  }

  const items = messages.map((message, index) => itemOf(toWire(message, naming), index));
  await Promise.all([...groupBy(items, ({ wire }) => wire.orderingKey)].map(([key, group]) => sendInOrder(key, group)));
  if (outage && !accepted) throw outage;
  return results;
}

function itemOf(wire: Outgoing, index: number): Item {
  let characters = wire.orderingKey.length;
  for (const name in wire.attributes) characters += name.length + (wire.attributes[name] as string).length;
  return { index, wire, bytes: wire.data.length + 3 * characters };
}

/** A small message weighs its share of a request, so that one limit bounds both size and number. */
function weigh({ bytes }: Item): number {
  return Math.max(bytes, REQUEST_BYTES / REQUEST_MESSAGES);
}

/** Pub/Sub would refuse the whole request for one such message. */
function refusalOf({ wire, bytes }: Item): Error | undefined {
  if (bytes > REQUEST_BYTES) return tooLarge('The message', REQUEST_BYTES);
  if (isTooLong(wire.orderingKey)) return tooLarge('The ordering key', MAX_ATTRIBUTE_BYTES);
  for (const name in wire.attributes) {
    if (isTooLong(wire.attributes[name] as string)) return tooLarge(`The attribute ${name}`, MAX_ATTRIBUTE_BYTES);
  }
  return undefined;
}

function isTooLong(text: string): boolean {
  return text.length * 3 > MAX_ATTRIBUTE_BYTES && Buffer.byteLength(text) > MAX_ATTRIBUTE_BYTES;
}

function tooLarge(what: string, limit: number): Error {
  return new PostriderError('too_large', `${what} is over Pub/Sub's limit of ${limit} bytes`);
}
