import { allOf } from '../../db/wakeups.js';
import { addBacklogs, alternating, type Backlog } from '../../delivery/source.js';
import type { Message } from '../../event/message.js';
import { checkKeys } from '../../support/checks.js';
import { DAY } from '../../support/duration.js';
import { codeOf, invalid, PostriderError } from '../../support/errors.js';
import { forgetPlaces, recordedPlaces } from '../places.js';
import type { PostgresTransport } from '../postgres/transport.js';
import type {
  Intake,
  Place,
  PublishResults,
  Store,
  Subscription,
  SubscriptionSpec,
  TopicSpec,
  TopicState,
  Transport,
  TransportContext,
  TransportFactory,
} from '../transport.js';
import { pubsubOf, SETTINGS } from './options.js';

/** Its existence at the old broker is the switch, which every process reads before it publishes there. */
const SWITCH: TopicSpec = { name: 'postrider.moved.v1', retention: DAY };

interface MoveOptions {
  /** The Postgres transport, as it is configured today. */
  readonly from: TransportFactory;
  readonly to: TransportFactory;
}

export interface Move extends TransportFactory {
  /**
   * From now on, every system that shares the old broker publishes to the new one. It cannot be undone.
   *
   * @example await transport.cutOver();
   */
  cutOver(): Promise<void>;
  /**
   * Messages that this instance's consumers and webhook registry have yet to read from the old broker.
   *
   * @example const drained = (await transport.remaining()) === 0;
   */
  remaining(): Promise<number>;
}

/**
 * Reads both brokers, and publishes to one of them.
 *
 * @example
 * const transport = movingTransport({ from: postgresTransport({ database }), to: pubsubTransport({ projectId }) });
 */
export function movingTransport(options: MoveOptions): Move {
  checkKeys('movingTransport()', options, ['from', 'to']);
  const { from, to } = options;
  if (typeof from !== 'function' || typeof to !== 'function') throw invalid('from and to', 'must both be transports');
  let transport: MovingTransport | undefined;
  const inUse = (): MovingTransport => {
    if (transport) return transport;
    throw new PostriderError('misuse', 'Give this transport to createPostrider() first');
  };
  const factory: TransportFactory = (context) => {
    transport = new MovingTransport(from(context), to(context), context);
    return transport;
  };
  return Object.assign(factory, {
    [SETTINGS]: pubsubOf({ transport: to }),
    cutOver: async () => inUse().cutOver(),
    remaining: async () => inUse().remaining(),
  });
}

/** Both brokers feed one queue for each subscription, which keeps a key's order across the switch. */
class MovingTransport implements Transport {
  readonly local = false;
  readonly googleSender = undefined;
  readonly receive: Transport['receive'];
  readonly #old: PostgresTransport;
  readonly #new: Transport;
  readonly #context: TransportContext;
  readonly #opened = new Set<string>();
  #isCutOver = false;

  constructor(old: Transport, next: Transport, context: TransportContext) {
    if (!('drain' in old)) throw invalid('from', 'must be postgresTransport()');
    this.#old = old as PostgresTransport;
    this.#new = next;
    this.#context = context;
    this.receive = next.receive;
  }

  cutOver(): Promise<void> {
    return this.#old.ensureTopic(SWITCH);
  }

  async places(subscription: string): Promise<Place[]> {
    const next = (await this.#new.places?.(subscription)) ?? [];
    const drained = (await this.#hasSwitched()) && (await this.#leftOf(subscription)) === 0;
    const old = await this.#old.places();
    // Until `remaining()` has forgotten it, the old broker is on record, and these settings do reach it.
    const recorded = await recordedPlaces(this.#context, subscription);
    const isForgotten = !recorded.some((place) => place.subscription === subscription && place.id === old[0]?.id);
    return drained && isForgotten ? next : [...old, ...next];
  }

  /** Once nothing is left, the old broker is forgotten, so that settings without it can start. */
  async remaining(): Promise<number> {
    const switched = await this.#hasSwitched();
    const counts = [...this.#opened].map(async (name) => {
      const left = await this.#leftOf(name);
      if (switched && left === 0) await forgetPlaces(this.#context, name, await this.#old.places());
      return left;
    });
    return (await Promise.all(counts)).reduce((total, count) => total + count, 0);
  }

  async ensureTopic(topic: TopicSpec): Promise<void> {
    await this.#onBoth((transport) => transport.ensureTopic(topic));
  }

  async ensureSubscription(spec: SubscriptionSpec): Promise<void> {
    await this.#old.ensureSubscription(spec);
    await this.#new.ensureSubscription(fromEarliest(spec));
  }

  async removeSubscription(name: string): Promise<void> {
    await this.#onBoth((transport) => transport.removeSubscription(name));
  }

  async publish(topic: string, messages: readonly Message[]): Promise<PublishResults> {
    return ((await this.#hasSwitched()) ? this.#new : this.#old).publish(topic, messages);
  }

  open(spec: SubscriptionSpec, intake: Intake): Subscription {
    const old = this.#old.open(spec, intake);
    // Any earlier message of a key is at the old broker by the time that a later one arrives from the new.
    const next = this.#new.open(fromEarliest(spec), {
      ...intake,
      awaitEarlier: () => this.#old.drain(spec.name, intake.queue),
    });
    this.#opened.add(spec.name);
    return {
      take: alternating(old.take, next.take),
      watch: (wake) => allOf(old.watch(wake), next.watch(wake)),
      pushTo: next.pushTo,
    };
  }

  async rewind(subscription: string, time: Date, types?: readonly string[]): Promise<void> {
    await this.#onBoth((transport) => transport.rewind(subscription, time, types));
  }

  async unread(subscription: string): Promise<Backlog> {
    return addBacklogs(...(await this.#onBoth((transport) => transport.unread(subscription))));
  }

  async describeTopic(name: string, options?: { readonly readers?: boolean }): Promise<TopicState> {
    const [old, next] = await this.#onBoth((transport) => transport.describeTopic(name, options));
    return { ...old, reach: Math.max(old.reach, next.reach) };
  }

  async stores(): Promise<Store[]> {
    return (await this.#onBoth((transport) => transport.stores())).flat();
  }

  async hasGap(subscription: string): Promise<boolean> {
    return (await this.#onBoth((transport) => transport.hasGap(subscription))).includes(true);
  }

  async passGap(subscription: string): Promise<void> {
    await this.#onBoth((transport) => transport.passGap(subscription));
  }

  isScheduler(request: Request): Promise<boolean> {
    return this.#new.isScheduler(request);
  }

  async close(): Promise<void> {
    await this.#onBoth((transport) => transport.close());
  }

  async #hasSwitched(): Promise<boolean> {
    if (!this.#isCutOver && (await this.#old.describeTopic(SWITCH.name)).published) this.#isCutOver = true;
    return this.#isCutOver;
  }

  #leftOf(subscription: string): Promise<number> {
    return this.#old.unread(subscription).then(
      ({ messages }) => messages,
      (error: unknown) => (codeOf(error) === 'not_found' ? 0 : Promise.reject(error)),
    );
  }

  #onBoth<T>(call: (transport: Transport) => Promise<T>): Promise<[T, T]> {
    return Promise.all([call(this.#old), call(this.#new)]);
  }
}

/** A system that joins the move late must still get all that was published since the switch. */
function fromEarliest(spec: SubscriptionSpec): SubscriptionSpec {
  return { ...spec, startAt: 'earliest' };
}
