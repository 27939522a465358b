import sql from 'sql-template-tag';
import { envelopeIn } from '../event/envelope.js';
import type { Message } from '../event/message.js';
import type { Runtime } from '../runtime.js';
import { groupBy } from '../support/collections.js';
import { inboxKey } from './inbox.js';
import { type Missing, readOwed, type Unhandled, unhandledAmong } from './owed.js';
import { partsByName, type Registered, registeredConsumers } from './registration.js';

/** `owed` is the sum of the five numbers that follow it. */
export interface ConsumerAudit {
  readonly name: string;
  readonly owed: number;
  readonly handled: number;
  readonly waiting: number;
  readonly deadLetters: number;
  /** Discarded, erased, expired under `deadLetterRetention`, or left out of a catch-up to keep a key's order. */
  readonly discarded: number;
  readonly unaccounted: number;
  /** The first 100. */
  readonly unaccountedIds: readonly string[];
  /** Sentences on what this audit cannot see. */
  readonly unseen: readonly string[];
}

type Place = 'handled' | 'waiting' | 'deadLetters' | 'discarded' | 'unaccounted';
type Tally = Record<Place, number> & { readonly unaccountedIds: string[]; readonly unseen: string[] };

const LISTED_IDS = 100;

/** What a consumer's topic shows of it. */
interface Listed {
  handled: number;
  discarded: number;
  readonly missing: Map<string, Missing>;
}

export async function auditConsumers(runtime: Runtime, since: Date): Promise<ConsumerAudit[]> {
  const consumers = await registeredConsumers(runtime);
  const listed = await listTopics(runtime, consumers, since);
  const audits: ConsumerAudit[] = [];
  for (const [name, parts] of partsByName(consumers)) {
    const tally: Tally = {
      handled: 0,
      waiting: 0,
      deadLetters: 0,
      discarded: 0,
      unaccounted: 0,
      unaccountedIds: [],
      unseen: [],
    };
    for (const part of parts) await count(runtime, part, since, listed.get(part), tally);
    const owed = tally.handled + tally.waiting + tally.deadLetters + tally.discarded + tally.unaccounted;
    audits.push({ name, owed, ...tally });
  }
  return audits;
}

/** Reads each topic once for all of its consumers. It leaves out those whose topic cannot be listed. */
async function listTopics(
  runtime: Runtime,
  consumers: readonly Registered[],
  since: Date,
): Promise<Map<Registered, Listed>> {
  const listed = new Map<Registered, Listed>();
  for (const readers of groupBy(consumers, ({ topic }) => topic).values()) {
    const pages = await readOwed(runtime, readers[0] as Registered, since, readers.slice(1));
    if (!pages) continue;
    for (const consumer of readers) listed.set(consumer, { handled: 0, discarded: 0, missing: new Map() });
    for await (const { consumer, events, unhandled, missing } of pages) {
      const sum = listed.get(consumer) as Listed;
      sum.handled += events.size - unhandled.size;
      for (const outcome of unhandled.values()) if (outcome !== 'missing') sum[placeOf(outcome)]++;
      for (const [key, event] of missing) {
        const { id, unread, certain } = sum.missing.get(key) ?? event;
        sum.missing.set(key, { id, unread: unread || event.unread, certain: certain || event.certain });
      }
    }
  }
  return listed;
}

/** Looks in the order in which events move (topic, queue, inbox), so that one on its way is not missed. */
async function count(
  runtime: Runtime,
  consumer: Registered,
  since: Date,
  listed: Listed | undefined,
  tally: Tally,
): Promise<void> {
  tally.handled += listed?.handled ?? 0;
  tally.discarded += listed?.discarded ?? 0;
  const open = listed?.missing ?? new Map<string, Missing>();
  const held = await heldBy(runtime, consumer);
  const asked = [...held.keys()];
  for (const [key, { unread }] of open) if (!unread && !held.has(key)) asked.push(key);
  const [unhandled] = (await unhandledAmong(runtime, [consumer], asked)) as [Map<string, Unhandled>];

  for (const [key, { id, unread, certain }] of open) {
    const outcome = unread && !held.has(key) ? 'missing' : unhandled.get(key);
    const place =
      outcome === 'missing' ? (held.get(key)?.place ?? (unread ? 'waiting' : 'unaccounted')) : placeOf(outcome);
    if (place === 'unaccounted' && !certain) continue;
    tally[place]++;
    if (place === 'unaccounted' && tally.unaccountedIds.length < LISTED_IDS) tally.unaccountedIds.push(id);
  }
  // What is kept for the consumer may have left the topic.
  for (const [key, { place, at }] of held) {
    if (!open.has(key) && unhandled.get(key) === 'missing' && at >= since.getTime()) tally[place]++;
  }
  if (listed) await noteLimits(runtime, consumer, since, tally);
  else await countWithoutTopic(runtime, consumer, since, tally);
}

function placeOf(outcome: Exclude<Unhandled, 'missing'> | undefined): 'handled' | 'discarded' {
  return outcome === undefined || outcome === 'in_snapshot' ? 'handled' : 'discarded';
}

interface Held extends Pick<Message, 'source' | 'id' | 'type' | 'versions'> {
  readonly place: Place;
  readonly at: number;
  /** The body of an unlinked message whose type was added beside another version. */
  readonly successor: string | null;
}

/** Its queue and its dead letters at one moment, by inbox key. Of versions that 0.1.0 left unlinked, only the old is owed. */
async function heldBy(
  { db, identity }: Runtime,
  { id, queueId, source, subscription, upgradedAt }: Registered,
): Promise<Map<string, { place: Place; at: number }>> {
  const rows = await db.query<Held>(sql`
    select place, m.source, m.event_id as id, m.type, m.versions, postrider.epoch_milliseconds(m.stored_at) as at,
      case when ${upgradedAt !== null} and place = 'waiting' and m.versions is null
        and m.type in (select type from postrider.consumer_types where consumer_id = ${id} and succeeds) then m.body end as successor
    from (
      select 'deadLetters' as place, message_id from postrider.dead_letters where consumer_id = ${id} and message_id is not null
      union all select 'waiting', message_id from postrider.queued(${queueId}) where not parked
      union all select 'waiting', message_id from postrider.forwarded_letters
      where domain = ${identity.domain} and subscription = ${subscription}) held,
      postrider.message(message_id) m`);
  const held = new Map<string, { place: Place; at: number }>();
  for (const row of rows) {
    if (row.successor && Date.parse(envelopeIn(row.successor)?.time ?? '') <= Number(upgradedAt)) continue;
    const key = inboxKey(source, row);
    if (row.place === 'deadLetters' || !held.has(key)) held.set(key, row);
  }
  return held;
}

async function noteLimits({ transport }: Runtime, consumer: Registered, since: Date, { unseen }: Tally): Promise<void> {
  const { topic, upgradedAt, now } = consumer;
  const { truncated, reach } = await transport.describeTopic(topic);
  const oldest = new Date(now.getTime() - reach);
  if (truncated && since < oldest) {
    unseen.push(
      `${topic} reaches back to ${oldest.toISOString()}. Earlier events are counted only if they wait or are dead letters.`,
    );
  }
  if (upgradedAt && upgradedAt > since && upgradedAt > oldest) {
    unseen.push(
      `What was owed before the upgrade of ${upgradedAt.toISOString()} was not recorded, so no loss from then can show.`,
    );
  }
}

async function countWithoutTopic(
  { db, transport }: Runtime,
  consumer: Registered,
  since: Date,
  tally: Tally,
): Promise<void> {
  const closed = await db.query<{ outcome: Exclude<Unhandled, 'missing'> | null; events: number }>(sql`
    select outcome, count(*) as events from postrider.inbox
    where consumer_id = ${consumer.id} and handled_at >= ${since.toISOString()} group by outcome`);
  for (const { outcome, events } of closed) tally[placeOf(outcome ?? undefined)] += events;
  const { messages, unknown } = await transport.unread(consumer.subscription);
  tally.waiting += messages;
  tally.unseen.push(
    `The broker does not list ${consumer.topic}, so the numbers are of what has arrived here, and no loss can show.`,
  );
  if (unknown) tally.unseen.push(`What waits at the broker is unknown: ${unknown}`);
}
