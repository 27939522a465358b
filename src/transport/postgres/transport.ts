import { setTimeout as sleep } from 'node:timers/promises';
import sql, { empty, type Sql } from 'sql-template-tag';
import { call } from '../../db/call.js';
import type { DatabaseOption } from '../../db/connector.js';
import { Database } from '../../db/database.js';
import { migrate } from '../../db/migrate.js';
import { allOf, type Watch } from '../../db/wakeups.js';
import { isStorable } from '../../delivery/queue/packing.js';
import { dropQueue, Queue, queueBacklog } from '../../delivery/queue/queue.js';
import { sizeOf, storing } from '../../delivery/queue/stored.js';
import { ACK, addBacklogs, type Backlog, settleAll, type Taken } from '../../delivery/source.js';
import { versionOf } from '../../event/fields.js';
import type { Message } from '../../event/message.js';
import { checkKeys } from '../../support/checks.js';
import { codeOf, invalid, PostriderError } from '../../support/errors.js';
import { subscriptionQueueName } from '../subscription.js';
import { throughQueue } from '../through-queue.js';
import {
  type Intake,
  type Place,
  type Published,
  type PublishResults,
  RetentionGap,
  type Store,
  type Subscription,
  type SubscriptionSpec,
  type TopicReader,
  type TopicSpec,
  type TopicState,
  type Transport,
  type TransportContext,
  type TransportFactory,
  type TypeWindow,
} from '../transport.js';
import { readHistory } from './history.js';
import { GAP_STATE } from './sql/subscribe.js';
import { BrokerChores, logExpiry } from './upkeep.js';

interface PostgresTransportOptions {
  /** A broker database that several systems share. Without it, topics live in the instance's own database. */
  readonly database?: DatabaseOption | undefined;
  /** Connections in the pool that is opened for the broker's URL. Default: 20. */
  readonly poolSize?: number | undefined;
  /** A direct URL for wake-ups, where the broker is reached through a transaction pooler. */
  readonly listenUrl?: string | undefined;
}

export const OWN_DATABASE: Place = { id: 'own', label: "the instance's database" };

const DRAIN_BATCH = 1000;
const DRAIN_PAUSE = 100;

/**
 * @example
 * createPostrider({ domain, system, database, transport: postgresTransport({ database: process.env.BROKER_URL }) });
 */
export function postgresTransport(options: PostgresTransportOptions = {}): TransportFactory {
  checkKeys('postgresTransport()', options, ['database', 'poolSize', 'listenUrl']);
  // An unset environment variable must not quietly fall back to the instance's database, where nobody listens.
  const shared = 'database' in options;
  const { database, poolSize, listenUrl } = options;
  if (!shared && (poolSize ?? listenUrl) !== undefined) {
    throw invalid(
      'postgresTransport()',
      'takes poolSize and listenUrl only with a database. Give them to createPostrider()',
    );
  }
  return ({ identity, db, schema, logger, scheduler, chores }) => {
    const broker = shared ? new Database(database, { poolSize, listenUrl, logger }) : db;
    const migrated = broker.oncePerOpening(() => migrate(broker, schema));
    (shared ? new BrokerChores(broker, scheduler, migrated) : chores).add(logExpiry(broker));
    return new PostgresTransport(broker, db, identity.domain, migrated);
  };
}

/** The topics in the instance's own database, whichever transport it uses. */
export function localTransport({ db, identity }: TransportContext): PostgresTransport {
  return new PostgresTransport(db, db, identity.domain, async () => {});
}

/** A subscription moves messages from its topic's log to a queue beside it. In the instance's database, that is its own. */
export class PostgresTransport implements Transport {
  readonly local: boolean;
  readonly googleSender = undefined;
  readonly receive = undefined;
  readonly #db: Database;
  readonly #domain: string;
  readonly #migrated: () => Promise<void>;
  /** Also true for a broker's URL that leads to the instance's database, where the two queues would be one. */
  readonly #sharesQueues: () => Promise<boolean>;

  constructor(broker: Database, own: Database, domain: string, migrated: () => Promise<void>) {
    this.local = broker === own;
    this.#db = broker;
    this.#domain = domain;
    this.#migrated = migrated;
    this.#sharesQueues = broker.oncePerOpening(
      async () => this.local || (await nameOf(broker)) === (await nameOf(own)),
    );
  }

  async ensureTopic({ name, retention }: TopicSpec): Promise<void> {
    const id = await this.#topicId(name);
    await this.#db.query(sql`
      update postrider.topics set retention = postrider.milliseconds(${retention})
      where id = ${id} and retention is distinct from postrider.milliseconds(${retention})`);
  }

  async ensureSubscription({
    name,
    topic,
    types,
    startAt,
    rebuilds = false,
    oneVersion = false,
  }: SubscriptionSpec): Promise<void> {
    const topicId = await this.#topicId(topic);
    const queue = await this.#queue(name).id();
    // A reader in another database cannot look up the version of an emit that it reads, so it is sent them all.
    const one_version = oneVersion && (await this.#sharesQueues());
    const wanted = one_version || !oneVersion ? types : types?.map(inAnyVersion);
    const args = { queue, topic: topicId, types: wanted ?? null, from_now: startAt === 'now', rebuilds, one_version };
    const { reads } = await this.#db.queryOne<{ reads: number }>(sql`select ${call('subscribe', args)} as reads`);
    if (reads !== topicId) {
      throw new PostriderError('misuse', `${name} already reads another topic than ${topic}. Give it a new name`);
    }
  }

  removeSubscription(name: string): Promise<void> {
    return dropQueue(this.#db, this.#queue(name).name);
  }

  async publish(topic: string, messages: readonly Message[]): Promise<PublishResults> {
    const results = messages.map((message) =>
      isStorable(message) ? undefined : invalid('the message', 'holds a control character that JSON forbids'),
    );
    const accepted = messages.filter((_, index) => !results[index]);
    const bytes = sizeOf(accepted.map((message) => ({ message })));
    const keyed = accepted.some(({ orderingKey }) => orderingKey);
    await this.#db.query(
      sql`select ${call('publish', { domain: this.#domain, topic, ids: storing(accepted), bytes, keyed })}`,
    );
    return results;
  }

  open(spec: SubscriptionSpec, intake: Intake): Subscription {
    const topic = `${this.#domain}/${spec.topic}`;
    const names = spec.types?.some(isPattern) ? undefined : spec.types?.map((type) => versionOf(type).name);
    const channels = names?.map((name) => `${topic}/${name}`) ?? [topic];
    const watching =
      (queue: Queue) =>
      (wake: () => void): Watch =>
        allOf(queue.watch(wake), ...channels.map((channel) => this.#db.wakeups.watch(channel, wake)));
    const takeOwn = (limit: number): Promise<Taken> => takeFilling(intake.queue, limit, intake);
    if (this.local) return { take: takeOwn, watch: watching(intake.queue), pushTo() {} };
    const atBroker = this.#queue(spec.name);
    const apart = throughQueue({ take: (limit) => takeFilling(atBroker, limit), watch: watching(atBroker) }, intake);
    return { ...apart, take: async (limit) => ((await this.#sharesQueues()) ? takeOwn(limit) : apart.take(limit)) };
  }

  /** Moves all that is unread to the subscription's queue. It waits for what other readers have in hand. */
  async drain(subscription: string, queue: Queue): Promise<void> {
    const atBroker = this.#queue(subscription);
    while ((await this.unread(subscription)).messages > 0) {
      if (await this.#sharesQueues()) {
        await this.#read(subscription, sql`postrider.fill(queue_id)`).catch(explainGap);
        continue;
      }
      const { lease } = await takeFilling(atBroker, DRAIN_BATCH);
      await (lease ? queue.copyIn(lease.deliveries).then(() => settleAll(lease, ACK)) : sleep(DRAIN_PAUSE));
    }
  }

  async rewind(subscription: string, time: Date, types?: readonly string[]): Promise<void> {
    const again = (await this.#sharesQueues()) ? types : types?.map(inAnyVersion);
    await this.#read(subscription, call('rewind', { queue: sql`queue_id`, time: time.toISOString(), types: again }));
  }

  async *history(subscription: string, since: Date, windows: readonly TypeWindow[]): AsyncGenerator<Published[]> {
    const { queueId } = await this.#read<{ queueId: number }>(subscription, sql`queue_id as "queueId"`);
    yield* readHistory(this.#db, { queueId, queuedIsUnread: !(await this.#sharesQueues()) }, since, windows);
  }

  async has(subscription: string): Promise<boolean> {
    const rows = await this.#db.query(sql`
      select from postrider.subscriptions where queue_id = postrider.queue_id(${this.#queue(subscription).name})`);
    return rows.length > 0;
  }

  async places(): Promise<Place[]> {
    if (await this.#sharesQueues()) return [OWN_DATABASE];
    await this.#migrated();
    return this.#db.query<Place>(sql`
      select id::text, 'the broker database ' || current_database() as label from postrider.database_identity`);
  }

  async stores(): Promise<Store[]> {
    if (await this.#sharesQueues()) return [];
    await this.#migrated();
    return [{ database: this.#db }];
  }

  async unread(subscription: string): Promise<Backlog> {
    const inLog = await this.#read<Backlog>(
      subscription,
      sql`o_messages as messages, coalesce(-postrider.milliseconds_until(o_oldest), 0) as "oldestAge", o_at_most as "atMost"`,
      sql`, postrider.count_unread(queue_id)`,
    );
    if (await this.#sharesQueues()) return inLog;
    return addBacklogs(inLog, await queueBacklog(this.#db, this.#queue(subscription).name));
  }

  async describeTopic(name: string, options: { readonly readers?: boolean } = {}): Promise<TopicState> {
    await this.#migrated();
    const [state] = await this.#db.query<TopicState>(sql`
      select retention is not null or postrider.topic_head(id) > 0 as published, expired_through > 0 as truncated,
        greatest(date_part('epoch', postrider.retention_of(t)) * 1000, -postrider.milliseconds_until((
          select published_at from postrider.log
          where topic_id = t.id and position > t.expired_through order by position limit 1))) as reach
      from postrider.topics t where domain = ${this.#domain} and name = ${name}`);
    if (!state) return this.#topicId(name).then(() => this.describeTopic(name, options));
    return options.readers ? { ...state, readers: await this.#readersOf(name) } : state;
  }

  async hasGap(subscription: string): Promise<boolean> {
    return (await this.#read<{ missed: boolean }>(subscription, sql`missed`)).missed;
  }

  async passGap(subscription: string): Promise<void> {
    await this.#db.query(sql`
      update postrider.subscriptions set missed = false
      where queue_id = postrider.queue_id(${this.#queue(subscription).name}) and missed`);
  }

  async isScheduler(): Promise<boolean> {
    return false;
  }

  async close(): Promise<void> {
    if (!this.local) await this.#db.close();
  }

  /** What waits for a retry or behind a dead letter has been read, and is its consumer's to report. */
  #readersOf(topic: string): Promise<TopicReader[]> {
    return this.#db.query<TopicReader>(sql`
      select split_part(postrider.queue_name(queue_id), '/', 2) as subscription, u.o_messages + b.messages as waiting, idle."unreadFor",
        missed as "hasGap",
        case when idle."unreadFor" > 0 then b.bytes else 0 end as "heldBytes"
      from postrider.subscriptions s, postrider.count_unread(queue_id) u, postrider.backlog(queue_id) b, postrider.queue_state(queue_id) q,
        lateral (select least(u.o_oldest, case when q.due_at <= postrider.now() then b.oldest end) as since) oldest,
        lateral (select case when since is null then 0 else -postrider.milliseconds_until(greatest(since, q.taken_at)) end as "unreadFor") idle
      where topic_id = (select id from postrider.topics where domain = ${this.#domain} and name = ${topic}) order by 1`);
  }

  async #topicId(name: string): Promise<number> {
    await this.#migrated();
    return (await this.#db.queryOne<{ id: number }>(sql`select postrider.topic_id(${this.#domain}, ${name}) as id`)).id;
  }

  async #read<Row>(subscription: string, columns: Sql, joined: Sql = empty): Promise<Row> {
    const [row] = await this.#db.query<Row>(sql`
      select ${columns} from postrider.subscriptions s ${joined}
      where queue_id = (select postrider.queue_id(${this.#queue(subscription).name}))`);
    if (!row) throw new PostriderError('not_found', `There is no subscription named ${subscription}`);
    return row;
  }

  #queue(subscription: string): Queue {
    return new Queue(this.#db, subscriptionQueueName(this.#domain, subscription));
  }
}

function isPattern(type: string): boolean {
  return type.endsWith('*');
}

function inAnyVersion(type: string): string {
  return isPattern(type) ? type : `${versionOf(type).name}.v*`;
}

function takeFilling(
  queue: Queue,
  limit: number,
  { commitsHere, inRuns, sharedReads }: Partial<Intake> = {},
): Promise<Taken> {
  const take = { name: 'take_subscribed', also: { in_runs: inRuns } };
  return queue.take(limit, { take, commitsHere, sharedReads: sharedReads?.() }).catch(explainGap);
}

function explainGap(error: unknown): never {
  throw codeOf(error) === GAP_STATE ? new RetentionGap((error as Error).message) : error;
}

/** The same by any route to one database, and different for a copy of it. */
async function nameOf(db: Database): Promise<string> {
  const { name } = await db.queryOne<{ name: string }>(sql`
    select date_part('epoch', pg_postmaster_start_time()) || current_database() as name`);
  return name;
}
