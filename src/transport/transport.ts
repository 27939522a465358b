import type { Database } from '../db/database.js';
import type { Schema } from '../db/schema-part.js';
import type { Backoff } from '../delivery/backoff.js';
import type { Chores } from '../delivery/chores.js';
import type { Queue } from '../delivery/queue/queue.js';
import type { SharedReads } from '../delivery/queue/shared-reads.js';
import type { Scheduler } from '../delivery/scheduler.js';
import type { Backlog, Source } from '../delivery/source.js';
import type { Identity } from '../event/identity.js';
import type { Message } from '../event/message.js';
import type { Logger } from '../support/logger.js';
import type { GoogleSender } from './google-sender.js';

export interface TopicSpec {
  readonly name: string;
  /** Milliseconds that a message stays on the topic, delivered or not. */
  readonly retention: number;
}

export interface SubscriptionSpec {
  readonly name: string;
  /** It need not exist yet: a consumer may be deployed before its producer. */
  readonly topic: string;
  /** Types, or patterns that end in `*`. A hint: other types may still come. It only ever widens, as two versions of a service may be running. */
  readonly types?: readonly string[];
  /** Where a new subscription begins. */
  readonly startAt: 'earliest' | 'now';
  /** Milliseconds that unread messages must last. */
  readonly retention?: number;
  /** For a message that could not even be put in the subscription's queue: how a broker retries it, and gives it up. */
  readonly backoff: Backoff;
  readonly deadLetter?: { readonly topic: string; readonly maxAttempts: number };
  /** Its reader needs one version of each emit, in whichever it reads. Any other gets every version. */
  readonly oneVersion?: boolean;
  /** Its reader deals with a `RetentionGap`. */
  readonly handlesGaps?: boolean;
  /** Its reader can do without what expires unread. For any other, a transport that can keeps messages until they are read. */
  readonly rebuilds?: boolean;
}

export interface TopicState {
  /** Its owner has declared it, or something was published to it. `undefined` where that cannot be known. */
  readonly published: boolean | undefined;
  /** Milliseconds. It holds no message that is older. */
  readonly reach: number;
  /** Some of its messages have expired. `undefined` where that cannot be known. */
  readonly truncated: boolean | undefined;
  /** Its subscriptions, if they were asked for and can be known. */
  readonly readers?: readonly TopicReader[] | undefined;
}

export interface TopicReader {
  readonly subscription: string;
  /** Messages that it has not finished, as far as the topic's database knows. */
  readonly waiting: number;
  /** Milliseconds for which some of them have lain there while nothing was taken. */
  readonly unreadFor: number;
  /** Roughly the size of those in its queue, which are kept past the topic's retention. */
  readonly heldBytes: number;
  readonly hasGap: boolean;
}

/** When a subscription's reader took one type, or one pattern. */
export interface TypeWindow {
  readonly subscription: string;
  readonly type: string;
  /** It is certain that it did from then on. */
  readonly from: Date | null;
  readonly until: Date | null;
  /** A message that was stored before this is its own only if it is linked to other versions. */
  readonly unlinkedFrom: Date | null;
}

/** Messages on a topic that fall in the same windows. */
export interface Published extends Pick<Message, 'source' | 'type'> {
  readonly ids: readonly string[];
  /** Each one's link to its other versions, if they have any. */
  readonly versions: readonly string[] | null;
  /** By the name of each subscription that is owed them. */
  readonly receptions: ReadonlyMap<string, Reception>;
}

export interface Reception {
  /** They were published after their window's `from`. */
  readonly certain: boolean;
  /** Whether the message at that index has yet to reach the subscription's queue. */
  isUnread(index: number): boolean;
}

/** A broker, or a database that holds topics. */
export interface Place {
  readonly id: string;
  /** For people. It holds no secret. */
  readonly label: string;
}

/** Holds messages outside the instance's database. It is a database, or keeps them for at most so many milliseconds. */
export type Store = { readonly database: Database } | { readonly label: string; readonly keepsFor: number };

/** Messages expired before the subscription read them. Every take rejects with this until the gap is passed. */
export class RetentionGap extends Error {}

/** For each message, in order: nothing if it was accepted, or why not. */
export type PublishResults = readonly (Error | undefined)[];

export type Subscription = Required<Source>;

/** Where a subscription's unfinished messages wait. */
export interface Intake {
  /** In the instance's own database. */
  readonly queue: Queue;
  /** Resolves once all that must come before a keyed message that has just arrived is handled or in the queue. */
  awaitEarlier?(): Promise<void>;
  /** Its reader records each success with a durable commit in that database. */
  readonly commitsHere?: boolean;
  /** Its reader keeps the order of a key itself, so one lease may hold a run of the key's messages. */
  readonly inRuns?: boolean;
  /** Undefined while no other reader in this process wants the same messages. */
  sharedReads?(): SharedReads | undefined;
  /** True while messages may join the queue for a key that is in use, so every keyed message must pass through it. */
  queuesAllKeys?(): boolean;
  /** Called before the answer to a push that ended in a dead letter, as nothing may run after it. It never rejects. */
  announceDead?(): Promise<void>;
}

/** Topics and subscriptions within one domain. `transport.suite.ts` holds every implementation to this. */
export interface Transport {
  /** Its topics are in the instance's own database, so one statement can reach a topic and a queue. */
  readonly local: boolean;
  /** Set where the user has asked Google to send webhooks. */
  readonly googleSender: GoogleSender | undefined;
  ensureTopic(topic: TopicSpec): Promise<void>;
  ensureSubscription(subscription: SubscriptionSpec): Promise<void>;
  removeSubscription(name: string): Promise<void>;
  /** Rejects when the whole call failed. */
  publish(topic: string, messages: readonly Message[]): Promise<PublishResults>;
  /**
   * Does no I/O. The subscription must be ensured before the first take. Whatever is not acknowledged waits in the
   * intake's queue and comes again from there, so outcomes mean the same on every transport.
   */
  open(subscription: SubscriptionSpec, intake: Intake): Subscription;
  /**
   * Makes the messages that were published from that time on come again. It drops nothing that still waits.
   * `types` is a hint that no others are wanted again.
   */
  rewind(subscription: string, time: Date, types?: readonly string[]): Promise<void>;
  /** What has not reached the subscription's queue yet. */
  unread(subscription: string): Promise<Backlog>;
  describeTopic(name: string, options?: { readonly readers?: boolean }): Promise<TopicState>;
  /** Lists its topic in pages, for all the subscriptions on it that the windows name. Nothing where a broker cannot. */
  history?(subscription: string, since: Date, windows: readonly TypeWindow[]): AsyncIterable<Published[]> | undefined;
  /** Where the subscription's unread messages lie. */
  places(subscription: string): Promise<Place[]>;
  /** For erasure. */
  stores(): Promise<Store[]>;
  /** Messages expired before the subscription read them, or may have. */
  hasGap(subscription: string): Promise<boolean>;
  /** Lets the subscription go on with what the topic still holds. */
  passGap(subscription: string): Promise<void>;
  /** Answers a push from the broker, which it authenticates itself. Without it, the HTTP API has no route for pushes. */
  readonly receive: ((request: Request) => Promise<Response>) | undefined;
  /** True if the request comes from the platform's own scheduler, which then needs no API key. */
  isScheduler(request: Request): Promise<boolean>;
  /** Frees connections. The next call opens them again. */
  close(): Promise<void>;
}

export interface TransportContext {
  readonly identity: Identity;
  readonly db: Database;
  readonly schema: Schema;
  readonly scheduler: Scheduler;
  readonly chores: Chores;
  readonly logger: Logger;
}

/** What the `transport` option takes. It does no I/O. */
export type TransportFactory = (context: TransportContext) => Transport;
