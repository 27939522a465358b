import type { Transactor } from '../db/transaction.js';
import type { SharedReads } from '../delivery/queue/shared-reads.js';
import type { CloudEvent } from '../event/envelope.js';
import type { Runtime } from '../runtime.js';
import type { Share } from '../support/fair-pool.js';
import type { ReadWriteLock } from '../support/read-write-lock.js';
import type { ConsumerMeter } from '../telemetry/meters.js';
import type { Feed } from './feed.js';
import type { Inbox } from './inbox.js';
import type { BatchHandlerContext } from './options.js';
import type { ConsumerSettings } from './settings.js';

export type BatchHandler = (events: CloudEvent[], context: BatchHandlerContext<unknown>) => unknown;

/** The application's code for one consumer, and what it runs on. */
export interface Handling {
  readonly runtime: Runtime;
  readonly transactor: Transactor<unknown>;
  /** Its share of the connections that handlers may hold. */
  readonly connections: Share;
  /** A call that lost a conflict with another transaction is repeated while no other call runs. */
  readonly calls: ReadWriteLock;
  /** Undefined while no other consumer of the instance reads the same events. */
  sharedReads(): SharedReads | undefined;
  readonly settings: ConsumerSettings;
  readonly handler: BatchHandler;
  readonly meter: ConsumerMeter;
}

/** The same, once the consumer is registered. */
export interface Invocation extends Handling {
  readonly inbox: Inbox;
  readonly feed: Feed;
}
