import { expect, test } from 'vitest';
import { attributesOf } from '../event/message.js';
import { pushBodyWriter } from './push-body.js';

const FIRST = { type: 'cow.weighed.v1', source: '//moo.com/farm', id: 'a', organization: 'acme', body: '{}' };

test.each([
  { id: 'é "b"' },
  { type: 'cow.sold.v1' },
  { source: '//moo.com/shop' },
  { organization: undefined },
  { subscription: 's' },
  { versions: '1:a 2:b' },
  { orderingKey: 'cow "7"', body: '{"name":"Zoë"}' },
])('a body takes nothing from the one before it, given %j', (change) => {
  const bodyOf = pushBodyWriter('moo', 's', true);
  for (const [n, message] of [FIRST, { ...FIRST, ...change }, FIRST].entries()) {
    const [messageId, time] = [String(n), new Date(n).toISOString()];
    expect(JSON.parse(bodyOf({ message, messageId, attempt: n + 1, publishedAt: n }))).toEqual({
      message: {
        attributes: attributesOf(message, 'moo'),
        data: Buffer.from(message.body).toString('base64'),
        orderingKey: message.orderingKey,
        messageId,
        message_id: messageId,
        publishTime: time,
        publish_time: time,
      },
      subscription: 'projects/moo/subscriptions/webhook-s',
      deliveryAttempt: n + 1,
    });
  }
});
