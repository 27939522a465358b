import sql, { raw, type Sql } from 'sql-template-tag';
import { call } from '../db/call.js';
import { ago } from '../db/time.js';
import { type Chore, sweep } from '../delivery/chores.js';
import type { Runtime } from '../runtime.js';
import { DAY, HOUR } from '../support/duration.js';
import { describeError } from '../support/errors.js';
import { subscriptionBacklog } from '../transport/subscription.js';
import { registeredConsumers } from './registration.js';

const EVERY = 6 * HOUR;
/** No broker keeps a message longer, so no copy of one can come later. */
const LONGEST_AT_BROKER = 31 * DAY;
/** For a producer that repeats an emit, with its id, after the first has left the topic. */
const INBOX_MARGIN = 30 * DAY;
const ROWS_PER_STRETCH = 20_000;

/** Chores for all systems in the database, which need no setting: each row says when it may go. */
export function consumerExpiry(runtime: Runtime): Chore[] {
  const forgotten = (column: string): Sql => sql`
    ${raw(column)} < (select max(forget_before) from postrider.consumers)
    and ${raw(column)} < (select forget_before from postrider.consumers c where c.id = consumer_id)`;
  const longAgo = ago(LONGEST_AT_BROKER);
  // As a join, it would go through all dead letters for each row while the statistics know of none.
  const unlessDead = (table: string): Sql => sql`coalesce((
    select message_id is null from postrider.dead_letters d
    where (d.consumer_id, d.key) = (${raw(table)}.consumer_id, ${raw(table)}.key)), true)`;
  const expiry = (table: string, by: string, expired: Sql): Chore =>
    sweep(runtime.db, { name: `${table} expiry`, every: EVERY, table: `postrider.${table}`, expired, by });
  return [
    expiry('consumer_failures', 'failed_at', sql`${forgotten('failed_at')} and ${unlessDead('consumer_failures')}`),
    expiry('earlier_handlings', 'handled_at', sql`${forgotten('handled_at')} and ${unlessDead('earlier_handlings')}`),
    expiry('consumer_replays', 'requested_at', forgotten('requested_at')),
    expiry('dead_letters', 'closed_at', sql`message_id is null and closed_at < ${longAgo}`),
    expiry('spare_versions', 'stored_at', sql`stored_at < ${longAgo}`),
    inboxExpiry(runtime),
    deadLetterExpiry(runtime),
  ];
}

/** Reads only what it removes. A UUIDv7 begins with its time, and other keys have an index of their own. */
function inboxExpiry({ db }: Runtime): Chore {
  return {
    name: 'inbox expiry',
    every: EVERY,
    async run(from) {
      const [done] = await db.query<{ id: number; removed: number }>(sql`
        select id, postrider.expire_inbox(id, ${ROWS_PER_STRETCH}) as removed
        from (select id from postrider.consumers where id >= ${from} and forget_before is not null order by id limit 1) next`);
      return done && done.id + Number(done.removed < ROWS_PER_STRETCH);
    },
  };
}

/** Takes the consumers in turn that have set a retention. The statement that ends letters also records the loss. */
function deadLetterExpiry({ db, logger }: Runtime): Chore {
  return {
    name: 'dead letter retention',
    every: HOUR,
    async run(from) {
      const [due] = await db.query<{ id: number; name: string; queue_id: number; ids: string[] }>(sql`
        select * from (
          select id, name, queue_id, array(
            select id::text from postrider.dead_letters where consumer_id = c.id and message_id is not null
              and dead_at < (select postrider.now()) - postrider.milliseconds(c.dead_letter_retention) limit 1000) as ids
          from postrider.consumers c where id >= ${from} and dead_letter_retention is not null order by id offset 0) each
        where ids <> '{}' limit 1`);
      if (!due) return undefined;
      const closing = call('close_dead_letters', { queue: due.queue_id, ids: due.ids, outcome: 'expired' });
      const [expiry] = await db.query<{ count: number }>(sql`
        update postrider.consumers set letters_expired = closed.count + case
            when letters_expired_at > postrider.now() - interval '1 minute' then letters_expired else 0 end,
          letters_expired_at = postrider.now()
        from (select ${closing} as count offset 0) closed where id = ${due.id} and closed.count > 0 returning closed.count`);
      if (expiry)
        logger.error({ consumer: due.name, ...expiry }, 'dead letters expired under deadLetterRetention, and are lost');
      return due.id;
    },
  };
}

/** Moves each consumer's horizon. A repeat can come from the topic as far as that reaches, and from a backlog of any age. */
export function inboxHorizon(runtime: Runtime): Chore {
  const { db, identity, transport, logger } = runtime;
  return {
    name: `inbox horizon ${identity.source}`,
    every: EVERY,
    async run() {
      for (const consumer of await registeredConsumers(runtime)) {
        try {
          const { reach } = await transport.describeTopic(consumer.topic);
          const { oldestAge, unknown } = await subscriptionBacklog(runtime, consumer.subscription);
          const memory = reach + INBOX_MARGIN + Math.max(oldestAge, unknown ? LONGEST_AT_BROKER : 0);
          await db.query(sql`
            update postrider.consumers set forget_before = postrider.now() - postrider.milliseconds(${memory})
            where id = ${consumer.id}`);
        } catch (error) {
          logger.warn({ consumer: consumer.name, error: describeError(error) }, 'the inbox cannot expire for now');
        }
      }
      return undefined;
    },
  };
}
