import { handlerConnections } from '../db/handler-connections.js';
import type { Transactor } from '../db/transaction.js';
import { embeddedVacuum } from '../delivery/queue/expiry.js';
import { SharedReads } from '../delivery/queue/shared-reads.js';
import type { Feature, Runtime } from '../runtime.js';
import { checkFunction } from '../support/checks.js';
import { type Duration, toMilliseconds } from '../support/duration.js';
import { invalid, PostriderError, show } from '../support/errors.js';
import { FairPool } from '../support/fair-pool.js';
import { ReadWriteLock } from '../support/read-write-lock.js';
import { oldTransportProbe } from '../transport/places.js';
import { carrierExpiry } from './carriers.js';
import { Consumer } from './consumer.js';
import { DeadLetterTopic } from './dead-letter-topic.js';
import { type DeadLetters, deadLetterProbe, deadLettersOf } from './dead-letters.js';
import type { BatchHandler } from './invocation.js';
import { type ConsumerRegistry, registryOf } from './operations.js';
import type { AnyConsumeOptions } from './options.js';
import { type Replay, type ReplayOptions, replay } from './replay.js';
import { type ConsumerSettings, resolveConsumer } from './settings.js';
import { consumersProbe } from './status.js';
import { consumerExpiry, inboxHorizon } from './upkeep.js';

/** Instances that share a pool share its handlers' connections, or together they would take it all. */
const connectionsByPool = new WeakMap<object, FairPool>();

export type AnyHandler = (input: never, context: never) => unknown;

export interface ConsumersOptions {
  /** Lets dead letters expire after this long, which is alerted as a loss. Default: they stay until someone deals with them. */
  readonly deadLetterRetention?: Duration;
}

/** What operators do to consumers. These are members of the instance, and need none of the handlers. */
export interface ConsumerOperations {
  readonly deadLetters: DeadLetters;
  readonly consumers: ConsumerRegistry;
  /**
   * Takes a consumer back to a time. It resolves once that is arranged; the events follow.
   *
   * @example
   * const { events } = await shop.replay({ consumer: 'search', since: '2027-01-31', reprocess: true });
   */
  replay(options: ReplayOptions): Promise<Replay>;
}

/** An instance's consumers. */
export class Consumers implements Feature {
  readonly operations: ConsumerOperations;
  readonly #runtime: Runtime;
  readonly #transactor: Transactor<unknown>;
  /** One for each system that the consumer reads. */
  readonly #byName = new Map<string, Consumer[]>();
  readonly #deadLetterRetention: number | undefined;
  readonly #sharedReads = new SharedReads();
  readonly #readers = new Map<string, number>();
  #deadTopic: DeadLetterTopic | undefined;

  constructor(runtime: Runtime, transactor: Transactor<unknown>, { deadLetterRetention }: ConsumersOptions) {
    this.#runtime = runtime;
    this.#transactor = transactor;
    if (deadLetterRetention !== undefined)
      this.#deadLetterRetention = toMilliseconds('deadLetterRetention', deadLetterRetention);
    const refresh = (name: string): void => {
      for (const { feed } of this.#byName.get(name) ?? []) feed.refresh();
    };
    this.operations = {
      deadLetters: deadLettersOf(runtime, refresh),
      consumers: registryOf(runtime, {
        refresh,
        forget: (name) => this.#forget(name),
        copiesDeadLetters: () => this.#deadTopic !== undefined,
      }),
      replay: (replayOptions) => replay(runtime, replayOptions),
    };
    runtime.probes.push(
      deadLetterProbe(runtime),
      oldTransportProbe(runtime),
      consumersProbe(runtime, () => [...this.#byName.keys()]),
    );
    for (const chore of [...consumerExpiry(runtime), carrierExpiry(runtime)]) runtime.chores.add(chore);
    if (runtime.db.embedded) runtime.chores.add(embeddedVacuum(runtime.db));
  }

  /** `handler` takes one event, or with `batched` a list of them. */
  add(options: AnyConsumeOptions, handler: AnyHandler, batched: boolean): void {
    const runtime = this.#runtime;
    const parts = resolveConsumer(runtime.identity, options, {
      batched,
      deadLetterRetention: this.#deadLetterRetention,
    });
    const { name, transaction } = parts[0] as ConsumerSettings;
    checkFunction('handler', handler);
    if (this.#byName.has(name)) throw invalid('name', `${show(name)} is taken by another consumer`);
    const batchHandler: BatchHandler = (events, context) =>
      handler((batched ? events : events[0]) as never, context as never);
    const shared = {
      runtime,
      transactor: this.#transactor,
      // One that holds no connections must not have any reserved.
      connections: (transaction ? this.#connections() : new FairPool(0)).join(),
      calls: new ReadWriteLock(),
      handler: batchHandler,
      meter: runtime.meters.consumer(name),
    };
    this.#deadTopic ??= this.#beginConsuming();
    const deadTopic = this.#deadTopic;
    this.#byName.set(
      name,
      parts.map((settings) => new Consumer({ ...shared, settings, sharedReads: this.#share(settings) }, deadTopic)),
    );
  }

  /** Makes this process's consumers read their shared state again. */
  readonly refresh = (): void => {
    for (const { feed } of [...this.#byName.values()].flat()) feed.refresh();
  };

  async register(): Promise<void> {
    const names = new Map<number, string>();
    for (const [name, parts] of this.#byName) {
      for (const consumer of parts) {
        const { id } = await consumer.register();
        if (names.has(id)) {
          const cause =
            'are two names of one consumer, since it was renamed. Give the new consumer a name that was never used';
          throw new PostriderError('conflict', `${names.get(id)} and ${name} ${cause}`);
        }
        names.set(id, name);
      }
    }
  }

  /** Only consumers that want the same types of one system take the same stretches. */
  #share({ source, events }: ConsumerSettings): () => SharedReads | undefined {
    const kind = `${source} ${events.wanted.toSorted()}`;
    this.#readers.set(kind, (this.#readers.get(kind) ?? 0) + 1);
    return () => ((this.#readers.get(kind) as number) > 1 ? this.#sharedReads : undefined);
  }

  #connections(): FairPool {
    const { key, size } = handlerConnections(this.#runtime.db, this.#transactor);
    const pool = connectionsByPool.get(key) ?? new FairPool(size);
    connectionsByPool.set(key, pool);
    return pool;
  }

  /** Left to instances with handlers, as a console may not reach their transport. */
  #beginConsuming(): DeadLetterTopic {
    this.#runtime.chores.add(inboxHorizon(this.#runtime));
    return new DeadLetterTopic(this.#runtime);
  }

  #forget(name: string): void {
    for (const { feed } of this.#byName.get(name) ?? []) feed.remove();
    this.#byName.delete(name);
  }
}
