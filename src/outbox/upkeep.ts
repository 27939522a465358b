import sql from 'sql-template-tag';
import { ago } from '../db/time.js';
import { type Chore, sweep } from '../delivery/chores.js';
import type { Backlog } from '../delivery/source.js';
import { EXTERNAL_TOPIC, eventsTopic } from '../event/identity.js';
import { type Probe, type Runtime, STALLED_AFTER } from '../runtime.js';
import { DAY, SECOND } from '../support/duration.js';
import { outboundQueueName } from '../transport/outlet.js';

const CALLER_ID_MEMORY = 30 * DAY;

/** The events that are committed and not published. */
export function outboxBacklog({ db, identity }: Pick<Runtime, 'db' | 'identity'>): Promise<Backlog> {
  const queues = [eventsTopic(identity.system), EXTERNAL_TOPIC].map((topic) =>
    outboundQueueName(identity.source, topic),
  );
  return db.queryOne<Backlog>(sql`
    select unrelayed.count + coalesce(queued.count, 0) as messages, coalesce(-postrider.milliseconds_until(least(
      queued.oldest, (select stored_at from postrider.message(unrelayed.oldest)))), 0) as "oldestAge"
    from (select coalesce(sum(size), 0) as count, min(message_ids[1]) as oldest from postrider.outbox
        where source = ${identity.source}) unrelayed,
      (select sum(b.messages) as count, min(b.oldest) as oldest
        from unnest(${queues}::text[]) name, postrider.queue_id(name) id, postrider.backlog(id) b) queued`);
}

/** Unwell while an event has waited too long to be published. */
export function relayProbe(runtime: Pick<Runtime, 'db' | 'identity'>): Probe {
  return {
    component: 'relay',
    async check() {
      const { messages: pending, oldestAge } = await outboxBacklog(runtime);
      if (oldestAge < STALLED_AFTER) return { pending };
      return { pending, problem: `the oldest unpublished event is ${Math.round(oldestAge / SECOND)} s old` };
    },
  };
}

export function callerIdExpiry({ db }: Runtime): Chore {
  return sweep(db, {
    name: 'caller id expiry',
    every: DAY,
    table: 'postrider.caller_event_ids',
    by: 'used_at',
    expired: sql`used_at < ${ago(CALLER_ID_MEMORY)}`,
  });
}
