import sql, { type Sql } from 'sql-template-tag';
import { call } from '../db/call.js';
import type { Job } from '../delivery/job.js';
import { idsOf, storeDeliveries } from '../delivery/queue/stored.js';
import { ACK } from '../delivery/source.js';
import { Worker } from '../delivery/worker.js';
import type { Runtime } from '../runtime.js';
import { openSubscription, subscriptionQueue } from '../transport/subscription.js';
import type { SubscriptionSpec } from '../transport/transport.js';
import type { Registry } from './registry.js';

const NAME = 'webhook router';
const ROUTING_BATCH = 1000;

/** Adds the topic's events to the queues of the subscriptions that are owed them. */
export function router(runtime: Runtime, { db, identity }: Registry, spec: SubscriptionSpec): Job {
  const source = openSubscription(runtime, spec);
  const routing = (ids: Sql): Sql => call('route_webhooks', { registry: identity.source, ids });
  if (runtime.transport.local) {
    // One statement moves them from the log to the queues, so no payload leaves the database and no key waits its turn.
    const queue = subscriptionQueue(runtime, spec.name);
    return {
      name: NAME,
      watch: (wake) => source.watch(wake),
      async step() {
        const { worked, more } = await db.queryOne<{ worked: boolean; more: boolean }>(sql`
          select o_ids is not null as worked, o_more as more, case when o_ids is not null then ${routing(sql`o_ids`)} end
          from postrider.pass_on(${await queue.id()})`);
        return { worked, nextIn: more ? 0 : undefined };
      },
    };
  }
  return new Worker({
    name: NAME,
    source,
    concurrency: 1,
    groupSize: ROUTING_BATCH,
    logger: runtime.logger,
    async handle(deliveries) {
      await db.query(sql`select ${routing(idsOf(await storeDeliveries(db, deliveries)))}`);
      return deliveries.map(() => ACK);
    },
  });
}
