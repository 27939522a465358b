import { backoffDelay } from '../delivery/backoff.js';
import type { Step } from '../delivery/job.js';
import { takeFromQueue } from '../delivery/queue/lease.js';
import { type StoredDelivery, sizeOf } from '../delivery/queue/stored.js';
import { RateLimit } from '../delivery/rate-limit.js';
import { type Delivery, type Lease, type Outcome, RELEASE, type Settlement, type Taken } from '../delivery/source.js';
import { Worker } from '../delivery/worker.js';
import type { EgressClient, Reply } from '../egress/client.js';
import { retryAfterDelay } from '../egress/retry-after.js';
import { isErased } from '../event/message.js';
import { SECOND } from '../support/duration.js';
import { describeError } from '../support/errors.js';
import { isTracing, traceWebhook } from '../telemetry/tracing.js';
import type { Capacity, Load } from './capacity.js';
import { discardErased } from './erased.js';
import { isTest } from './events.js';
import { DOWN_AFTER } from './health.js';
import { park, unpark } from './pausing.js';
import { type Attempted, attemptsAmong, GONE, isRejection, observationsOf, recording } from './recording.js';
import type { Registry } from './registry.js';
import { MAX_RETRY_AFTER, reportHealth } from './report-health.js';
import { type RequestWriter, requestWriterFor, sendsDifferently } from './request-writer.js';
import { Reliability, type Target } from './target.js';
import type { Tokens } from './tokens.js';

export interface Sending {
  readonly registry: Registry;
  readonly tokens: Tokens;
  readonly client: EgressClient;
  readonly capacity: Capacity;
}

/** With these, `Retry-After` speaks for the endpoint. With any other status it is about the one event. */
const OVERLOADED = new Set([429, 503]);

/** Sends one subscription's queue. Each has a worker of its own, so a slow endpoint delays no other. */
export class Endpoint implements Load {
  readonly worker: Worker<Attempted>;
  answering = false;
  readonly #sending: Sending;
  #target: Target;
  /** Missing while the target is known to be out of date. */
  #writer: RequestWriter | undefined;
  #rateLimit: RateLimit | undefined;
  #failuresInARow = 0;
  /** A failure after which nothing more is taken until it has been reported. */
  #alarm: Outcome | undefined;

  constructor(sending: Sending, target: Target) {
    this.#sending = sending;
    this.#target = target;
    this.worker = new Worker<Attempted>({
      name: `webhook ${target.id}`,
      source: { take: (limit) => this.#take(limit) },
      concurrency: sending.registry.settings.concurrency,
      groupSize: 1,
      logger: sending.registry.logger,
      handle: (deliveries) => this.#send(deliveries[0] as Delivery),
    });
  }

  get requests(): number {
    return Math.min(this.worker.inHand, this.#sending.registry.settings.concurrency);
  }

  get characters(): number {
    return this.worker.heldCharacters;
  }

  get reliability(): Reliability {
    return this.#target.reliability;
  }

  get organization(): string {
    return this.#target.organization;
  }

  get revision(): number {
    return this.#target.revision;
  }

  /** When it has none, it calls the last step's `wake` by the time that its work is saved. */
  hasRoom(): boolean {
    return this.worker.hasRoom() && this.#permitted() > 0;
  }

  /** The subscription has changed, so nothing more is sent as it was. */
  outdate(): void {
    this.#writer = undefined;
    this.worker.releaseWaiting();
  }

  async step(target: Target, wake: () => void): Promise<Step> {
    const { registry, tokens } = this.#sending;
    if (!this.#writer || sendsDifferently(this.#target, target)) {
      if (target.revision !== this.revision) this.outdate();
      try {
        this.#writer = await requestWriterFor(registry, tokens, target);
        this.#rateLimit = target.rate_limit === null ? undefined : new RateLimit(target.id, target.rate_limit, SECOND);
      } catch (error) {
        this.outdate();
        await park(registry, target, error);
        return { worked: false, nextIn: 0 };
      }
    }
    this.#target = target;
    return this.worker.step(wake);
  }

  /** How many more messages it may take. */
  #permitted(): number {
    const { registry, capacity } = this.#sending;
    if (this.#alarm && this.worker.busy) return 0;
    // What waits in hand has yet to use the limit, so another take would count on the same room.
    if (this.#rateLimit && this.worker.inHand > this.requests) return 0;
    const idle = registry.settings.concurrency - this.requests;
    const allowed = capacity.allowance(this);
    return allowed >= Math.max(1, idle) ? Number.POSITIVE_INFINITY : Math.min(allowed, idle);
  }

  async #take(room: number): Promise<Taken<Attempted>> {
    const { registry, capacity } = this.#sending;
    const { timeout, concurrency } = registry.settings;
    const target = this.#target;
    const limit = Math.min(room, this.#permitted());
    if (limit === 0) return { nextIn: 0 };
    this.#alarm = undefined;
    const reserved = Math.min(limit, concurrency - this.requests);
    capacity.add(this, reserved, 0);
    const { lease, nextIn } = await takeFromQueue<Attempted>(
      registry.db,
      {
        id: target.queue_id,
        take: { name: 'take_webhook', also: { revision: target.revision, timeout } },
        alongside: (settled) => recording(registry, target, settled),
      },
      limit,
    );
    const taken = lease?.deliveries ?? [];
    capacity.add(this, Math.min(0, taken.length - reserved), sizeOf(taken));
    return { lease: lease && this.#reporting(lease, target), nextIn };
  }

  #reporting(lease: Lease<Attempted>, target: Target): Lease<Attempted> {
    return {
      deliveries: lease.deliveries,
      duration: lease.duration,
      extend: () => lease.extend(),
      settle: async (settlements) => {
        const held = await lease.settle(settlements);
        if (held) await this.#report(target, settlements);
        if (this.#alarm && settlements.some(({ outcome }) => outcome === this.#alarm)) this.#alarm = undefined;
        return held;
      },
    };
  }

  /** Successes of an endpoint that is known to work change nothing, and cost nothing. */
  async #report(target: Target, settlements: readonly Settlement[]): Promise<void> {
    const { registry } = this.#sending;
    const { successes, failures: all } = attemptsAmong(settlements);
    const failures = all.filter(({ delivery }) => !isTest(delivery.message));
    const unparked = target.parked && successes.length + all.length > 0;
    if (!unparked && failures.length === 0 && (successes.length === 0 || this.reliability === Reliability.proven))
      return;
    try {
      if (unparked) await unpark(registry, target);
      const health = await reportHealth(
        registry,
        target,
        'postrider',
        await observationsOf(registry, target, failures),
      );
      if (health)
        this.#target = { ...this.#target, reliability: health.failing ? Reliability.failing : Reliability.proven };
    } catch (error) {
      // The attempts are saved, and must not be saved twice. The next one reports again.
      registry.logger.warn(
        { subscription: target.id, error: describeError(error) },
        "could not note an endpoint's health",
      );
    }
  }

  async #send(delivery: Delivery): Promise<[Attempted | Outcome]> {
    const writer = this.#writer;
    if (!writer || this.#alarm) return [RELEASE];
    const { client, registry } = this.#sending;
    if (isErased(delivery.message)) {
      await discardErased(registry.db, this.#target.id, [(delivery as StoredDelivery).storedId]);
      return [RELEASE];
    }
    const request = await writer.request(delivery);
    if (this.#rateLimit) {
      const { room } = await this.#rateLimit.use(registry.db, 1);
      if (room === 0) this.worker.releaseWaiting();
      if (room === 0 || writer !== this.#writer || this.#alarm) return [RELEASE];
    }
    const reply = await (isTracing() ? this.#postTraced(delivery, writer, request) : client.post(request));
    if (reply.failure === 'stopped') return [RELEASE];
    if (reply.failure === 'proxy') return this.#waitForProxy(reply);
    const endedAt = performance.now();
    const excerpt = reply.excerpt ? writer.redact(reply.excerpt) : undefined;
    this.answering = writer.accepts(reply.status);
    registry.meters.webhookMilliseconds += reply.milliseconds;
    if (!this.answering) return [this.#failed(delivery, reply, excerpt, endedAt)];
    registry.meters.webhookSuccesses++;
    this.#failuresInARow = 0;
    return [{ kind: 'ack', reply, excerpt, endedAt }];
  }

  /** The proxy is ours, so its outage spends no attempt and says nothing of the endpoint. */
  async #waitForProxy({ excerpt }: Reply): Promise<[Outcome]> {
    const { registry } = this.#sending;
    if (this.#writer) {
      this.outdate();
      await park(registry, this.#target, new Error(excerpt), registry.settings.backoff.min);
    }
    return [RELEASE];
  }

  #postTraced(delivery: Delivery, writer: RequestWriter, request: Parameters<EgressClient['post']>[0]): Promise<Reply> {
    const post = (): Promise<Reply> => this.#sending.client.post(request);
    return traceWebhook(this.#target.id, delivery, post, (status) => writer.accepts(status));
  }

  #failed({ message, attempt }: Delivery, reply: Reply, excerpt: string | undefined, endedAt: number): Attempted {
    const { registry } = this.#sending;
    const { logger } = registry;
    const error = reply.failure ?? `status ${reply.status}`;
    logger.info({ subscription: this.#target.id, eventId: message.id, attempt, error }, 'webhook delivery failed');
    registry.meters.webhookFailures++;
    if (isTest(message)) return { kind: 'dead', holdsKey: false, error, attempts: attempt, reply, excerpt, endedAt };
    const asked = retryAfterDelay(reply.retryAfter, MAX_RETRY_AFTER);
    const holdFor = OVERLOADED.has(reply.status) ? asked : 0;
    const delay = Math.max(asked, backoffDelay(registry.settings.backoff, attempt));
    const outcome: Attempted = { kind: 'retry', delay, holdFor, reply, excerpt, endedAt };
    if (attempt === 1 && !isRejection(reply)) this.#failuresInARow++;
    if (holdFor > 0 || reply.status === GONE || this.#failuresInARow >= DOWN_AFTER) {
      this.#failuresInARow = 0;
      this.#alarm ??= outcome;
      this.worker.releaseWaiting();
    }
    return outcome;
  }
}
