import sql from 'sql-template-tag';
import { registeredConsumers } from '../consumer/registration.js';
import { type ConsumerStatus, listConsumers } from '../consumer/status.js';
import { outboxBacklog } from '../outbox/upkeep.js';
import type { Runtime } from '../runtime.js';
import { STATE } from '../webhooks/registry.js';
import type { WebhookState } from '../webhooks/types.js';

/** Events that wait at each stage. */
export interface Backlogs {
  readonly outboxBacklog: number;
  readonly consumerBacklog: number;
  /** A broker did not report its share, so `consumerBacklog` is only a lower bound. */
  readonly consumerBacklogUnknown: boolean;
  readonly webhookBacklog: number;
}

/** Subscriptions by state, and the events in their queues. */
export type WebhookTotals = Readonly<Record<WebhookState | 'backlog', number>>;

export async function webhookTotals({ db, identity }: Runtime): Promise<WebhookTotals> {
  const rows = await db.query<{ state: WebhookState; count: number; backlog: number }>(sql`
    select ${STATE} as state, count(*), coalesce(sum(
      case when q.due_at is not null then (select messages from postrider.backlog(s.queue_id)) end), 0) as backlog
    from postrider.webhook_subscriptions s, postrider.queue_state(s.queue_id) q
    where s.registry = ${identity.source} group by 1`);
  const totals = { active: 0, failing: 0, parked: 0, paused: 0, backlog: 0 };
  for (const { state, count, backlog } of rows) {
    totals[state] = count;
    totals.backlog += backlog;
  }
  return totals;
}

type ConsumerBacklog = Pick<Backlogs, 'consumerBacklog' | 'consumerBacklogUnknown'>;

export function sumBacklogs(consumers: readonly ConsumerStatus[]): ConsumerBacklog {
  return {
    consumerBacklog: consumers.reduce((sum, { backlog }) => sum + backlog, 0),
    consumerBacklogUnknown: consumers.some(({ backlogUnknown }) => backlogUnknown),
  };
}

/** Where one statement can count a topic's readers, no event on its way into a queue is counted twice. */
async function consumerBacklogOf(runtime: Runtime): Promise<ConsumerBacklog> {
  const { transport } = runtime;
  if (!transport.local) return sumBacklogs(await listConsumers(runtime));
  const consumers = await registeredConsumers(runtime);
  const own = new Set(consumers.map(({ subscription }) => subscription));
  let total = 0;
  for (const topic of new Set(consumers.map((consumer) => consumer.topic))) {
    const { readers = [] } = await transport.describeTopic(topic, { readers: true });
    for (const { subscription, waiting } of readers) if (own.has(subscription)) total += waiting;
  }
  return { consumerBacklog: total, consumerBacklogUnknown: false };
}

/** The same in every process of a system, whichever parts it runs. */
export async function readBacklogs(runtime: Runtime): Promise<Backlogs> {
  return {
    outboxBacklog: (await outboxBacklog(runtime)).messages,
    ...(await consumerBacklogOf(runtime)),
    webhookBacklog: (await webhookTotals(runtime)).backlog,
  };
}
