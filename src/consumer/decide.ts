import type { Sql } from 'sql-template-tag';
import { call } from '../db/call.js';
import { backoffDelay } from '../delivery/backoff.js';
import type { StoredDelivery } from '../delivery/queue/stored.js';
import { ACK, type Delivery, type Outcome, type Settlement } from '../delivery/source.js';
import { originOf } from '../event/origin.js';
import { describeError } from '../support/errors.js';
import type { Outlet } from '../transport/outlet.js';
import { subscriptionQueueName } from '../transport/subscription.js';
import { closeCovered } from './erased.js';
import { inboxKey, type RecordedFailure } from './inbox.js';
import type { Handling, Invocation } from './invocation.js';
import type { Result } from './result.js';

/** The one place that chooses between another attempt and a dead letter. */
export async function decide(
  invocation: Invocation,
  deliveries: readonly Delivery[],
  results: readonly Result[],
): Promise<Outcome[]> {
  if (!results.some(({ kind }) => kind === 'failure')) return results as Outcome[];
  const { runtime, settings, inbox, meter } = invocation;
  const repeats = await repeatsAmong(
    invocation,
    deliveries.filter((_, index) => 'unclaimed' in (results[index] as Result)),
  );
  // An error can quote the data of an event that was erased while the handler had it.
  const erased = await closeCovered(
    invocation,
    deliveries.filter((_, index) => results[index]?.kind === 'failure'),
  );
  const failures: RecordedFailure[] = [];
  const outcomes = results.map((result, index): Outcome => {
    if (result.kind !== 'failure') return result;
    const delivery = deliveries[index] as Delivery;
    const key = inboxKey(settings.source, delivery.message);
    if (repeats.has(key) || erased.has(delivery)) return ACK;
    const error = describeError(result.cause);
    // Past the last attempt, the handler was not called.
    const attempt = result.unclaimed ? Math.min(delivery.attempt, settings.maxAttempts) : delivery.attempt;
    const fields = { consumer: settings.name, eventId: delivery.message.id, attempt, error };
    runtime.logger.warn(fields, 'handler failed');
    meter.failures++;
    failures.push({ key, attempt, error, ...originOf(delivery.message, delivery.publishedAt) });
    if (!result.permanent && attempt < settings.maxAttempts) {
      return { kind: 'retry', delay: backoffDelay(settings.subscription.backoff, attempt) };
    }
    runtime.logger.error(fields, 'an event became a dead letter');
    meter.deadLetters++;
    const holdsKey = settings.onDeadLetter === 'hold' && delivery.message.orderingKey !== undefined;
    return { kind: 'dead', holdsKey, error, attempts: attempt };
  });
  await inbox.recordFailures(failures);
  return outcomes;
}

async function repeatsAmong(
  { settings, inbox }: Invocation,
  deliveries: readonly Delivery[],
): Promise<ReadonlySet<string>> {
  if (deliveries.length === 0) return new Set();
  const events = deliveries.map(({ message, publishedAt }) => ({
    key: inboxKey(settings.source, message),
    time: publishedAt,
  }));
  await inbox.reopen(events);
  return inbox.handledAmong(events.map(({ key }) => key));
}

/** An SQL expression for the settlement: it records the dead letters among these, and announces them on the topic. */
export function recordingDeadLetters(
  { runtime, settings }: Handling,
  deadTopic: Outlet,
  subscription: string,
  settlements: readonly Settlement<Outcome, StoredDelivery>[],
): Sql | undefined {
  const letters = [];
  for (const { delivery, outcome } of settlements) {
    if (outcome.kind !== 'dead') continue;
    const { error, attempts, holdsKey } = outcome;
    const position = holdsKey ? delivery.messageId : null;
    const key = inboxKey(settings.source, delivery.message);
    letters.push({ key, message_id: delivery.storedId, position, attempts, error });
  }
  if (letters.length === 0) return undefined;
  const queue = subscriptionQueueName(runtime.identity.domain, subscription);
  return deadTopic.sending(call('record_dead_letters', { queue, subscription, letters: JSON.stringify(letters) }));
}
