import sql, { raw, type Sql } from 'sql-template-tag';
import { ago } from '../db/time.js';
import type { Chore } from '../delivery/chores.js';
import type { Backlog } from '../delivery/source.js';
import type { Loss } from '../probe.js';
import { type Probe, STALLED_AFTER } from '../runtime.js';
import { DAY, HOUR, SECOND } from '../support/duration.js';
import { queueFamily, type Registry } from './registry.js';
import { APPEND_WITHIN } from './sql/appending.js';

const ROWS_PER_STRETCH = 2000;

/** Each finds what has expired by an index, so it costs what it removes. `retention` is the topic's. */
export function expiryChores(registry: Registry, retention: number): Chore[] {
  const { db, identity, settings } = registry;
  const { successRetention, failureRetention } = settings;
  // Rows of subscriptions that 0.1.0 deleted belong to no registry, so any may expire them.
  const ours = sql`not exists (
    select from postrider.webhook_selections s where s.subscription_id = t.subscription_id and s.registry <> ${identity.source})`;
  const own = sql`registry = ${identity.source}`;
  const expiry = (name: string, table: string, expired: Sql, order: string): Chore => ({
    name: `webhook ${name} expiry ${identity.source}`,
    every: HOUR,
    async run() {
      const gone = await db.query(sql`
        delete from postrider.${raw(table)} where ctid = any (array(
          select ctid from postrider.${raw(table)} t where ${expired} order by ${raw(order)} limit ${ROWS_PER_STRETCH})) returning true`);
      return gone.length < ROWS_PER_STRETCH ? undefined : 0;
    },
  });
  const longest = ago(Math.max(retention, successRetention, failureRetention) + DAY);
  return [
    expiry(
      'success',
      'webhook_attempts',
      sql`succeeded and recorded_at < ${ago(successRetention + APPEND_WITHIN)} and ${ours}`,
      'recorded_at',
    ),
    expiry(
      'history',
      'webhook_attempts',
      sql`not succeeded and recorded_at < ${ago(failureRetention)} and ${ours}`,
      'recorded_at',
    ),
    expiry('routing', 'webhook_routings', sql`${own} and routed_at < ${ago(retention + APPEND_WITHIN)}`, 'routed_at'),
    expiry('selection', 'webhook_selections', sql`${own} and until < ${longest}`, 'id'),
    failureExpiry(registry, ours),
    backlogExpiry(registry),
  ];
}

/** This is the one place where an owed event goes for good, so it is recorded on its subscription as a loss. */
function failureExpiry({ db, identity, settings, logger }: Registry, ours: Sql): Chore {
  return {
    name: `webhook failure expiry ${identity.source}`,
    every: HOUR,
    async run() {
      // "is true" keeps the delete off the index of undelivered events, which old statistics take for empty.
      const [dropped] = await db.query<{ subscription: string; events: number }>(sql`
        with oldest as (
          select subscription_id from postrider.webhook_failures t
          where undelivered and failed_at < ${ago(settings.failureRetention)} and ${ours} order by failed_at limit 1),
        gone as (
          delete from postrider.webhook_failures where undelivered is true and ctid = any (array(
            select ctid from postrider.webhook_failures where subscription_id = (
              select subscription_id from oldest left join postrider.webhook_subscriptions s on s.id = subscription_id
              where s.id is null or postrider.lock_queue(s.queue_id))
              and undelivered and failed_at < ${ago(settings.failureRetention)} limit ${ROWS_PER_STRETCH})) returning true),
        counted as (
          update postrider.webhook_subscriptions set dropped = dropped + (select count(*) from gone), dropped_at = postrider.now(),
            dropped_last = (select count(*) from gone) + case when dropped_at > postrider.now() - interval '1 minute' then dropped_last else 0 end
          where id = (select subscription_id from oldest where exists (select from gone)))
        select subscription_id as subscription, (select count(*) from gone) as events from oldest`);
      if (dropped) logger.warn({ ...dropped }, 'undelivered webhook events passed failureRetention, and were dropped');
      return dropped && 0;
    },
  };
}

/** Work that is being sent never expires, however old: it ends in a delivery, a pause or the dead-letter topic. */
function backlogExpiry({ db, identity, settings }: Registry): Chore {
  const cutoff = ago(settings.backlogRetention);
  return {
    name: `webhook backlog expiry ${identity.source}`,
    every: HOUR,
    async run(from) {
      const [expired] = await db.query<{ queue_id: number }>(sql`
        select queue_id, postrider.expire_webhook_work(queue_id, ${cutoff}) from (
          select queue_id from postrider.webhook_subscriptions s
          where registry = ${identity.source} and queue_id >= ${from} and (pause_reason is not null or parked or mode = 'pull')
            and (select enqueued_at from postrider.queue_front(s.queue_id, 1)) < ${cutoff}
          order by queue_id limit 1) next`);
      return expired?.queue_id;
    },
  };
}

/** Unwell for our own faults only. A customer's failing endpoint is no reason to call an operator. */
export function webhooksProbe({ db, identity, settings }: Registry, unrouted: () => Promise<Backlog>): Probe {
  return {
    component: 'webhooks',
    async check() {
      const routing = await unrouted();
      const { queued, untouched, parked } = await db.queryOne<{
        queued: number;
        untouched: number;
        parked: number;
      }>(sql`
        select coalesce(sum(b.messages), 0) as queued,
          coalesce(max(case when q.ready_at > ${ago(STALLED_AFTER)} then 0 when b.leased_until > (select postrider.now()) then 0
            else -postrider.milliseconds_until(q.ready_at) end), 0) as untouched,
          (select count(*) from postrider.webhook_subscriptions
            where registry = ${identity.source} and parked and pause_reason is null) as parked
        from postrider.family_queues(${queueFamily(identity.source)}) q, postrider.backlog(q.id) b`);
      const age = Math.max(routing.oldestAge, untouched);
      const why = `their secrets cannot be decrypted${settings.proxy ? ' or the proxy fails' : ''}`;
      const problems = [
        age >= STALLED_AFTER && `the oldest webhook event that is due has waited ${Math.round(age / SECOND)} s`,
        parked > 0 && `${parked} of the subscriptions are parked, because ${why}`,
      ];
      const problem = problems.filter(Boolean).join('; ') || undefined;
      return { pending: routing.messages + queued, problem, loss: await latestDrop(db, identity.source) };
    },
  };
}

async function latestDrop(db: Registry['db'], registry: string): Promise<Loss | undefined> {
  const { at, count } = await db.queryOne<{ at: number | null; count: number }>(sql`
    select postrider.epoch_milliseconds(max(dropped_at)) as at, sum(dropped_last) as count from postrider.webhook_subscriptions
    where registry = ${registry} and dropped_at > (
      select max(dropped_at) from postrider.webhook_subscriptions where registry = ${registry}) - interval '1 minute'`);
  return at === null
    ? undefined
    : { at, what: `${count} undelivered webhook ${count === 1 ? 'event' : 'events'} expired` };
}
