import sql from 'sql-template-tag';
import { call } from '../db/call.js';
import type { LeasedBatch } from '../delivery/queue/leased.js';
import { unpack } from '../delivery/queue/packing.js';
import { isUuid } from '../event/fields.js';
import { attributesOf, isErased } from '../event/message.js';
import { checkInteger, checkKeys } from '../support/checks.js';
import { type Duration, MINUTE, SECOND, toMilliseconds } from '../support/duration.js';
import { invalid, PostriderError, show } from '../support/errors.js';
import { discardErased } from './erased.js';
import { LIVE_SECRETS, queueName, type Registry } from './registry.js';
import { digestOf } from './secrets.js';

/** As in Pub/Sub's REST API. */
export interface ReceivedMessage {
  readonly ackId: string;
  readonly message: {
    /** The CloudEvent, in base64. */
    readonly data: string;
    readonly attributes: Record<string, string>;
    readonly messageId: string;
    readonly publishTime: string;
    readonly orderingKey?: string;
  };
  readonly deliveryAttempt: number;
}

export interface PullRequest {
  readonly maxMessages: number;
  readonly wait?: Duration | undefined;
  readonly signal?: AbortSignal | undefined;
}

interface Opened {
  readonly id: string;
  readonly queue_id: number;
  readonly paused: boolean;
}

type PulledRow = LeasedBatch & { readonly lease: string };

const MAX_MESSAGES = 1000;
const MAX_WAIT = MINUTE;
const MAX_ACK_IDS = 2500;
const MAX_DEADLINE_SECONDS = 600;

/** Pub/Sub's calls on one subscription. An ack id is a lease in the database, so any process can serve any call. */
export class PullSubscription {
  readonly #registry: Registry;
  readonly #id: string;
  readonly #credential: string;

  constructor(registry: Registry, id: string, credential: string) {
    this.#registry = registry;
    this.#id = id;
    this.#credential = credential;
  }

  /**
   * Returns at most 1,000 messages or about 4 MiB, and none while the subscription is paused. With `wait`, of up to a
   * minute, it returns as soon as there is a message. An aborted `signal` ends the wait.
   *
   * @example const { receivedMessages } = await reader.pull({ maxMessages: 100, wait: '20s' });
   */
  async pull(request: PullRequest): Promise<{ receivedMessages: ReceivedMessage[] }> {
    const { hints } = this.#registry;
    const { stops } = hints;
    let subscription = await this.#authenticate();
    checkKeys('pull()', request, ['maxMessages', 'wait', 'signal']);
    const limit = Math.min(MAX_MESSAGES, checkInteger('maxMessages', request.maxMessages, 1, 2 ** 31 - 1));
    const wait = toMilliseconds('wait', request.wait ?? 0);
    if (wait > MAX_WAIT) throw invalid('wait', `must be at most ${MAX_WAIT / SECOND} s; got ${show(request.wait)}`);
    const until = performance.now() + wait;
    for (;;) {
      const receivedMessages = subscription.paused ? [] : await this.#take(subscription.queue_id, limit);
      const left = until - performance.now();
      if (receivedMessages.length > 0 || left <= 0) return { receivedMessages };
      if (hints.stops === stops) await hints.next(queueName(subscription.id), left);
      if (hints.stops !== stops || request.signal?.aborted) return { receivedMessages };
      subscription = await this.#authenticate();
    }
  }

  /**
   * An ack id whose message has since been handed out again is ignored.
   *
   * @example await reader.acknowledge(receivedMessages.map(({ ackId }) => ackId));
   */
  async acknowledge(ackIds: readonly string[]): Promise<void> {
    const { queue_id } = await this.#authenticate();
    await this.#registry.db.query(sql`select postrider.acknowledge_webhook(${queue_id}, ${checkAckIds(ackIds)})`);
  }

  /**
   * 0 gives the messages back at once.
   *
   * @example await reader.modifyAckDeadline([ackId], 120);
   */
  async modifyAckDeadline(ackIds: readonly string[], seconds: number): Promise<void> {
    const { queue_id } = await this.#authenticate();
    const deadline = checkInteger('ackDeadlineSeconds', seconds, 0, MAX_DEADLINE_SECONDS) * SECOND;
    await this.#registry.db.query(
      sql`select ${call('extend_leases', { queue: queue_id, leases: checkAckIds(ackIds), duration: deadline })}`,
    );
  }

  async #take(queue_id: number, limit: number): Promise<ReceivedMessage[]> {
    const { db, identity, settings } = this.#registry;
    const { leases } = await db.queryOne<{ leases: string[] }>(sql`
      select to_json(${call('take_singly', { queue: queue_id, limit, duration: settings.ackDeadline })}) as leases`);
    if (leases.length === 0) return [];
    // Read apart, so that no large result is on its way while the queue is locked.
    const rows = await db.query<PulledRow>(sql`
      select lease, b.* from unnest(${leases}::uuid[]) lease, postrider.leased(lease) b order by b.first`);
    const blanks = rows.filter(({ packed }) => isErased(unpack(packed)));
    if (blanks.length > 0)
      await discardErased(
        db,
        this.#id,
        blanks.map(({ ids }) => ids),
      );
    return rows.filter((row) => !blanks.includes(row)).map((row) => received(row, identity.namespace));
  }

  /** One answer for a wrong credential and for a subscription that does not exist. */
  async #authenticate(): Promise<Opened> {
    const { db, identity } = this.#registry;
    const digest = digestOf(String(this.#credential).trim());
    const [found] = await db.query<Opened>(sql`
      select id, queue_id, pause_reason is not null as paused from postrider.webhook_subscriptions s
      where id = ${isUuid(this.#id) ? this.#id : null} and registry = ${identity.source} and mode = 'pull'
        and (secret = ${digest} or ${LIVE_SECRETS} @> ${JSON.stringify([{ stored: digest }])})`);
    if (!found) throw new PostriderError('unauthorized', 'The credential is not valid for this pull subscription');
    return found;
  }
}

function received(row: PulledRow, namespace: string): ReceivedMessage {
  const message = unpack(row.packed);
  return {
    ackId: row.lease,
    message: {
      data: Buffer.from(message.body).toString('base64'),
      attributes: attributesOf(message, namespace),
      messageId: String(row.first),
      publishTime: new Date(row.enqueued_at).toISOString(),
      ...(row.ordered && { orderingKey: message.orderingKey }),
    },
    deliveryAttempt: 1 + row.failures + row.interruptions,
  };
}

function checkAckIds(ackIds: unknown): string[] {
  if (!Array.isArray(ackIds) || ackIds.length === 0 || ackIds.length > MAX_ACK_IDS) {
    throw invalid('ackIds', `must list 1 to ${MAX_ACK_IDS} ack ids`);
  }
  if (!ackIds.every((id) => typeof id === 'string' && isUuid(id))) throw invalid('ackIds', 'must all come from pull');
  return ackIds;
}
