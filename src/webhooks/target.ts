import sql from 'sql-template-tag';
import { call } from '../db/call.js';
import { LEASE_DURATION } from '../delivery/queue/lease.js';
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
  /** The database's clock, in milliseconds since 1970. */
  readonly now: number;
}

interface TargetQuery {
  readonly except: readonly number[];
  readonly exceptOrganizations: readonly string[];
  readonly reliability: Reliability;
  readonly limit: number;
}

/** The subscriptions with work due now or soon, in that order. */
export function nextTargets(
  { db, identity }: Registry,
  { except, exceptOrganizations, reliability, limit }: TargetQuery,
): Promise<Target[]> {
  const registry = identity.source;
  const query = {
    registry,
    family: queueFamily(registry),
    except,
    except_organizations: exceptOrganizations,
    reliability,
    limit,
  };
  return db.query<Target>(sql`
    select s.id, s.organization, s.queue_id, s.revision, s.url, s.format, s.audience, s.ordered, s.rate_limit, s.headers,
      s.secret, ${LIVE_SECRETS} as previous_secrets, s.content_type, s.payload, s.svix_headers, s.parked,
      t.generation, t.reliability, t.due_in, t.paced, postrider.epoch_milliseconds(postrider.now()) as now
    from ${call('next_webhooks', query)} t, lateral (select * from postrider.webhook_subscriptions where queue_id = t.queue offset 0) s
    order by t.due_in`);
}

/** Mends the queues that were timed while the database's clock was ahead. True if there were any. */
export async function followClock({ db }: Registry, family: string): Promise<boolean> {
  const following = call('follow_webhook_clock', { family, duration: LEASE_DURATION });
  return (await db.queryOne<{ mended: boolean }>(sql`select ${following} as mended`)).mended;
}

/** A deleted subscription is missing from the result. */
export async function revisionsOf({ db }: Registry, queueIds: readonly number[]): Promise<Map<number, number>> {
  const rows = await db.query<Pick<Target, 'queue_id' | 'revision'>>(sql`
    select queue_id, revision from postrider.webhook_subscriptions where queue_id = any (${queueIds})`);
  return new Map(rows.map(({ queue_id, revision }) => [queue_id, revision]));
}
