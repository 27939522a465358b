import sql from 'sql-template-tag';
import { checkText } from '../event/fields.js';
import { EXTERNAL_TOPIC, eventsTopic } from '../event/identity.js';
import type { Runtime } from '../runtime.js';
import { checkKeys } from '../support/checks.js';
import { PostriderError, show } from '../support/errors.js';
import { outboundQueueName } from '../transport/outlet.js';
import { type ConsumerStep, consumerSteps } from './consumer-steps.js';
import { conditionsOf, derivedFrom } from './filter.js';
import { findMessages } from './search.js';
import { readEvents, type StoredEvent } from './stored-event.js';
import { NO_WEBHOOKS, type WebhookTrace, webhookSteps } from './webhook-steps.js';
import { queuedIn, type Whereabouts } from './whereabouts.js';

export const PUBLICATION_STATES = ['outbox', 'publishing', 'published'] as const;

interface Publication {
  /** `publishing`: it has left the outbox, and the broker has not accepted it yet. */
  readonly state: (typeof PUBLICATION_STATES)[number];
  /** Known while its topic in this database holds it. */
  readonly publishedAt: Date | null;
}

/** One event's journey, as far as this database knows it. */
export interface EventTrace extends WebhookTrace {
  readonly id: string;
  /** Null if only an inbox remembers it. Its `time` is when it was written, in the transaction that committed it. */
  readonly event: StoredEvent | null;
  readonly publication: Publication;
  readonly consumers: readonly ConsumerStep[];
  /** Other systems that have an event with this id. */
  readonly otherSources: readonly string[];
  /** The ids of events that were given this id too, for another type or organization. Oldest first, of the latest 1,000. */
  readonly derivedIds: readonly string[];
}

export interface TraceOptions {
  /** Which system's event, such as `//example.com/farm`, if several have the id. Default: this one's. */
  readonly source?: string | undefined;
}

const MAX_COPIES = 1000;

export async function traceEvent(
  runtime: Runtime,
  successRetention: number | undefined,
  given: string,
  options: TraceOptions,
): Promise<EventTrace> {
  const { db, identity } = runtime;
  checkKeys('events.trace()', options, ['source']);
  const id = checkText('id', given);
  const asked = options.source === undefined ? undefined : checkText('source', options.source);
  const copies = (await findMessages(db, conditionsOf(identity, { id }), MAX_COPIES)).reverse();
  const sources = [...new Set(copies.map((copy) => copy.source))];
  const source = asked ?? (sources.includes(identity.source) ? identity.source : sources[0]);
  const own = copies.filter((copy) => copy.source === source);
  const derived = (await findMessages(db, derivedFrom(identity, id), MAX_COPIES)).reverse();
  const derivedIds = [...new Set(derived.flatMap((one) => (one.source === (source ?? one.source) ? one.eventId : [])))];
  const ids = own.map((copy) => copy.id);
  const [event] = await readEvents(db, ids.slice(0, 1));
  const whereabouts = {
    ids,
    orderingKey: event?.orderingKey ?? null,
    addressed: own[0]?.addressed ?? false,
    storedAt: own[0]?.storedAt,
  };

  const { position, ...publication } = event ? await publicationOf(runtime, event, whereabouts) : LONG_AGO;
  const consumers = await consumerSteps(
    runtime,
    { ...whereabouts, id, event, versions: own[0]?.versions ?? undefined, position },
    source,
  );
  if (!event && consumers.length === 0) {
    const reason =
      derivedIds.length > 0
        ? `Later events that were given that id have ids of their own, such as ${derivedIds.slice(-3).join(', ')}`
        : 'Its transaction may be open or rolled back, it may be scheduled for later, or it has expired';
    throw new PostriderError('not_found', `There is no event ${show(id)} in this database. ${reason}`);
  }
  return {
    id,
    event: event ?? null,
    publication,
    consumers,
    ...(event ? await webhookSteps(runtime, { ...whereabouts, event }, successRetention) : NO_WEBHOOKS),
    otherSources: sources.filter((other) => other !== source),
    derivedIds,
  };
}

type Place = Publication & { readonly position: number | null };

const LONG_AGO: Place = { state: 'published', publishedAt: null, position: null };

async function publicationOf({ db, identity }: Runtime, event: StoredEvent, whereabouts: Whereabouts): Promise<Place> {
  const { source } = event;
  const [first] = whereabouts.ids;
  const topic = eventsTopic(source.split('/')[3] ?? '');
  const queues = [topic, EXTERNAL_TOPIC].map((name) => outboundQueueName(source, name));
  const place = await db.queryOne<Place>(sql`
    select l.published_at as "publishedAt", l.position, case
      when l.position is not null then 'published'
      when exists (select from postrider.outbox where source = ${source} and ${first}::bigint = any (message_ids)) then 'outbox'
      when exists (select from unnest(${queues}::text[]) name,
        lateral (${queuedIn(sql`postrider.queue_id(name)`, whereabouts, whereabouts.storedAt)}) b) then 'publishing'
      else 'published' end as state
    from (select) one left join (
      select published_at, position + array_position(message_ids, ${first}::bigint) - 1 as position
      from (select * from postrider.log_between(${first}, ${first}) offset 0) near
      where topic_id = (select id from postrider.topics where domain = ${identity.domain} and name = ${topic})
        and ${first}::bigint = any (message_ids) limit 1) l on true`);
  return place.state === 'published' ? place : { ...place, position: Number.POSITIVE_INFINITY };
}
