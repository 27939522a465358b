import { ACK, type Delivery, type Lease, settleAll } from '../delivery/source.js';
import { isErased } from '../event/message.js';
import { type Inbox, inboxKey } from './inbox.js';
import { timeOfDelivery } from './result.js';

/**
 * Asks the inbox once for a whole lease of events that come again, where each handler call would ask for its own. Those
 * that a replay wants are reopened, and the other handled ones are acknowledged here.
 */
export async function withoutRepeats(
  inbox: Inbox,
  source: string,
  lease: Lease,
  rewoundAt: number,
): Promise<Lease | undefined> {
  const old = lease.deliveries.filter(({ message, publishedAt }) => publishedAt <= rewoundAt && !isErased(message));
  if (old.length < 2) return lease;
  const events = old.map((delivery) => ({ key: inboxKey(source, delivery.message), time: timeOfDelivery(delivery) }));
  await inbox.reopen(events);
  const handled = await inbox.handledAmong(events.map(({ key }) => key));
  const repeats = new Set<Delivery>();
  // A reprocess may want a handled event again once an earlier one of its key has run.
  const keysToRun = new Set<string | undefined>();
  for (const [index, delivery] of old.entries()) {
    const { orderingKey } = delivery.message;
    if (handled.has(events[index]?.key as string) && !keysToRun.has(orderingKey)) repeats.add(delivery);
    else if (orderingKey) keysToRun.add(orderingKey);
  }
  if (repeats.size === 0) return lease;
  const deliveries = lease.deliveries.filter((delivery) => !repeats.has(delivery));
  if (!(await settleAll(lease, ACK, [...repeats])) || deliveries.length === 0) return undefined;
  return {
    deliveries,
    duration: lease.duration,
    extend: () => lease.extend(),
    settle: (settlements) => lease.settle(settlements),
  };
}
