import { LRUCache } from 'lru-cache';
import type { Backlog } from '../../delivery/source.js';
import type { Message } from '../../event/message.js';
import { DeliveryError } from '../../receiver/errors.js';
import { bearerOf } from '../../receiver/request.js';
import { finishesWithin } from '../../support/async.js';
import { HOUR, MINUTE } from '../../support/duration.js';
import { codeOf, describeError, PostriderError } from '../../support/errors.js';
import type { Logger } from '../../support/logger.js';
import type { GoogleSender } from '../google-sender.js';
import { throughQueue } from '../through-queue.js';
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
import { applySubscription, applyTopic, deleteSubscription, findOrCreateTopic } from './admin.js';
import { Google, NOT_FOUND, PERMISSION_DENIED } from './google.js';
import { monitoredBacklog } from './monitoring.js';
import { type PubsubSettings, type PubsubTransportOptions, resolvePubsub, SETTINGS } from './options.js';
import { Positions } from './positions.js';
import { Progress } from './progress.js';
import { publish } from './publish.js';
import { PullSource } from './pull.js';
import { answerPush, PushSource } from './push.js';
import { MAX_RETENTION, subscriptionResource, topicResource } from './resources.js';
import { googleSenderOf } from './webhooks/sender.js';
import type { Naming } from './wire.js';

/** For each of the two steps of closing. With the default of `stop()`, this fits Cloud Run's ten seconds. */
const CLOSE_TIMEOUT = 500;

const UNCOUNTED =
  'Pub/Sub counts no attempts, so it forwards no dead letters, and an event that kills the process is not isolated. Grant its service agent roles/pubsub.publisher on the dead-letter topic and roles/pubsub.subscriber on the subscription. The next message shows whether that worked';
const UNPROVEN =
  'nothing has shown for long that the subscription is being read, and at its retention it stops for a gap. Check that messages arrive. If the topic is only quiet, grant roles/monitoring.viewer';

/**
 * Carries events over Google Cloud Pub/Sub.
 *
 * @example
 * createPostrider({ domain, system, database, transport: pubsubTransport({ projectId: 'acme-prod' }) });
 */
export function pubsubTransport(options: PubsubTransportOptions): TransportFactory {
  const settings = resolvePubsub(options);
  const factory: TransportFactory = (context) => new PubsubTransport(settings, context);
  return Object.assign(factory, { [SETTINGS]: settings });
}

export class PubsubTransport implements Transport {
  readonly local = false;
  readonly googleSender: GoogleSender | undefined;
  readonly #google: Google;
  readonly #naming: Naming;
  readonly #logger: Logger;
  readonly #positions: Positions;
  readonly #pulled: { readonly name: string; readonly source: PullSource }[] = [];
  readonly #pushed = new Map<string, PushSource>();
  readonly #backlogs = new LRUCache<string, Backlog>({
    max: 1000,
    ttl: MINUTE,
    fetchMethod: (path) => monitoredBacklog(this.#google, path),
  });

  constructor(settings: PubsubSettings, { identity, db, logger, scheduler }: TransportContext) {
    this.#google = new Google(settings);
    this.googleSender = googleSenderOf(this.#google, identity.namespace);
    this.#naming = { namespace: identity.namespace, prefix: settings.prefix };
    this.#logger = logger;
    this.#positions = new Positions(this.#google, db);
    const setInRun = (inRun: boolean): void => {
      for (const { source } of this.#pulled) source.pulls.setInRun(inRun);
    };
    // It does no work, and only learns when a run begins and ends.
    scheduler.add({
      name: 'single pulls',
      pollInterval: HOUR,
      async step() {
        setInRun(!scheduler.started);
        return { worked: false };
      },
      finish: async () => setInRun(false),
    });
  }

  ensureTopic(topic: TopicSpec): Promise<void> {
    return this.#ensure(topic.name, () => applyTopic(this.#google, topicResource(this.#google, topic)));
  }

  async ensureSubscription(spec: SubscriptionSpec): Promise<void> {
    await this.#ensure(spec.name, () => applySubscription(this.#google, subscriptionResource(this.#google, spec)));
    await this.#positions.register(spec);
  }

  async removeSubscription(name: string): Promise<void> {
    await this.#giveBack(name);
    const subscription = this.#google.subscriptionPath(name);
    await deleteSubscription(this.#google, subscription).catch((error: unknown) => {
      if (codeOf(error) !== PERMISSION_DENIED || !this.#google.settings.provisioned) throw error;
      this.#logger.warn({ subscription }, 'this instance may not delete the subscription; delete it yourself');
    });
    await this.#positions.forget(name);
  }

  async publish(topic: string, messages: readonly Message[]): Promise<PublishResults> {
    const send = (): Promise<PublishResults> => publish(this.#google, this.#naming, topic, messages);
    try {
      return await send();
    } catch (error) {
      if (codeOf(error) !== NOT_FOUND || this.#google.settings.provisioned) throw error;
      // A producer may be deployed before the topic's owner.
      await findOrCreateTopic(this.#google, this.#google.topicPath(topic));
      return await send();
    } finally {
      for (const { source } of this.#pulled) source.pulls.expectMore();
    }
  }

  open(spec: SubscriptionSpec, intake: Intake): Subscription {
    const google = this.#google;
    const path = google.subscriptionPath(spec.name);
    const progress = new Progress(spec, this.#positions, () => this.#backlogOf(spec.name));
    const context = { google, naming: this.#naming, logger: this.#logger, path, progress };
    const source = google.settings.push ? new PushSource(context) : new PullSource(context);
    if (source instanceof PushSource) this.#pushed.set(path, source);
    else this.#pulled.push({ name: spec.name, source });
    return throughQueue(source, intake);
  }

  async rewind(subscription: string, time: Date): Promise<void> {
    await this.#positions.rewind(subscription, time);
    await this.#giveBack(subscription);
  }

  async unread(subscription: string): Promise<Backlog> {
    const [known, position] = await Promise.all([this.#backlogOf(subscription), this.#positions.read(subscription)]);
    // What waits at the emulator is unknown too, but no grant would change that.
    const backlog = (await this.#google.hasRest()) ? known : { ...known, unknown: 'the emulator does not report it' };
    if (position?.uncounted) return { ...backlog, problem: UNCOUNTED };
    return position && known.unknown && position.behind > position.reach / 2
      ? { ...backlog, problem: UNPROVEN }
      : backlog;
  }

  /** The topic is another system's, which this one may not be allowed to look at. */
  async describeTopic(): Promise<TopicState> {
    return { published: undefined, reach: MAX_RETENTION, truncated: undefined };
  }

  async places(): Promise<Place[]> {
    const { projectId, prefix } = this.#google.settings;
    return [{ id: `pubsub:${projectId}/${prefix}`, label: `Pub/Sub project ${projectId}` }];
  }

  async stores(): Promise<Store[]> {
    return [{ label: 'Pub/Sub', keepsFor: MAX_RETENTION }];
  }

  hasGap(subscription: string): Promise<boolean> {
    return this.#positions.hasGap(subscription);
  }

  passGap(subscription: string): Promise<void> {
    return this.#positions.noteCaughtUp(subscription);
  }

  readonly receive = async (request: Request): Promise<Response> => {
    const { push } = this.#google.settings;
    if (push) return answerPush(request, push, this.#pushed, this.#logger);
    return new Response('This instance takes no pushes. Set the push option of pubsubTransport()', { status: 404 });
  };

  async isScheduler(request: Request): Promise<boolean> {
    const token = bearerOf(request);
    const verifiers = this.#google.settings.schedulers.flatMap((caller) => caller.token?.verify ?? []);
    if (!token || verifiers.length === 0) return false;
    try {
      await Promise.any(verifiers.map((verify) => verify(token)));
      return true;
    } catch (refusals) {
      const [error] = (refusals as AggregateError).errors;
      if (!(error instanceof DeliveryError)) throw error;
      this.#logger.warn({ error: describeError(error) }, 'refused a call as the scheduler');
      return false;
    }
  }

  async close(): Promise<void> {
    const handedBack = Promise.all(this.#pulled.map(({ source }) => source.close()));
    const inTime = await finishesWithin(CLOSE_TIMEOUT, handedBack);
    await finishesWithin(CLOSE_TIMEOUT, this.#google.close());
    // A pull that was still open connects again to hand back what it brings.
    if (!inTime) handedBack.then(() => this.#google.close()).catch(() => {});
  }

  /** Where Cloud Monitoring does not know, what this process holds is a lower bound. The emulator tells no more. */
  async #backlogOf(subscription: string): Promise<Backlog> {
    const google = this.#google;
    const monitored = (await google.hasRest())
      ? await this.#backlogs.forceFetch(google.subscriptionPath(subscription))
      : undefined;
    if (monitored && !monitored.unknown) return monitored;
    const inHand = this.#pulled.find(({ name }) => name === subscription)?.source.inHand();
    return { messages: 0, oldestAge: 0, ...monitored, ...inHand };
  }

  async #giveBack(subscription: string): Promise<void> {
    for (const { name, source } of this.#pulled) if (name === subscription) await source.giveBack();
  }

  async #ensure(name: string, apply: () => Promise<unknown>): Promise<void> {
    if (this.#google.settings.provisioned) return;
    await apply().catch((cause: unknown) => {
      if (codeOf(cause) !== PERMISSION_DENIED) throw cause;
      const remedy = 'Provision the resources and set provisioned: true, or grant roles/pubsub.editor';
      throw new PostriderError('misuse', `Pub/Sub refused to set up ${name}. ${remedy}`, { cause });
    });
  }
}
