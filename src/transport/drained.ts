import { randomUUID } from 'node:crypto';
import sql, { type Sql } from 'sql-template-tag';
import type { Database } from '../db/database.js';
import type { Job, Step } from '../delivery/job.js';
import { queueBacklog } from '../delivery/queue/queue.js';
import { EXTERNAL_TOPIC } from '../event/identity.js';
import { untilAborted } from '../support/async.js';
import { SECOND } from '../support/duration.js';
import { describeError } from '../support/errors.js';
import { outboundQueueName } from './outlet.js';
import { subscriptionQueueName } from './subscription.js';
import type { SubscriptionSpec, Transport, TransportContext } from './transport.js';

interface Broker {
  readonly id: string;
  readonly database: Database;
}

/**
 * Records which subscriptions have nothing unread at a broker database, so that other settings may start without it.
 * The record stays true only if each publish there withdraws it. So it is made only for a topic whose producers all use
 * this database.
 */
export class DrainRecord implements Job {
  readonly name = 'drain record';
  readonly pollInterval = 10 * SECOND;
  readonly #transport: Transport;
  readonly #context: TransportContext;
  readonly #broker: () => Promise<Broker | undefined>;
  readonly #topics = new Map<string, string>();
  #nextLook = 0;

  constructor(transport: Transport, context: TransportContext) {
    this.#transport = transport;
    this.#context = context;
    this.#broker = context.db.oncePerOpening(async () => {
      const database = (await transport.stores()).find((store) => 'database' in store)?.database;
      if (!database) return undefined;
      const { id } = await database.queryOne<{ id: string }>(sql`select id::text from postrider.database_identity`);
      return { id, database };
    });
  }

  follows({ name, topic }: SubscriptionSpec): void {
    // A transport that reads a second broker is in a move, which has steps of its own.
    if ('drain' in this.#transport) this.#topics.set(name, topic);
  }

  beforePublish(topic: string): Promise<void> {
    return this.#withdraw(sql`topic = ${topic} and starts_with(subscription, ${this.#queueName('')})`);
  }

  aroundRewind(subscription: string): Promise<void> {
    return this.#withdraw(sql`subscription = ${this.#queueName(subscription)}`);
  }

  async step(): Promise<Step> {
    if (this.#context.scheduler.started && performance.now() >= this.#nextLook) {
      this.#nextLook = performance.now() + this.pollInterval / 2;
      await this.finish(new AbortController().signal);
    }
    return { worked: false };
  }

  /** If it fails, the record says undrained, which is safe. */
  async finish(deadline: AbortSignal): Promise<void> {
    if (this.#topics.size === 0) return;
    await untilAborted(this.#look(deadline), deadline).catch((error: unknown) =>
      this.#context.logger.debug({ error: describeError(error) }, 'could not tell whether the broker is drained'),
    );
  }

  /** For `stop()`, after which the next start says anew what it reads. */
  async close(deadline: AbortSignal): Promise<void> {
    await this.finish(deadline);
    this.#topics.clear();
  }

  async #withdraw(rows: Sql): Promise<void> {
    const broker = await this.#broker();
    if (!broker) return;
    await this.#context.db.query(sql`
      update postrider.subscription_places set drained = false, look = null
      where id = ${broker.id} and look is not null and ${rows}`);
  }

  async #look(deadline: AbortSignal): Promise<void> {
    const { db } = this.#context;
    const broker = await this.#broker();
    if (!broker) return;
    for (const [name, topic] of this.#topics) {
      const row = sql`subscription = ${this.#queueName(name)} and id = ${broker.id}`;
      const look = randomUUID();
      deadline.throwIfAborted();
      const begun = await db.query(sql`
        update postrider.subscription_places set look = ${look}, topic = ${topic} where ${row} and not drained returning id`);
      if (begun.length === 0) continue;
      deadline.throwIfAborted();
      if (!(await this.#isAllPublished(broker, topic))) continue;
      deadline.throwIfAborted();
      if ((await this.#transport.unread(name)).messages > 0 || (await this.#transport.hasGap(name))) continue;
      deadline.throwIfAborted();
      await db.query(sql`update postrider.subscription_places set drained = true where ${row} and look = ${look}`);
    }
  }

  /** Every producer of the topic uses this database, and none has a publish under way. */
  async #isAllPublished(broker: Broker, topic: string): Promise<boolean> {
    const { db, identity } = this.#context;
    const { domain } = identity;
    const rows = await db.query<{ system: string }>(sql`select system from postrider.systems where domain = ${domain}`);
    const producers = topic === EXTERNAL_TOPIC ? await this.#systemsAt(broker) : [topic.split('.events.')[0] as string];
    for (const producer of producers) {
      if (!rows.some(({ system }) => system === producer)) return false;
      if ((await queueBacklog(db, outboundQueueName(`//${domain}/${producer}`, topic))).messages > 0) return false;
    }
    return true;
  }

  async #systemsAt({ database }: Broker): Promise<string[]> {
    const rows = await database.query<{ system: string }>(sql`
      select distinct split_part(name, '.events.', 1) as system from postrider.topics
      where domain = ${this.#context.identity.domain} and name like '%.events.%'`);
    return rows.map(({ system }) => system);
  }

  #queueName(subscription: string): string {
    return subscriptionQueueName(this.#context.identity.domain, subscription);
  }
}
