import sql, { type Sql } from 'sql-template-tag';
import type { Job } from '../delivery/job.js';
import { unpack } from '../delivery/queue/packing.js';
import { idsOf, type StoredMessage } from '../delivery/queue/stored.js';
import { envelopeIn } from '../event/envelope.js';
import { versionOf } from '../event/fields.js';
import { ERASED_BODY } from '../event/message.js';
import type { Probe } from '../probe.js';
import type { Runtime } from '../runtime.js';
import { MINUTE, SECOND } from '../support/duration.js';
import { describeError } from '../support/errors.js';
import { subscriptionQueue } from '../transport/subscription.js';
import { Inbox, inboxKey } from './inbox.js';
import { type Registered, registeredConsumers } from './registration.js';

// A broker forwards a message that it could not get to us five times. Mostly our database or our service was down, or
// its consumer was not deployed yet. That is not the event's fault, so it goes back to the consumer's queue.

const PAGE = 500;
const WHILE_KEY_IS_HELD = 2 * SECOND;
const OVERTAKEN = 'the broker gave up while we could not take it, and a later event of its key has been handled since';

interface Letter extends StoredMessage {
  readonly key: string;
  readonly attempts: number;
  /** The event's own. */
  readonly time: number;
}

/** Each must name its origin. */
export async function keepForwarded({ db, identity }: Runtime, letters: readonly StoredMessage[]): Promise<void> {
  if (letters.length === 0) return;
  const origins = letters.map(({ storedId: id, message }) => ({ id, ...message.deadLetter }));
  await db.query(sql`
    insert into postrider.forwarded_letters
    select id, postrider.now(), attempts, ${identity.domain}, ${identity.system}, subscription
    from json_to_recordset(${JSON.stringify(origins)}) l(id bigint, attempts int, subscription text) on conflict do nothing`);
}

/** Deals with those whose consumer is registered. It is safe to repeat, and to run in several processes. */
export function forwardedLetters(runtime: Runtime): Job {
  return {
    name: 'forwarded letters',
    pollInterval: MINUTE,
    async step() {
      if (!(await countForwarded(runtime)).some(({ registered }) => registered)) return { worked: false };
      let worked = false;
      for (const consumer of await registeredConsumers(runtime)) {
        for (let after: string | undefined = '0'; after !== undefined; ) {
          const letters: Letter[] = await pageOf(runtime, consumer, after);
          after = letters.length === PAGE ? letters.at(-1)?.storedId : undefined;
          if (letters.length > 0 && (await giveBack(runtime, consumer, letters))) worked = true;
        }
      }
      return { worked, nextIn: WHILE_KEY_IS_HELD };
    },
  };
}

/** Unwell while some wait for a consumer that is not registered. */
export function forwardedProbe(runtime: Runtime): Probe {
  return {
    component: 'forwarded_letters',
    async check() {
      const waiting = await countForwarded(runtime);
      const pending = waiting.reduce((total, { count }) => total + count, 0);
      const strays = waiting.flatMap(({ subscription, count, registered }) =>
        registered ? [] : `${count} of ${subscription}`,
      );
      if (strays.length === 0) return { pending };
      const remedy = 'Deploy it, and they are delivered. To discard them, register it once more and then remove it';
      return { pending, problem: `events wait for a consumer that is not registered: ${strays.join(', ')}. ${remedy}` };
    },
  };
}

export async function discardForwarded(runtime: Runtime, subscription: string): Promise<void> {
  await runtime.db.query(sql`delete from ${ours(runtime)} and subscription = ${subscription}`);
}

/** Unless the event has one already, or was erased. */
export async function openDeadLetter(
  { db }: Runtime,
  consumer: Registered,
  { message, storedId }: StoredMessage,
  attempts: number,
  error: string,
): Promise<void> {
  const key = inboxKey(consumer.source, message);
  const blank = await db.query(sql`select from postrider.message(${storedId}) where body = ${ERASED_BODY}`);
  if (blank.length > 0) return new Inbox(db, consumer.id).close([key], 'erased');
  await db.query(sql`
    insert into postrider.dead_letters (dead_at, message_id, keyed, key, consumer_id, attempts, type, error)
    values (date_trunc('milliseconds', postrider.now()), ${storedId}, ${Boolean(message.orderingKey)}, ${key},
      ${consumer.id}, ${attempts}, ${message.type}, ${describeError(new Error(error))})
    on conflict do nothing`);
}

function ours({ identity }: Runtime): Sql {
  return sql`postrider.forwarded_letters f where f.domain = ${identity.domain} and f.system = ${identity.system}`;
}

function countForwarded(runtime: Runtime): Promise<{ subscription: string; count: number; registered: boolean }[]> {
  const { db, identity } = runtime;
  return db.query(sql`
    select subscription, count(*), exists (
      select from postrider.consumers c
      where c.domain = ${identity.domain} and c.system = ${identity.system} and c.subscription = f.subscription) as registered
    from ${ours(runtime)} group by subscription order by subscription`);
}

async function pageOf(runtime: Runtime, { subscription, source }: Registered, after: string): Promise<Letter[]> {
  const rows = await runtime.db.query<{ storedId: string; attempts: number; packed: string }>(sql`
    select message_id::text as "storedId", attempts,
      (select postrider.packed(m) from postrider.message(message_id) m) as packed
    from ${ours(runtime)} and subscription = ${subscription} and message_id > ${after} order by message_id limit ${PAGE}`);
  return rows.map(({ storedId, attempts, packed }) => {
    const message = { ...unpack(packed), deadLetter: undefined };
    const time = Date.parse(envelopeIn(message.body)?.time ?? '') || Date.now();
    return { storedId, attempts, message, time, key: inboxKey(source, message) };
  });
}

/** False if they all have to wait. */
async function giveBack(runtime: Runtime, consumer: Registered, page: readonly Letter[]): Promise<boolean> {
  const queue = subscriptionQueue(runtime, consumer.subscription);
  // What is in the queue may come before it or after it. Once that has been handled, the inbox tells which.
  const held = await queue.heldKeys(page.flatMap(({ message }) => message.orderingKey ?? []));
  const letters = page.filter(({ message }) => !held.has(message.orderingKey ?? '')).sort((a, b) => a.time - b.time);
  const facts = await factsOf(runtime, consumer, letters);
  const returning: Letter[] = [];
  for (const [index, letter] of letters.entries()) {
    const { known, overtaken, error } = facts[index] as Facts;
    if (known) continue;
    const fault = error ?? (overtaken && reads(consumer, letter.message.type) ? OVERTAKEN : undefined);
    if (fault) await openDeadLetter(runtime, consumer, letter, letter.attempts, fault);
    else returning.push(letter);
  }
  // It may be what killed the process, so it counts as interrupted.
  const copies = returning.map(({ message, storedId, time }) => ({
    message,
    messageId: storedId,
    publishedAt: time,
    attempt: 1,
    interruptions: 1,
  }));
  if (copies.length > 0) await queue.copyIn(copies);
  await runtime.db.query(sql`delete from postrider.forwarded_letters where message_id = any (${idsOf(letters)})`);
  return letters.length > 0;
}

interface Facts {
  /** It has been handled, or has had a dead letter. */
  readonly known: boolean;
  readonly overtaken: boolean;
  /** Its handler's last. */
  readonly error: string | null;
}

/** The events of one commit share a time. Where both have ids of ours, those give their order. */
function factsOf({ db }: Runtime, { id }: Registered, letters: readonly Letter[]): Promise<Facts[]> {
  const events = letters.map(({ key, time, message }, n) => ({ n, key, time, order_key: message.orderingKey }));
  return db.query<Facts>(sql`
    select exists (select from postrider.inbox where consumer_id = ${id} and key = e.key)
        or exists (select from postrider.dead_letters where consumer_id = ${id} and key = e.key) as known,
      exists (
        select from postrider.inbox i, to_timestamp(e.time / 1000) happened
        where i.consumer_id = ${id} and i.order_key = hashtextextended(e.order_key collate "C", 0) and i.event_time >= happened
          and not (i.event_time = happened and i.key < e.key
            and get_byte(uuid_send(i.key), 6) >> 4 = 7 and get_byte(uuid_send(e.key), 6) >> 4 = 7)) as overtaken,
      (select error from postrider.consumer_failures where consumer_id = ${id} and key = e.key order by failed_at desc limit 1)
    from json_to_recordset(${JSON.stringify(events)}) e(n int, key uuid, time float8, order_key text) order by n`);
}

/** A subscription has no filter, so most of what is forwarded may be of types that its consumer drops. */
function reads({ types }: Registered, type: string): boolean {
  return types.some((read) =>
    read.endsWith('*') ? type.startsWith(read.slice(0, -1)) : versionOf(read).name === versionOf(type).name,
  );
}
