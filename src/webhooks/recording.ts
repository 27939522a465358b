import sql, { join, type Sql } from 'sql-template-tag';
import { call } from '../db/call.js';
import { idsOf, type StoredDelivery } from '../delivery/queue/stored.js';
import type { Outcome, Settlement } from '../delivery/source.js';
import type { Reply } from '../egress/client.js';
import { DOWN_AFTER, type FailingEvent, type Observation } from './health.js';
import type { Registry } from './registry.js';
import { healthRules } from './report-health.js';
import type { Target } from './target.js';

export const GONE = 410;

/** The endpoint is up and has refused the request, which may be down to the event. */
export function isRejection({ status }: Reply): boolean {
  return status >= 400 && status < 500 && ![408, GONE, 429].includes(status);
}

/** The endpoint's own code has failed, perhaps over the event. A gateway that cannot reach it has other statuses. */
function isCrash({ status }: Reply): boolean {
  return status === 500 || status === 501;
}

/** The outcome of a request that was really made. */
export type Attempted = Outcome & {
  readonly reply: Reply;
  /** The reply's, fit to be shown. */
  readonly excerpt: string | undefined;
  /** By `performance.now()`. */
  readonly endedAt: number;
  /** Milliseconds for which the endpoint asked to be left alone. */
  readonly holdFor?: number;
};

type Attempt = Settlement<Attempted, StoredDelivery>;

/** Each list is in the order in which its requests ended. */
export function attemptsAmong(settlements: readonly Settlement[]): { successes: Attempt[]; failures: Attempt[] } {
  const attempts = settlements.filter((settled): settled is Attempt => 'reply' in settled.outcome);
  return {
    successes: attempts.filter(({ outcome }) => outcome.kind === 'ack'),
    failures: attempts.filter(({ outcome }) => outcome.kind !== 'ack'),
  };
}

/** An SQL expression that stores the attempts among the settlements. */
export function recording({ settings }: Registry, target: Target, settlements: readonly Settlement[]): Sql | undefined {
  const { successes, failures } = attemptsAmong(settlements);
  const mended = successes.filter(({ delivery }) => delivery.attempt > 1 || delivery.message.subscription);
  const subscription = target.id;
  const now = performance.now();
  const calls: Sql[] = [];
  if (successes.length > 0) calls.push(storing(target, true, successes, now));
  if (failures.length > 0) {
    const opening = call('open_failures', {
      subscription,
      message_ids: messageIds(failures),
      positions: failures.map(({ delivery }) => delivery.messageId),
      ago: failures.map(({ outcome }) => Math.round(now - outcome.endedAt)),
      longest_gap: healthRules(settings, 'postrider').longestGap,
    });
    calls.push(opening, storing(target, false, failures, now));
  }
  if (mended.length > 0) calls.push(call('close_failures', { subscription, message_ids: messageIds(mended) }));
  return calls.length > 0 ? sql`array[${join(calls)}]` : undefined;
}

/** What these stored failures show of the endpoint, together with its latest success in any process. */
export async function observationsOf(
  { db, settings }: Registry,
  target: Target,
  failures: readonly Attempt[],
): Promise<Observation[]> {
  type Failed = FailingEvent & { readonly n: number; readonly at: number };
  const { accepted, failed } = await db.queryOne<{ accepted: number | null; failed: Failed[] | null }>(sql`
    select (
      select postrider.epoch_milliseconds(recorded_at) - ages[cardinality(ages)] + durations[cardinality(ages)]
      from postrider.webhook_attempts where subscription_id = ${target.id} and succeeded order by id desc limit 1) as accepted, (
      select json_agg(json_build_object('n', n, 'position', f.position, 'at', postrider.epoch_milliseconds(failed_at),
        'since', postrider.epoch_milliseconds(first_failed_at), 'duration', failing_for,
        'amongMany', case when failing_for < ${settings.pauseAfter} then false
          else (select failed >= ${DOWN_AFTER} from postrider.backlog(${target.queue_id})) end))
      from unnest(${messageIds(failures)}) with ordinality u(id, n), postrider.message(u.id) m, lateral (
        select * from postrider.webhook_failures where subscription_id = ${target.id}
          and identity = postrider.event_identity(m.source, m.event_id) and first_failed_at is not null offset 0) f) as failed`);
  const observations = (failed ?? []).map(({ n, at, ...event }): Observation => {
    const { reply, holdFor } = (failures[n - 1] as Attempt).outcome;
    return {
      kind: 'refused',
      at,
      event,
      gone: reply.status === GONE,
      rejected: isRejection(reply),
      crashed: isCrash(reply),
      holdFor,
    };
  });
  return accepted === null ? observations : [...observations, { kind: 'accepted', at: accepted }];
}

function storing(target: Target, succeeded: boolean, attempts: readonly Attempt[], now: number): Sql {
  const integers = (read: (attempt: Attempt) => number): string => `{${attempts.map(read).join(',')}}`;
  const texts = (read: (attempt: Attempt) => string | undefined): unknown =>
    attempts.some(read) ? attempts.map(read) : null;
  return call('record_attempts', {
    subscription: target.id,
    succeeded,
    message_ids: messageIds(attempts),
    attempts: integers(({ delivery }) => delivery.attempt),
    causes: texts(({ outcome }) => outcome.reply.failure),
    excerpts: texts(({ outcome }) => outcome.excerpt),
    ages: integers(({ outcome }) => Math.round(now - outcome.endedAt) + outcome.reply.milliseconds),
    durations: integers(({ outcome }) => outcome.reply.milliseconds),
    statuses: integers(({ outcome }) => outcome.reply.status),
    stems: stemsOf(attempts),
    url: target.url,
  });
}

function messageIds(attempts: readonly Attempt[]): Sql {
  return idsOf(attempts.map(({ delivery }) => delivery));
}

/** As `postrider.event_stem`, without reading the messages again. */
function stemsOf(attempts: readonly Attempt[]): string[] {
  const stems = new Set<string>();
  let shared: string | undefined;
  for (const { delivery } of attempts) {
    const { id } = delivery.message;
    if (!/^[0-9a-f-]{14}7/.test(id)) stems.add(id);
    else if (shared === undefined || !id.startsWith(shared)) {
      shared = id.slice(0, 12);
      stems.add(shared);
    }
  }
  return [...stems];
}
