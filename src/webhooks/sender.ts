import type { Watch } from '../db/wakeups.js';
import type { Job, Step } from '../delivery/job.js';
import { untilAborted } from '../support/async.js';
import { SECOND } from '../support/duration.js';
import { Semaphore } from '../support/semaphore.js';
import { Capacity } from './capacity.js';
import { Endpoint, type Sending } from './endpoint.js';
import { queueFamily, type Registry } from './registry.js';
import { followClock, nextTargets, revisionsOf, type Target } from './target.js';
import type { Tokens } from './tokens.js';

const TARGETS_PER_STEP = 500;
const TAKES_AT_ONCE = 4;
/** While it holds work, how often the sender looks for changes that another process made. */
const REVIEW_EVERY = SECOND;
/** How far the database's clock moves, either way, between two looks for queues that it timed wrongly. */
const CLOCK_CHECK_EVERY = 10 * SECOND;

/** Finds the subscriptions that have work due, with one query however many there are, and sends for them. */
export class Sender implements Job {
  readonly name = 'webhook sender';
  readonly #registry: Registry;
  readonly #tokens: Tokens;
  readonly #capacity: Capacity;
  readonly #endpoints = new Map<number, Endpoint>();
  readonly #takes = new Semaphore(TAKES_AT_ONCE);
  #sending: Sending | undefined;
  #reviewAt = 0;
  #clockCheckedAt = 0;
  #pacing = false;

  constructor(registry: Registry, tokens: Tokens) {
    this.#registry = registry;
    this.#tokens = tokens;
    this.#capacity = new Capacity(registry.settings.maxRequests);
  }

  /** Waiting out a rate limit counts, or each `runDue()` would send only one slice of such a backlog. */
  get busy(): boolean {
    for (const { worker } of this.#endpoints.values()) if (worker.busy) return true;
    return this.#pacing;
  }

  watch(wake: () => void): Watch {
    const { db, identity } = this.#registry;
    return db.wakeups.watch(queueFamily(identity.source), wake);
  }

  revised(queueId: number): void {
    this.#endpoints.get(queueId)?.outdate();
  }

  async step(wake: () => void): Promise<Step> {
    await this.#review();
    const targets = await this.#nextTargets();
    if (targets[0] && (await this.#followClock(targets[0].now))) return { worked: false, nextIn: 0 };
    const due = targets.filter((target) => target.due_in <= 0);
    due.sort(
      (one, other) => this.#capacity.requestsOf(one.organization) - this.#capacity.requestsOf(other.organization),
    );
    const dueQueues = new Set(due.map((target) => target.queue_id));
    for (const [queueId, { worker }] of this.#endpoints) {
      if (!worker.busy && !dueQueues.has(queueId)) this.#endpoints.delete(queueId);
    }
    const wasPacing = this.#pacing;
    this.#pacing = targets.some(({ paced }) => paced);

    const sending = due.length > 0 && (await this.#connect());
    const steps = sending
      ? await Promise.allSettled(due.map((target) => this.#takes.run(() => this.#serve(sending, target, wake))))
      : [];
    let worked = false;
    let nextIn = due.length === TARGETS_PER_STEP ? 0 : (targets[due.length]?.due_in ?? Number.POSITIVE_INFINITY);
    // Whoever waits for us to catch up needs a step that begins with nothing under way.
    if (wasPacing && !this.#pacing) nextIn = 0;
    for (const step of steps) {
      if (step.status === 'rejected') throw step.reason;
      worked ||= step.value.worked;
      nextIn = Math.min(nextIn, step.value.nextIn ?? nextIn);
    }
    return { worked, nextIn: this.busy ? Math.min(nextIn, REVIEW_EVERY) : nextIn };
  }

  async finish(deadline: AbortSignal): Promise<void> {
    this.#pacing = false;
    const client = this.#sending?.client;
    if (!client) return;
    const finished = Promise.all([...this.#endpoints.values()].map(({ worker }) => worker.finish(deadline)));
    // Closing the client is what ends the requests that outlast the deadline.
    await untilAborted(finished, deadline).catch(() => {});
    await Promise.all([finished, client.close()]);
    this.#endpoints.clear();
    this.#sending = undefined;
  }

  /** Nothing can be taken for an old revision, but what is in hand already could still be sent as it was. */
  async #review(): Promise<void> {
    if (performance.now() < this.#reviewAt) return;
    const holding = [...this.#endpoints].filter(([, { worker, requests }]) => worker.inHand > requests);
    if (holding.length === 0) return;
    const revisions = await revisionsOf(
      this.#registry,
      holding.map(([queueId]) => queueId),
    );
    for (const [queueId, endpoint] of holding) if (revisions.get(queueId) !== endpoint.revision) endpoint.outdate();
    this.#reviewAt = performance.now() + REVIEW_EVERY;
  }

  async #followClock(now: number): Promise<boolean> {
    if (Math.abs(now - this.#clockCheckedAt) < CLOCK_CHECK_EVERY) return false;
    this.#clockCheckedAt = now;
    return followClock(this.#registry, queueFamily(this.#registry.identity.source));
  }

  /** Without those for which there is no room: the work that takes it up wakes us when it ends. */
  async #nextTargets(): Promise<Target[]> {
    this.#capacity.recount(this.#endpoints.values());
    const full = [...this.#endpoints].filter(([, endpoint]) => endpoint.worker.busy && !endpoint.hasRoom());
    const reliability = this.#capacity.lowestAdmitted();
    if (reliability === undefined) return [];
    return nextTargets(this.#registry, {
      except: full.map(([queueId]) => queueId),
      exceptOrganizations: this.#capacity.fullOrganizations(),
      reliability,
      limit: TARGETS_PER_STEP,
    });
  }

  async #serve(sending: Sending, target: Target, wake: () => void): Promise<Step> {
    const endpoint = this.#endpoints.get(target.queue_id) ?? new Endpoint(sending, target);
    this.#endpoints.set(target.queue_id, endpoint);
    const step = await endpoint.step(target, wake);
    // It wakes us when it has room for the rest.
    return endpoint.worker.busy && !endpoint.worker.hasRoom() ? { worked: step.worked } : step;
  }

  async #connect(): Promise<Sending> {
    if (this.#sending) return this.#sending;
    const { EgressClient } = await import('../egress/client.js');
    const registry = this.#registry;
    const client = new EgressClient(registry.settings);
    this.#sending = { registry, tokens: this.#tokens, capacity: this.#capacity, client };
    return this.#sending;
  }
}
