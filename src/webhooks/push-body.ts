import type { Delivery } from '../delivery/source.js';
import { attributesOf, haveAttributesAlike, type Message } from '../event/message.js';
import { subscriptionName } from './registry.js';

/** The statuses that Pub/Sub takes as an acknowledgement of a push. */
export const ACKNOWLEDGING = new Set([200, 201, 202, 204]);

/**
 * Writes the bodies of a subscription's Pub/Sub push requests, which spell two fields both ways. They are written by
 * hand, because JSON.stringify would scan all of the base64 text for characters to escape.
 */
export function pushBodyWriter(namespace: string, subscriptionId: string, ordered: boolean) {
  const subscription = `"},"subscription":"${subscriptionName(namespace, subscriptionId)}","deliveryAttempt":`;
  // Neighbours mostly share their time and their attributes, and formatting either is slow.
  let start: { like: Message; text: string } | undefined;
  let end: { at: number; text: string } | undefined;

  return ({ message, messageId, attempt, publishedAt: at }: Delivery): string => {
    if (!start || !haveAttributesAlike(start.like, message)) {
      const { 'ce-id': _id, ...shared } = attributesOf(message, namespace);
      start = { like: message, text: `{"message":{"attributes":${JSON.stringify(shared).slice(0, -1)},"ce-id":` };
    }
    if (end?.at !== at) {
      const time = new Date(at).toISOString();
      end = { at, text: `","publishTime":"${time}","publish_time":"${time}${subscription}` };
    }
    const key = ordered && message.orderingKey ? `,"orderingKey":${JSON.stringify(message.orderingKey)}` : '';
    return (
      `${start.text}${JSON.stringify(message.id)}},"data":"${base64(message.body)}"${key}` +
      `,"messageId":"${messageId}","message_id":"${messageId}${end.text}${attempt}}`
    );
  };
}

/** `btoa` needs no buffer, but is right only for ASCII. */
function base64(text: string): string {
  return Buffer.byteLength(text) === text.length ? btoa(text) : Buffer.from(text).toString('base64');
}
