import sql from 'sql-template-tag';
import { call } from '../db/call.js';
import { backoffDelay } from '../delivery/backoff.js';
import { HOUR } from '../support/duration.js';
import { type EndpointHealth, type HealthRules, nextHealth, type Observation } from './health.js';
import type { WebhookSettings } from './options.js';
import { type Pausable, pauseAndNotify } from './pausing.js';
import type { Registry } from './registry.js';
import type { WebhookSender } from './types.js';

export const MAX_RETRY_AFTER: number = HOUR;
/** For each trial request. */
const UNTRIED_BATCHES = 10_000;

export function healthRules({ pauseAfter, backoff }: WebhookSettings, sender: WebhookSender): HealthRules {
  // Google goes on sending while we are down.
  const longestGap = sender === 'google' ? Number.POSITIVE_INFINITY : Math.max(backoff.max, MAX_RETRY_AFTER);
  return {
    pauseAfter,
    longestGap,
    searchDelay: backoff.min / 2,
    trialDelay: (trials) => backoffDelay(backoff, trials + 1),
  };
}

/**
 * Applies what a sender saw to the stored health, and does what follows. An action that a crash prevents follows
 * again from the next failure. It does nothing once the owner has changed the subscription.
 */
export async function reportHealth(
  registry: Registry,
  target: Pausable,
  sender: WebhookSender,
  observations: readonly Observation[],
): Promise<EndpointHealth | undefined> {
  const { db, settings, deadTopic } = registry;
  const { queue_id: queue, revision } = target;
  for (;;) {
    const [stored] = await db.query<{ health: EndpointHealth; text: string; now: number }>(sql`
      select health, health::text as text, postrider.epoch_milliseconds(postrider.now()) as now
      from postrider.webhook_subscriptions where queue_id = ${queue} and revision = ${revision}`);
    if (!stored) return undefined;
    const { health, actions } = nextHealth(stored.health, observations, stored.now, healthRules(settings, sender));
    const hold_until = actions.find((action) => action.kind === 'hold')?.until;
    const { saved } = await db.queryOne<{ saved: boolean }>(sql`
      select ${call('save_health', { queue, revision, from: stored.text, to: JSON.stringify(health), hold_until })} as saved`);
    if (!saved) continue;

    if (actions.some(({ kind }) => kind === 'tryUntried')) {
      await db.query(
        sql`select postrider.hasten_webhook(${queue}, postrider.untried_positions(${queue}, ${UNTRIED_BATCHES}))`,
      );
    }
    const positions = actions.flatMap((action) => (action.kind === 'giveUp' ? action.position : []));
    if (positions.length > 0) {
      // What Google sent is on the dead-letter topic already.
      const copies = call('give_up_webhook', { queue, positions, announce: sender === 'postrider' });
      await db.query(sql`select ${deadTopic.sending(copies)}`);
    }
    for (const action of actions) if (action.kind === 'pause') await pauseAndNotify(registry, target, action.reason);
    return health;
  }
}
