import type { Abortable } from '../support/async.js';
import { PostriderError } from '../support/errors.js';
import { LazySignal } from '../support/lazy-signal.js';
import { LONGEST_RUN } from './key-runs.js';
import type { Delivery, Lease, Outcome, Settlement } from './source.js';

/** Outcomes wait this long for the rest of their batch. A keyed one waits less: the key's next message needs it. */
const LINGER = 250;
const KEYED_LINGER = 20;
const RETRY_SAVE = 500;

export interface LeaseEvents {
  /** A third of the lease has passed. */
  renewing(): void;
  /** Outcomes were stored, so more may be due. */
  saved(): void;
  /** Everything is settled, or the lease is lost and the rest will be delivered again. */
  closed(lost: boolean): void;
  failed(error: unknown): void;
}

/** Keeps a lease alive, and saves its outcomes in as few statements as promptness allows. */
export class HeldLease<Result extends Outcome> {
  readonly #lease: Lease<Result>;
  readonly #events: LeaseEvents;
  readonly #renewal: NodeJS.Timeout;
  readonly #stopped: AbortSignal;
  readonly #ended = new LazySignal();
  #validUntil = 0;
  #expiry: NodeJS.Timeout | undefined;
  #undecided: number;
  #unsaved: Settlement<Result | Outcome>[] = [];
  #saveTimer: NodeJS.Timeout | undefined;
  #linger = Number.POSITIVE_INFINITY;
  #saving = false;
  #closed = false;

  /** `askedAt` is when the take began, by `performance.now()`. The lease may have begun at any moment since. */
  constructor(lease: Lease<Result>, askedAt: number, stopped: AbortSignal, events: LeaseEvents) {
    this.#lease = lease;
    this.#events = events;
    this.#undecided = lease.deliveries.length;
    this.#stopped = stopped;
    stopped.addEventListener('abort', this.#stop);
    this.#countFrom(askedAt);
    this.#renewal = setInterval(() => this.#renew(), lease.duration / 3);
  }

  /** Aborts when the worker stops, and when the messages may have passed to someone else. */
  get signal(): Abortable {
    return this.#ended;
  }

  /** False after a freeze or an outage, when someone else may be working on these messages. */
  isValidAt(now: number): boolean {
    return !this.#closed && now < this.#validUntil;
  }

  /** `followed`: the next message of its key is in this lease too, so nothing waits for this outcome. */
  decide(delivery: Delivery, outcome: Result | Outcome, followed = false): void {
    if (this.#closed) return;
    this.#unsaved.push({ delivery, outcome });
    if (--this.#undecided === 0) void this.#save();
    else if (followed) this.#saveWithin(LONGEST_RUN);
    else this.#saveWithin(delivery.message.orderingKey ? KEYED_LINGER : LINGER);
  }

  /** Lets the lease lapse with whatever is unsaved. */
  abandon(): void {
    this.#close(true);
  }

  readonly #stop = (): void => this.#ended.abort(this.#stopped.reason);

  #countFrom(askedAt: number): void {
    if (this.#closed) return;
    this.#validUntil = askedAt + this.#lease.duration;
    clearTimeout(this.#expiry);
    this.#expiry = setTimeout(() => this.#close(true), this.#validUntil - performance.now());
  }

  #saveWithin(linger: number): void {
    if (linger >= this.#linger || this.#closed) return;
    clearTimeout(this.#saveTimer);
    this.#linger = linger;
    this.#saveTimer = setTimeout(() => this.#save(), linger);
  }

  async #save(): Promise<void> {
    clearTimeout(this.#saveTimer);
    this.#linger = Number.POSITIVE_INFINITY;
    if (this.#saving || this.#unsaved.length === 0) return;
    const settlements = this.#unsaved.splice(0);
    this.#saving = true;
    try {
      const held = await this.#lease.settle(settlements);
      if (!held || (this.#undecided === 0 && this.#unsaved.length === 0)) return this.#close(!held);
      this.#events.saved();
    } catch (error) {
      this.#events.failed(error);
      this.#unsaved = settlements.concat(this.#unsaved);
      return this.isValidAt(performance.now()) ? this.#saveWithin(RETRY_SAVE) : this.#close(true);
    } finally {
      this.#saving = false;
    }
    if (this.#undecided === 0) await this.#save();
    else if (this.#unsaved.length > 0) this.#saveWithin(KEYED_LINGER);
  }

  async #renew(): Promise<void> {
    const asked = performance.now();
    this.#events.renewing();
    try {
      if (await this.#lease.extend()) this.#countFrom(asked);
      // A save under way may have just ended the lease in good order.
      else if (!this.#saving) this.#close(true);
    } catch (error) {
      this.#events.failed(error);
    }
  }

  #close(lost: boolean): void {
    if (this.#closed) return;
    this.#closed = true;
    clearInterval(this.#renewal);
    clearTimeout(this.#saveTimer);
    clearTimeout(this.#expiry);
    this.#stopped.removeEventListener('abort', this.#stop);
    if (lost)
      this.#ended.abort(
        new PostriderError('unavailable', 'The lease was lost, so another process may be handling this'),
      );
    this.#events.closed(lost);
  }
}
