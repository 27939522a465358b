import sql from 'sql-template-tag';
import { LIVE_SECRETS, type Owned, queueFamily, type Registry } from './registry.js';
import type { WebhookFormat, WebhookSubscription } from './types.js';

/** How an endpoint has done: its latest attempts failed, it has never been reached, or it works. */
export const Reliability = { failing: 0, untried: 1, proven: 2 } as const;
export type Reliability = (typeof Reliability)[keyof typeof Reliability];

/** What sending needs to know of a subscription. */
export interface Target extends Owned {
  readonly revision: number;
  readonly url: string;
  readonly format: WebhookFormat;
  readonly audience: string;
  readonly ordered: boolean;
  readonly rate_limit: number | null;
  readonly content_type: string;
  readonly payload: WebhookSubscription['payload'];
  readonly svix_headers: boolean;
  /** These three are encrypted. A previous secret is left out once its overlap has ended. */
  readonly headers: string | null;
  readonly secret: string | null;
  readonly previous_secrets: readonly { readonly stored: string }[];
  /** Of the key that signs tokens now. */
  readonly generation: number;
  readonly reliability: Reliability;
  readonly parked: boolean;
  /** Milliseconds until its work may be taken. */
  readonly due_in: number;
  /** Its work is due, and only its rate limit holds it back. */
  readonly paced: boolean;
}

interface TargetQuery {
  readonly except: readonly number[];
  readonly exceptOrganizations: readonly string[];
  readonly reliability: Reliability;
  readonly limit: number;
}

const RELIABILITY = sql`case when s.health -> 'failing' is not null then 0 when s.health -> 'acceptedAt' is null then 1 else 2 end`;

/**
 * The subscriptions with work due within two seconds, which outlasts a rate limit's window, or else the next.
 * It reads the start of one index, in which idle, paused and pull queues do not appear.
 */
export function nextTargets(
  { db, identity }: Registry,
  { except, exceptOrganizations, reliability, limit }: TargetQuery,
): Promise<Target[]> {
  const waiting = sql`(select * from postrider.family_queues(${queueFamily(identity.source)}) where id <> all (${except})) q`;
  return db.query<Target>(sql`
    select s.id, s.organization, s.queue_id, s.revision, s.url, s.format, s.audience, s.ordered, s.rate_limit, s.headers,
      s.secret, ${LIVE_SECRETS} as previous_secrets, s.content_type, s.payload, s.svix_headers,
      (select postrider.signing_generation(${identity.source}, postrider.now())) as generation,
      ${RELIABILITY} as reliability, s.parked,
      postrider.milliseconds_until(q.ready_at) as due_in,
      s.rate_limit is not null and q.due_at <= postrider.now() and q.not_before <= postrider.now() + interval '2 seconds' as paced
    from ${waiting}, lateral (select * from postrider.webhook_subscriptions where queue_id = q.id offset 0) s
    where ${RELIABILITY} >= ${reliability} and s.organization <> all (${exceptOrganizations}) and q.ready_at <= (
      select greatest(postrider.now() + interval '2 seconds', min(q.ready_at)) from ${waiting})
    order by q.ready_at limit ${limit}`);
}

/** A deleted subscription is missing from the result. */
export async function revisionsOf({ db }: Registry, queueIds: readonly number[]): Promise<Map<number, number>> {
  const rows = await db.query<Pick<Target, 'queue_id' | 'revision'>>(sql`
    select queue_id, revision from postrider.webhook_subscriptions where queue_id = any (${queueIds})`);
  return new Map(rows.map(({ queue_id, revision }) => [queue_id, revision]));
}
