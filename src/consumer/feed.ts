import { setTimeout as sleep } from 'node:timers/promises';
import { allOf, type Watch } from '../db/wakeups.js';
import type { Queue } from '../delivery/queue/queue.js';
import type { Deliver, Outcome, Source, Taken } from '../delivery/source.js';
import type { Runtime } from '../runtime.js';
import { SECOND } from '../support/duration.js';
import { PostriderError } from '../support/errors.js';
import { type Intake, RetentionGap, type Subscription } from '../transport/transport.js';
import { gapAdvice, openGap } from './gap.js';
import { Inbox } from './inbox.js';
import { channelOf, type Registration } from './registration.js';
import { withoutRepeats } from './repeats.js';
import type { ConsumerSettings } from './settings.js';
import { readSharedState, type SharedState, UNREAD_STATE } from './shared-state.js';

/** A notification says when the state has changed. This backs it, and is longer where notifications arrive. */
const LOOK_INTERVAL = 5 * SECOND;
const LOOK_INTERVAL_WITH_WAKEUPS = 30 * SECOND;
const IN_GAP: Outcome = { kind: 'release', delay: LOOK_INTERVAL };
/** `runDue()` waits out a rate limit that is this short, in steps that let it end promptly. */
const RATE_WAIT = { longest: 2 * SECOND, step: 200 };

interface Opened {
  readonly name: string;
  readonly queue: Queue;
  readonly subscription: Subscription;
}

/** One consumer's subscription, held back while the consumer is in a gap or at its rate limit. */
export class Feed implements Source {
  /** As it was last read. A handler's claim finds out if a rebuild has made it stale. */
  state: SharedState = UNREAD_STATE;
  readonly #runtime: Runtime;
  readonly #settings: ConsumerSettings;
  readonly #intakeOf: (subscription: string) => Intake;
  readonly #register: () => Promise<Registration>;
  #opened: Opened;
  #looking: Promise<SharedState> | undefined;
  #lookedAt = 0;
  #idle = true;
  #removed = false;
  #watching: { readonly wake: () => void; watch: Watch } | undefined;
  #deliver: Deliver | undefined;

  constructor(
    runtime: Runtime,
    settings: ConsumerSettings,
    intakeOf: (subscription: string) => Intake,
    register: () => Promise<Registration>,
  ) {
    this.#runtime = runtime;
    this.#settings = settings;
    this.#intakeOf = intakeOf;
    this.#register = register;
    this.#opened = this.#open(settings.subscription.name);
  }

  get queue(): Queue {
    return this.#opened.queue;
  }

  /** A consumer that was renamed, or has gained a system, turns out to have another subscription than its options say. */
  useSubscription(name: string): void {
    if (name === this.#opened.name) return;
    this.#opened = this.#open(name);
    if (!this.#watching) return;
    this.#watching.watch.close();
    this.#watching.watch = this.#listen(this.#watching.wake);
  }

  /** The consumer's state or its queue has changed. */
  readonly refresh = (): void => {
    this.#lookedAt = 0;
    this.#watching?.wake();
  };

  remove(): void {
    this.#removed = true;
  }

  async take(limit: number): Promise<Taken> {
    if (this.#removed) return {};
    // Between two calls of runDue(), nothing was listening.
    if (this.#idle && !this.#runtime.scheduler.started) this.#lookedAt = 0;
    const { inGap, gapsClosed, rewoundAt } = await this.current();
    this.#idle = true;
    if (inGap) return { nextIn: LOOK_INTERVAL };
    try {
      const taken = await this.#takeWithinRate(limit);
      this.#idle = taken.lease === undefined;
      return rewoundAt === null ? taken : await this.#withoutRepeats(taken, rewoundAt);
    } catch (error) {
      if (!(error instanceof RetentionGap)) throw error;
      await openGap(this.#runtime, await this.#register(), gapsClosed);
      this.#lookedAt = 0;
      return { nextIn: 0 };
    }
  }

  watch(wake: () => void): Watch {
    const watching = { wake, watch: this.#listen(wake) };
    this.#watching = watching;
    this.#lookedAt = 0;
    return {
      get live() {
        return watching.watch.live;
      },
      close: () => {
        watching.watch.close();
        this.#watching = undefined;
      },
    };
  }

  pushTo(deliver: Deliver): void {
    this.#deliver = deliver;
  }

  #open(name: string): Opened {
    const intake = this.#intakeOf(name);
    const queuesAllKeys = (): boolean => this.#settings.onDeadLetter === 'release' || this.state.hasLooseLetters;
    const subscription = this.#runtime.transport.open(
      { ...this.#settings.subscription, name },
      { ...intake, queuesAllKeys },
    );
    subscription.pushTo(async (delivery) =>
      (await this.current()).inGap || !this.#deliver ? IN_GAP : this.#deliver(delivery),
    );
    return { name, queue: intake.queue, subscription };
  }

  #listen(wake: () => void): Watch {
    const { db, identity } = this.#runtime;
    const { name, subscription } = this.#opened;
    return allOf(db.wakeups.watch(channelOf(identity, name), this.refresh), subscription.watch(wake));
  }

  /** Each call of the handler uses the limit itself. This only keeps a backlog from being taken and put back. */
  async #takeWithinRate(limit: number): Promise<Taken> {
    const { rateLimit } = this.#settings;
    const { subscription } = this.#opened;
    if (!rateLimit) return subscription.take(limit);
    const { room, wait } = await rateLimit.use(this.#runtime.db, 0);
    if (room === 0) this.#runtime.meters.consumer(this.#settings.name).rateWaits++;
    const taken = room > 0 ? await subscription.take(Math.min(limit, room)) : { nextIn: wait };
    const { lease, nextIn = Infinity } = taken;
    if (lease || nextIn > RATE_WAIT.longest || this.#runtime.scheduler.started) return taken;
    return sleep(Math.min(nextIn, RATE_WAIT.step), { nextIn: 0 });
  }

  async #withoutRepeats(taken: Taken, rewoundAt: number): Promise<Taken> {
    if (!taken.lease) return taken;
    const inbox = new Inbox(this.#runtime.db, (await this.#register()).id);
    // If this fails, each handler call finds its repeats as usual.
    const lease = await withoutRepeats(inbox, this.#settings.source, taken.lease, rewoundAt).catch(() => taken.lease);
    return { lease, nextIn: lease ? taken.nextIn : 0 };
  }

  /** The state, read again first if it has changed. Without notifications, it is at most `maxAge` milliseconds old. */
  current(maxAge: number = LOOK_INTERVAL): SharedState | Promise<SharedState> {
    const interval = this.#watching?.watch.live && !this.state.inGap ? LOOK_INTERVAL_WITH_WAKEUPS : maxAge;
    // The wall clock, because it also counts the time for which a serverless process was suspended.
    if (!this.#looking && Math.abs(Date.now() - this.#lookedAt) < interval) return this.state;
    this.#looking ??= this.#look().finally(() => {
      this.#looking = undefined;
    });
    return this.#looking;
  }

  async #look(): Promise<SharedState> {
    const { db, logger } = this.#runtime;
    const { name, rebuild, subscription } = this.#settings;
    try {
      const { id } = await this.#register();
      this.#lookedAt = Date.now();
      const state = await readSharedState(db, id);
      if (!state) {
        throw new PostriderError(
          'not_found',
          `The consumer ${name} was removed. Restart the service to create it again`,
        );
      }
      if (state.inGap && !this.state.inGap && !rebuild)
        logger.error({ consumer: name }, gapAdvice(name, subscription.topic));
      this.state = state;
      return state;
    } catch (error) {
      this.#lookedAt = 0;
      throw error;
    }
  }
}
