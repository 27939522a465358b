import sql from 'sql-template-tag';
import { unpack } from '../delivery/queue/packing.js';
import { idsOf, type StoredDelivery, storeDeliveries } from '../delivery/queue/stored.js';
import { ACK, type Delivery, type Outcome } from '../delivery/source.js';
import { versionOf } from '../event/fields.js';
import { isErased, type Message, NO_TYPE } from '../event/message.js';
import { linkedTypes } from '../event/versions.js';
import { MINUTE, SECOND } from '../support/duration.js';
import { electCarriers, isQueuedUnder, type Proposal } from './carriers.js';
import { inboxKey } from './inbox.js';
import type { Invocation } from './invocation.js';
import type { Readable } from './readable.js';
import { timeOfDelivery } from './result.js';
import { isOwedInOtherVersion } from './screen.js';
import { OWED_AFTER_DROP, stillOwed } from './types.js';

/** While another version of the service may be running, and once none has been for a while. */
const WAIT = { briefly: { kind: 'release', delay: 2 * SECOND }, long: { kind: 'release', delay: 5 * MINUTE } } as const;

/** The message to read in a delivery's place, or what becomes of the delivery. */
export type Choice = Message | Outcome;

/** What this database knows of a delivery's emit. */
interface Linked {
  readonly delivery: Delivery;
  readonly key: string;
  /** The newest of its versions that this process reads. */
  readonly wanted: string | undefined;
  readonly done: boolean;
  /** The newest such version that is stored here, if that is better than the delivery's own. */
  readonly standIn: Message | undefined;
  /** The ordering key of each version that is stored here. */
  readonly keys: Readonly<Record<string, string | null>>;
  readonly letter: 'holding' | 'open' | 'closed' | null;
  readonly age: number;
}

/**
 * Deals with the deliveries whose type this version of the service does not read, or whose emit has other versions.
 * Another version of the same emit stands in if this database has one. Otherwise an unread delivery waits for a reader,
 * unless it is not owed or has been handled.
 */
export async function chooseForUnread(
  invocation: Invocation,
  deliveries: readonly Delivery[],
): Promise<Map<Delivery, Choice> | undefined> {
  const { events } = invocation.settings;
  const { transport } = invocation.runtime;
  let others = deliveries.filter(
    ({ message }) =>
      (message.versions || !events.definitionOf(message.type)) && message.type !== NO_TYPE && !isErased(message),
  );
  if (others.length === 0) return undefined;
  // A topic in this database gives a consumer one version of each emit.
  const allCome = (await transport.stores()).length > 0;
  if (!allCome) others = others.filter(({ message }) => readTypes(events, message).at(-1) !== message.type);
  const choices = new Map<Delivery, Choice>();
  const linked = await lookUp(
    invocation,
    others.filter(({ message }) => linkedTypes(message).length > 1),
  );
  for (const { delivery, wanted, done, standIn } of linked) {
    if (done && wanted !== delivery.message.type) choices.set(delivery, ACK);
    else if (standIn) choices.set(delivery, standIn);
  }
  if (allCome) await keepCarriers(invocation, linked, choices);
  for (const delivery of others) if (isOwedInOtherVersion(delivery, invocation.feed.state)) choices.set(delivery, ACK);
  const rest = others.filter((delivery) => !choices.has(delivery) && !events.definitionOf(delivery.message.type));
  if (rest.length > 0) await waitIfOwed(invocation, rest, choices);
  return choices;
}

function readTypes(events: Readable, message: Message): string[] {
  return linkedTypes(message).filter((type) => events.definitionOf(type));
}

async function lookUp(
  { runtime: { db }, settings, inbox }: Invocation,
  deliveries: readonly Delivery[],
): Promise<Linked[]> {
  if (deliveries.length === 0) return [];
  const asked = deliveries.map(({ message, publishedAt: at }, n) => {
    const { source, versions, type } = message;
    const read = readTypes(settings.events, message);
    const better = read.slice(read.indexOf(type) + 1);
    return { n, key: inboxKey(settings.source, message), source, versions, better, wanted: read.at(-1), at };
  });
  const rows = await db.query<Pick<Linked, 'done' | 'keys' | 'letter' | 'age'> & { packed: string | null }>(sql`
    select done, postrider.epoch_milliseconds(postrider.now()) - d.at as age,
      (select postrider.packed(m) from postrider.linked_messages(d.source, d.versions) m
        where not done and m.type = any (d.better) order by array_position(d.better, m.type::text) desc limit 1) as packed,
      (select coalesce(json_object_agg(m.type, m.key), '{}') from postrider.linked_messages(d.source, d.versions) m) as keys,
      (select case when message_id is null then 'closed' when postrider.holds_key(l) then 'holding' else 'open' end
        from postrider.dead_letters l where consumer_id = ${inbox.consumerId} and l.key = d.key) as letter
    from json_to_recordset(${JSON.stringify(asked)}) d(n int, key uuid, source text, versions text, better text[], at float8),
      lateral (select exists (
        select from postrider.inbox i
        where consumer_id = ${inbox.consumerId} and i.key = d.key and not exists (select from postrider.replays_of(i, (select postrider.now())))) as done) seen
    order by n`);
  return rows.map(({ packed, ...facts }, n) => {
    const { key, wanted } = asked[n] as (typeof asked)[number];
    return { ...facts, delivery: deliveries[n] as Delivery, key, wanted, standIn: packed ? unpack(packed) : undefined };
  });
}

/** A version that does not carry its emit is stored, in case another deploy needs it as a stand-in, and acknowledged. */
async function keepCarriers(
  invocation: Invocation,
  linked: readonly Linked[],
  choices: Map<Delivery, Choice>,
): Promise<void> {
  const { db } = invocation.runtime;
  const open = linked.filter(({ done, wanted }) => !done && wanted);
  const proposals: Proposal[] = [];
  for (const emit of open) {
    proposals.push({ key: emit.key, type: await proposeFor(invocation, emit), publishedAt: emit.delivery.publishedAt });
  }
  const carriers = await electCarriers(invocation, proposals);
  const spare: Delivery[] = [];
  for (const { delivery, key, keys, letter, age } of open) {
    const { type, orderingKey } = delivery.message;
    const carrier = carriers.get(key) as string;
    if (carrier === type) continue;
    // A newer version with a key of its own keeps its place there, for the deploy that will read it.
    const isNewer = versionOf(type).major > versionOf(carrier).major;
    const keepsPlace = isNewer && orderingKey && keys[carrier] !== orderingKey && letter !== 'open';
    choices.set(delivery, keepsPlace ? WAIT[age > MINUTE ? 'long' : 'briefly'] : ACK);
    if (!keepsPlace) spare.push(delivery);
  }
  if (spare.length === 0) return;
  await db.query(sql`
    insert into postrider.spare_versions select unnest(${idsOf(await storeDeliveries(db, spare))}), postrider.now()
    on conflict do nothing`);
}

/** The version that this process reads, as its key gives the order, unless that may never come. */
async function proposeFor(invocation: Invocation, { delivery, wanted, standIn, letter }: Linked): Promise<string> {
  const { message } = delivery;
  if (!wanted || wanted === message.type) return message.type;
  const stored = standIn?.type === wanted ? standIn : undefined;
  const { upgradedAt } = invocation.feed.state;
  // One that waited in the queue may have come alone, from an earlier transport. 0.1.0 dropped what it did not read.
  const isComing =
    (!stored || (delivery as StoredDelivery).storedIn !== invocation.runtime.db) &&
    letter === null &&
    (upgradedAt === null || timeOfDelivery(delivery) > upgradedAt);
  if (isComing) return wanted;
  const hasOwnKey = stored?.orderingKey !== undefined && stored.orderingKey !== message.orderingKey;
  return hasOwnKey && (await isQueuedUnder(invocation, stored)) ? wanted : message.type;
}

/** What is passed over is noted, and is caught up if its type returns. */
async function waitIfOwed(
  { runtime: { db }, settings, inbox }: Invocation,
  deliveries: readonly Delivery[],
  choices: Map<Delivery, Choice>,
): Promise<void> {
  const entries = deliveries.flatMap(({ message, publishedAt }, n) => {
    const key = inboxKey(settings.source, message);
    return linkedTypes(message).map((type) => ({ n, key, type, at: new Date(publishedAt) }));
  });
  const owed = await db.query<{ n: number; settled: boolean }>(sql`
    with known as materialized (
      select e.n, e.at, t.type, ${stillOwed(sql`e.at`)} as owed, bool_or(${stillOwed(sql`e.at`)}) over (partition by e.n) as any_owed,
        coalesce(t.dropped_at < (select postrider.now()) - postrider.milliseconds(${OWED_AFTER_DROP}), false) as settled
      from json_to_recordset(${JSON.stringify(entries)}) e(n int, key uuid, type text, at timestamptz), postrider.consumer_types t
      where t.consumer_id = ${inbox.consumerId} and postrider.is_wanted(array[t.type], e.type)
        and (select exists (select from postrider.replays_of(i, e.at)) from postrider.inbox i where (i.consumer_id, i.key) = (t.consumer_id, e.key)) is not false),
    noted as (
      update postrider.consumer_types t set has_waiting = has_waiting or k.waits, skipped_since = least(skipped_since, k.skipped)
      from (select type, bool_or(owed) as waits, min(at) filter (where not any_owed) as skipped from known group by type) k
      where consumer_id = ${inbox.consumerId} and t.type = k.type
        and (k.waits and not has_waiting or k.skipped < coalesce(skipped_since, 'infinity')))
    select n, bool_and(settled) as settled from known where owed group by n`);
  for (const delivery of deliveries) choices.set(delivery, ACK);
  for (const { n, settled } of owed) choices.set(deliveries[n] as Delivery, settled ? WAIT.long : WAIT.briefly);
}
