import type { Runtime } from '../runtime.js';
import type { Page } from '../support/paging.js';
import { followEvents, type NewEvents } from './follow.js';
import { Indexer, indexExpiry } from './indexer.js';
import { activityExpiry, Sampler } from './sampler.js';
import { type EventQuery, searchEvents } from './search.js';
import { type Inspected, readStatus, type Status, type StatusOptions } from './status.js';
import type { StoredEvent } from './stored-event.js';
import { type EventTrace, type TraceOptions, traceEvent } from './trace.js';

/** The events of this domain that the instance's database holds. */
export interface Events {
  /**
   * Newest first.
   *
   * @example const { items, nextCursor } = await shop.events.search({ subject: orderId });
   */
  search(query?: EventQuery): Promise<Page<StoredEvent>>;
  /**
   * The events that were committed since the call that gave the cursor. It returns at once.
   *
   * @example const { items, nextCursor, more } = await shop.events.follow({ cursor });
   */
  follow(query?: EventQuery): Promise<NewEvents>;
  /**
   * Where an event is, and what has happened to it.
   *
   * @example const { publication, consumers, webhooks } = await shop.events.trace(id);
   */
  trace(id: string, options?: TraceOptions): Promise<EventTrace>;
}

/** What operators look at. These are members of the instance, and only read. */
export interface Inspection {
  readonly events: Events;
  /**
   * This system's health and backlogs, over all of its processes.
   *
   * @example const { healthy, consumers, deadLetters } = await shop.status();
   */
  status(options?: StatusOptions): Promise<Status>;
}

export function createInspection(runtime: Runtime, features: Inspected): Inspection {
  runtime.scheduler.add(new Indexer(runtime));
  runtime.scheduler.add(new Sampler(runtime));
  runtime.chores.add(...indexExpiry(runtime));
  runtime.chores.add(activityExpiry(runtime));
  return {
    events: {
      search: (query = {}) => searchEvents(runtime, query),
      follow: (query = {}) => followEvents(runtime, query),
      trace: (id, options = {}) => traceEvent(runtime, features.webhooks?.successRetention, id, options),
    },
    status: (options = {}) => readStatus(runtime, features, options),
  };
}
