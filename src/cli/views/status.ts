import type { SeriesPoint } from '../../inspect/series.js';
import type { Status } from '../../inspect/status.js';
import { columns, count, fields, MARK, paragraphs, size, span, table, type Wire } from '../format.js';
import { describeConsumers } from './consumers.js';

const HEALTH_MARKS = { healthy: MARK.good, degraded: MARK.bad, unknown: MARK.waiting };

export function describeStatus(status: Wire<Status>, where: string): string {
  const { system, domain, healthy, outbox, consumers, deadLetters, webhooks, series } = status;
  const total = (key: Exclude<keyof SeriesPoint, 'at' | 'consumerBacklogUnknown'>): number =>
    series.points.reduce((sum, point) => sum + point[key], 0);
  const failures = (amount: number): string => (amount > 0 ? ` (${count(amount, 'failed attempt')})` : '');
  const states = Object.entries(webhooks ?? {}).filter(([state, amount]) => state !== 'backlog' && amount > 0);
  const subscriptions = states.map(([state, amount]) => `${amount} ${state}`).join(', ') || 'no subscriptions';
  const activity = [
    `${count(total('relayed'), 'event')} published`,
    consumers.length > 0 && `${total('handled')} handled${failures(total('handlerFailures'))}`,
    webhooks && `${total('delivered')} delivered${failures(total('deliveryFailures'))}`,
  ];
  const behind = status.readers.filter(({ waiting, hasGap }) => waiting > 0 || hasGap);
  const components = Object.entries(status.health).map(([name, health]) => [
    `${HEALTH_MARKS[health.status]} ${name}`,
    health.status,
    health.consecutive_failures > 0 || health.status === 'degraded' ? health.last_error : '',
  ]);
  return paragraphs(
    `${healthy ? MARK.good : MARK.bad} ${system} of ${domain} ${healthy ? 'is healthy' : 'needs attention'} (${where})`,
    fields({
      Outbox: outbox.backlog === 0 ? 'empty' : `${count(outbox.backlog, 'event')}, the oldest ${span(outbox.lag)} old`,
      Webhooks: webhooks && `${subscriptions}; ${count(webhooks.backlog, 'event')} queued`,
      'Dead letters': deadLetters === 0 ? 'none' : `${deadLetters}; "postrider dead" lists them`,
      'Last hour': `${activity.filter(Boolean).join(', ')}; the last 10 s may be missing`,
    }),
    consumers.length > 0 && describeConsumers(consumers),
    behind.length > 0 &&
      table(behind, {
        'reader of this system': ({ subscription, hasGap }) => subscription + (hasGap ? ' (has a gap)' : ''),
        waiting: ({ waiting }) => waiting,
        'unread for': ({ unreadFor }) => span(unreadFor),
        held: ({ heldBytes }) => size(heldBytes),
      }),
    columns([['COMPONENT', 'HEALTH'], ...components]),
  );
}
