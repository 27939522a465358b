import sql from 'sql-template-tag';
import { call } from '../../db/call.js';
import { type Alongside, takeFromQueue } from '../../delivery/queue/lease.js';
import { idsOf, storing } from '../../delivery/queue/stored.js';
import { ACK, type Delivery, type Taken } from '../../delivery/source.js';
import { Worker } from '../../delivery/worker.js';
import { isUuid } from '../../event/fields.js';
import { EXTERNAL_TOPIC } from '../../event/identity.js';
import type { Runtime } from '../../runtime.js';
import { WEBHOOK_PREFIX } from '../../transport/google-sender.js';
import { publisher } from '../../transport/outlet.js';
import { openSubscription } from '../../transport/subscription.js';
import type { SubscriptionSpec } from '../../transport/transport.js';
import { DOWN_AFTER } from '../health.js';
import type { Pausable } from '../pausing.js';
import { queueFamily, type Registry } from '../registry.js';
import { reportHealth } from '../report-health.js';
import { followClock } from '../target.js';
import type { Reconciler } from './reconciler.js';

const BATCH = 100;

type Returned = Pausable & Record<'position' | 'since' | 'at', number> & { mode: string; amongMany: boolean };

/** Reads the dead-letter topic. A message is acknowledged once it is in history and its next round is queued. */
export function failureReader(
  runtime: Runtime,
  registry: Registry,
  reconciler: Reconciler,
  spec: SubscriptionSpec,
): Worker {
  return new Worker({
    name: 'webhook failures',
    source: openSubscription(runtime, spec),
    concurrency: 1,
    groupSize: BATCH,
    logger: runtime.logger,
    async handle(deliveries) {
      for (const delivery of deliveries) await recordFailure(registry, reconciler, delivery);
      return deliveries.map(() => ACK);
    },
  });
}

/** Publishes the tests, redeliveries and retries that wait for Google. Each is addressed to its own subscription. */
export function addressedPublisher(runtime: Runtime, registry: Registry): Worker {
  const family = queueFamily(registry.identity.source, 'google');
  return publisher(runtime, 'webhook publisher', EXTERNAL_TOPIC, {
    take: (limit) => takeNext(registry, family, limit),
    watch: (wake) => registry.db.wakeups.watch(family, wake),
  });
}

async function recordFailure(registry: Registry, reconciler: Reconciler, delivery: Delivery): Promise<void> {
  const { db, identity, settings } = registry;
  const { deadLetter, ...message } = delivery.message;
  const id =
    deadLetter?.subscription.startsWith(WEBHOOK_PREFIX) && deadLetter.subscription.slice(WEBHOOK_PREFIX.length);
  if (!id || !isUuid(id)) return;
  const failed = call('google_webhook_failed', {
    registry: identity.source,
    subscription: id,
    message_id: sql`(${storing([message])})[1]`,
    letter: delivery.messageId,
    attempts: Math.max(1, deadLetter?.attempts ?? 0),
    extension: `${identity.namespace}subscription`,
    delay: settings.backoff.max,
    forget_after: settings.pauseAfter,
  });
  const [row] = await db.query<Returned>(sql`
    select s.id, organization, queue_id, revision, url, mode, o_position as position, postrider.epoch_milliseconds(o_now) as at,
      postrider.epoch_milliseconds(o_since) as since, (select failed + 1 >= ${DOWN_AFTER} from postrider.backlog(queue_id)) as "amongMany"
    from ${failed}, postrider.webhook_subscriptions s where s.id = ${id} and sender = 'google'`);
  if (!row) return;
  const { position, since, at, amongMany } = row;
  if (row.mode === 'push') {
    const event = { position, since, duration: at - since, amongMany };
    await reportHealth(registry, row, 'google', [{ kind: 'returned', at, event }]);
    if (amongMany && event.duration >= settings.pauseAfter) await reconciler.passOn(id);
  } else if (at - since >= settings.backlogRetention) {
    await db.query(
      sql`select ${call('conclude_webhook', { queue: row.queue_id, positions: [position], cause: 'expired' })}`,
    );
  }
}

async function takeNext(registry: Registry, family: string, limit: number): Promise<Taken> {
  const { db } = registry;
  const [next] = await db.query<{ id: string; queue_id: number; due_in: number }>(sql`
    select s.id, s.queue_id, postrider.milliseconds_until(q.due_at) as due_in
    from (select * from postrider.family_queues(${family}) order by ready_at limit 1) q
      join postrider.webhook_subscriptions s on s.queue_id = q.id`);
  if (!next) return {};
  if (next.due_in > 0) return { nextIn: (await followClock(registry, family)) ? 0 : next.due_in };
  const alongside: Alongside = (settlements) => {
    const published = settlements.flatMap(({ delivery, outcome }) => (outcome.kind === 'ack' ? delivery : []));
    const positions = published.map(({ messageId }) => messageId);
    return call('google_webhook_published', { subscription: next.id, message_ids: idsOf(published), positions });
  };
  const { lease } = await takeFromQueue(db, { id: next.queue_id, alongside }, limit);
  return { lease, nextIn: 0 };
}
