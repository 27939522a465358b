import sql, { raw } from 'sql-template-tag';
import type { Runtime } from '../runtime.js';
import { DAY } from '../support/duration.js';
import type { Page } from '../support/paging.js';
import { listDeliveries } from './history.js';
import { inDomain, STATE } from './registry.js';
import { SKIPS } from './sql/selection.js';
import type { DeliveryFilter, WebhookDelivery, WebhookState } from './types.js';

// These need only the database, so a system that shares it with the registry can trace an event too.

type Reader = Pick<Runtime, 'db' | 'identity'>;

/** Why a subscription was not owed an event. */
export const SKIP_REASONS = {
  made_later: 'The subscription was made after the event.',
  type: 'The subscription did not ask for this type.',
  version: 'The subscription gets another version of this event.',
  filter: "The event did not pass the subscription's filter.",
  addressed: 'The event was meant for another subscription alone.',
} as const;

export interface SubscriptionOfEvent {
  readonly subscriptionId: string;
  readonly organization: string;
  /** These three are null once it is deleted. The URL is today's; each attempt has its own. */
  readonly url: string | null;
  readonly queueId: number | null;
  readonly state: WebhookState | null;
  readonly deletedAt: Date | null;
  /** Null before the event is routed, and after the topic's retention. */
  readonly routedAt: Date | null;
  readonly skipped: keyof typeof SKIP_REASONS | null;
  /** It was owed the event so long ago that the record of a success may have expired. */
  readonly historyExpired: boolean;
}

/** The attempts for one event, also to subscriptions that have been deleted. */
export function attemptsOfEvent(
  reader: Reader,
  eventId: string,
  filter: Omit<DeliveryFilter, 'eventId'> = {},
): Promise<Page<WebhookDelivery>> {
  return listDeliveries(reader, undefined, { ...filter, eventId });
}

/** Every subscription of the event's organization, and whether it was owed the event. `messageIds` are its stored copies. */
export function subscriptionsOfEvent(
  { db, identity }: Reader,
  messageIds: readonly (number | string)[],
  successRetention: number = 7 * DAY,
): Promise<SubscriptionOfEvent[]> {
  return db.query<SubscriptionOfEvent>(sql`
    with copies as (select * from postrider.messages_at(${messageIds}::bigint[])),
    routed as (
      select r.routed_at + coalesce(r.delays[array_position(r.message_ids, m.id)], 0) * interval '1 microsecond' as routed_at,
        r.origin, r.selection_ids, m.* from copies m
      join postrider.webhook_routings r on r.message_span @> m.id and m.id = any (r.message_ids)),
    known as (
      select subscription_id, organization, min(since) as made_at, case when bool_and(until is not null) then max(until) end as deleted_at
      from postrider.webhook_selections where organization in (select organization from copies) and ${inDomain(identity)} group by 1, 2)
    select k.subscription_id as "subscriptionId", k.organization, w.url, w.queue_id as "queueId", w.state, k.deleted_at as "deletedAt",
      coalesce(judged.routed_at, (select min(routed_at) from routed)) as "routedAt",
      case when judged.routed_at is not null then judged.skipped
        when exists (select from routed where origin = 'topic' or routed_at < k.made_at) then 'made_later' end as skipped,
      coalesce(judged.skipped is null
        and judged.routed_at < postrider.now() - postrider.milliseconds(${successRetention}), false) as "historyExpired"
    from known k
      left join lateral (
        select url, queue_id, ${STATE} as state from postrider.webhook_subscriptions s where id = k.subscription_id) w on true
      left join lateral (
        select m.routed_at, ${raw(SKIPS)} as skipped
        from routed m join postrider.webhook_selections s on s.subscription_id = k.subscription_id and s.id = any (m.selection_ids)
        order by 2 nulls first, 1 limit 1) judged on true
    where k.deleted_at is null or judged.routed_at is not null or k.deleted_at >= (select min(stored_at) from copies)
    order by 1`);
}
