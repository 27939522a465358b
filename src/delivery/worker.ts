import type { Watch } from '../db/wakeups.js';
import type { Abortable } from '../support/async.js';
import { SECOND } from '../support/duration.js';
import { describeError } from '../support/errors.js';
import type { Logger } from '../support/logger.js';
import { HeldLease } from './held-lease.js';
import type { Job, Step } from './job.js';
import { KeyRuns } from './key-runs.js';
import { Prefetch } from './prefetch.js';
import { sizeOf } from './queue/stored.js';
import { type Delivery, type Lease, type Outcome, RELEASE, type Source } from './source.js';
import { WorkUnderWay } from './work-under-way.js';

/** Gives a call's place to the next group before the call has returned. False if none is waiting. */
export type MakeWay = () => boolean;

interface WorkerOptions<Result extends Outcome> {
  readonly name: string;
  readonly source: Source<Result>;
  /** Calls of `handle` at one time. */
  readonly concurrency: number;
  /** Deliveries in one call of `handle`. It is read anew for each lease. */
  readonly groupSize: number;
  /** A lease may hold several messages of one key. Each is then handled only once the one before it is done. */
  readonly inRuns?: boolean;
  readonly logger: Logger;
  /** Returns an outcome for each delivery, promptly once `stopped` aborts. If it throws, they are released. */
  handle(
    deliveries: readonly Delivery[],
    stopped: Abortable,
    makeWay?: MakeWay,
  ): Promise<readonly (Result | Outcome)[]>;
}

interface Group<Result extends Outcome> {
  readonly held: HeldLease<Result>;
  readonly deliveries: readonly Delivery[];
  readonly runs: KeyRuns | undefined;
}

const AFTER_OWN_FAILURE: Outcome = { kind: 'release', delay: 1000 };

/** Takes leases from a source, hands their messages to a handler, and settles them. */
export class Worker<Result extends Outcome = Outcome> implements Job {
  readonly name: string;
  readonly #options: WorkerOptions<Result>;
  readonly #prefetch: Prefetch;
  #held: HeldLease<Result>[] = [];
  readonly #taken = new WorkUnderWay();
  readonly #pushed = new WorkUnderWay();
  #waiting: Group<Result>[] = [];
  #running = 0;
  #wake: () => void = () => {};
  #wantsRoom = false;
  #finishing = false;
  #quietUntil = 0;

  constructor(options: WorkerOptions<Result>) {
    this.name = options.name;
    this.#options = options;
    this.#prefetch = new Prefetch(options);
    options.source.pushTo?.(
      async (delivery) => (await this.#pushed.track(options.handle([delivery], this.#pushed.stopped)))[0] as Outcome,
    );
  }

  get busy(): boolean {
    return this.#held.length > 0;
  }

  /** Groups that are running or waiting to. */
  get inHand(): number {
    return this.#running + this.#waiting.length;
  }

  get heldCharacters(): number {
    return this.#prefetch.heldCharacters;
  }

  watch(wake: () => void): Watch | undefined {
    return this.#options.source.watch?.(wake);
  }

  /** When it has none, it calls the last step's `wake` as soon as it does. */
  hasRoom(): boolean {
    this.#wantsRoom = this.#room() === 0;
    return !this.#wantsRoom;
  }

  async step(wake: () => void): Promise<Step> {
    this.#wake = wake;
    if (!this.hasRoom()) return { worked: false };
    const stopped = this.#taken.stopped;
    const askedAt = performance.now();
    const { lease, nextIn } = await this.#options.source.take(this.#room());
    if (lease && !stopped.aborted) this.#accept(lease, askedAt, stopped);
    return { worked: lease !== undefined, nextIn };
  }

  async finish(deadline: AbortSignal): Promise<void> {
    this.releaseWaiting();
    this.#finishing = true;
    await this.#taken.end(deadline);
    this.#finishing = false;
    for (const held of this.#held) held.abandon();
  }

  finishPushed(deadline: AbortSignal): Promise<void> {
    return this.#pushed.end(deadline);
  }

  #room(): number {
    return this.#prefetch.room(this.#running, this.#waiting.length);
  }

  #accept(lease: Lease<Result>, askedAt: number, stopped: AbortSignal): void {
    const { logger, groupSize, inRuns } = this.#options;
    const runs = inRuns ? KeyRuns.of(lease.deliveries) : undefined;
    const first = runs?.first ?? lease.deliveries;
    const size = sizeOf(lease.deliveries);
    this.#prefetch.hold(size);
    this.#prefetch.observeRuns(runs !== undefined);
    this.#taken.track(
      new Promise<void>((resolve) => {
        const held: HeldLease<Result> = new HeldLease(lease, askedAt, stopped, {
          // What has not begun by now is stuck behind slow work, and another process may be free.
          renewing: () => this.releaseWaiting(held),
          saved: () => this.#wake(),
          failed: (error) => logger.warn({ job: this.name, error: describeError(error) }, 'could not save progress'),
          closed: (lost) => {
            if (lost) logger.warn({ job: this.name }, 'lost a lease; its messages will be delivered again');
            this.#held = this.#held.filter((other) => other !== held);
            this.#prefetch.hold(-size);
            resolve();
            this.#wake();
          },
        });
        this.#held.push(held);
        for (let start = 0; start < first.length; start += groupSize) {
          this.#waiting.push({ held, runs, deliveries: first.slice(start, start + groupSize) });
        }
      }),
    );
    this.#startServing();
  }

  #startServing(): void {
    while (this.#running < this.#options.concurrency && this.#waiting.length > 0) void this.#serve();
  }

  /** One unit of concurrency: works until nothing is waiting. */
  async #serve(): Promise<void> {
    let replaced = false;
    const makeWay: MakeWay = () => {
      if (replaced || this.#waiting.length === 0) return false;
      replaced = true;
      this.#running--;
      void this.#serve();
      return true;
    };
    this.#running++;
    for (let group = this.#waiting.shift(); group; group = this.#waiting.shift()) {
      const { held, deliveries } = group;
      const began = performance.now();
      let outcomes: readonly (Result | Outcome)[] = [];
      this.#askForMore();
      try {
        if (held.isValidAt(began)) outcomes = await this.#options.handle(deliveries, held.signal, makeWay);
      } catch (error) {
        this.#report(error, began);
      }
      this.#prefetch.observe(performance.now() - began);
      this.#decide(group, (index) => outcomes[index] ?? AFTER_OWN_FAILURE);
      if (replaced) return this.#startServing();
    }
    this.#running--;
    this.#askForMore();
  }

  /** The next message of each run then waits for its turn, or the rest of the run is given back. */
  #decide({ held, deliveries, runs }: Group<Result>, outcomeAt: (index: number) => Result | Outcome): void {
    const goesOn = runs?.goOn && !this.#finishing;
    const next: Delivery[] = [];
    deliveries.forEach((delivery, index) => {
      const outcome = outcomeAt(index);
      const follower = runs?.after(delivery);
      const continues = follower !== undefined && goesOn === true && outcome.kind === 'ack';
      held.decide(delivery, outcome, continues);
      if (continues) next.push(follower);
      else for (let rest = follower; rest; rest = runs?.after(rest)) held.decide(rest, RELEASE);
    });
    if (next.length > 0) this.#waiting.push({ held, runs, deliveries: next });
  }

  /** An outage fails every message in hand, and one line a second says as much. */
  #report(error: unknown, now: number): void {
    if (now < this.#quietUntil) return;
    this.#quietUntil = now + SECOND;
    this.#options.logger.error({ job: this.name, error: describeError(error) }, 'delivery failed on our side');
  }

  #askForMore(): void {
    if (!this.#wantsRoom || this.#room() === 0) return;
    this.#wantsRoom = false;
    this.#wake();
  }

  /** Gives back what has not begun. It spends no attempts. */
  releaseWaiting(only?: HeldLease<Result>): void {
    const released = this.#waiting.filter(({ held }) => !only || held === only);
    if (released.length === 0) return;
    this.#waiting = this.#waiting.filter(({ held }) => only && held !== only);
    this.#prefetch.forget();
    for (const group of released) this.#decide(group, () => RELEASE);
  }
}
