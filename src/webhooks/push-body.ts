import type { Delivery } from '../delivery/source.js';
import { attributesOf } from '../event/message.js';
import { subscriptionName } from './registry.js';

/** The statuses that Pub/Sub takes as an acknowledgement of a push. */
export const ACKNOWLEDGING = new Set([200, 201, 202, 204]);

/** The messages of a batch share their time, and formatting one is slow. */
let latest = { at: Number.NaN, time: '' };

/** The body of a Pub/Sub push request, which spells two fields both ways. */
export function pushBody(delivery: Delivery, namespace: string, subscriptionId: string, ordered: boolean): string {
  const { message, messageId, attempt, publishedAt: at } = delivery;
  if (at !== latest.at) latest = { at, time: new Date(at).toISOString() };
  const { time } = latest;
  // Written by hand, because JSON.stringify would scan all of the base64 text for characters to escape.
  return (
    `{"message":{"attributes":${JSON.stringify(attributesOf(message, namespace))}` +
    `,"data":"${base64(message.body)}"` +
    (ordered && message.orderingKey ? `,"orderingKey":${JSON.stringify(message.orderingKey)}` : '') +
    `,"messageId":"${messageId}","message_id":"${messageId}","publishTime":"${time}","publish_time":"${time}"}` +
    `,"subscription":"${subscriptionName(namespace, subscriptionId)}","deliveryAttempt":${attempt}}`
  );
}

/** `btoa` needs no buffer, but is right only for ASCII. */
function base64(text: string): string {
  return Buffer.byteLength(text) === text.length ? btoa(text) : Buffer.from(text).toString('base64');
}
