import sql from 'sql-template-tag';
import { call } from '../db/call.js';
import { backoffDelay } from '../delivery/backoff.js';
import type { Runtime } from '../runtime.js';
import { MINUTE } from '../support/duration.js';
import { PostriderError } from '../support/errors.js';
import { subscriptionQueue } from '../transport/subscription.js';
import { unpublishedAdvice } from './condition.js';
import type { Registration } from './registration.js';
import type { ConsumerSettings } from './settings.js';
import { claimTypes } from './types.js';

/** How long an event may wait, beyond its retries, before its consumer counts as stalled. */
const STALL_MARGIN = 5 * MINUTE;

/** Makes the database and the transport know this version of a consumer. It is safe to repeat. */
export async function registerConsumer(runtime: Runtime, settings: ConsumerSettings): Promise<Registration> {
  const { db, identity, transport, logger } = runtime;
  const { name, renamedFrom, events, subscription: spec } = settings;
  const earliest = spec.startAt === 'earliest';
  const existing = await findEarlier(runtime, settings);
  const subscription = existing?.subscription ?? spec.name;
  const addTypes = (consumer: number, isNew: boolean): Promise<unknown> =>
    db.query(sql`select ${call('add_types', { consumer, types: events.wanted, earliest, is_new: isNew })}`);
  // Before the subscription passes a new type, so that an older process leaves it waiting.
  if (existing) await addTypes(existing.id, false);
  // Those of other versions too, as the subscription may be new on this transport.
  const known = await db.query<{ type: string }>(sql`
    select type from postrider.consumer_types where consumer_id = ${existing?.id} union select unnest(${events.wanted}::text[])`);
  const types = known.map(({ type }) => type);
  await transport.ensureSubscription({ ...spec, name: subscription, types, retention: runtime.retention });

  const topic = await transport.describeTopic(spec.topic);
  if (topic.published === false) logger.warn({ consumer: name }, unpublishedAdvice(spec.topic));
  const startsLate = !existing && earliest && topic.truncated === true;
  if (startsLate && !settings.rebuild) {
    const advice = `${name} starts with what ${spec.topic} still holds, and its earlier events have expired. Give it a rebuild hook if it needs them`;
    logger.warn({ consumer: name }, advice);
  }
  const queue = await subscriptionQueue(runtime, subscription).id();
  const patience = patienceOf(settings);
  // Another release may be registering too, under the other name. So a row is found again by its id, not by its name.
  const updating = sql`
    update postrider.consumers set queue_id = ${queue}, patience = ${patience}, dead_letter_retention = ${settings.deadLetterRetention}
    where id = ${existing?.id} returning id`;
  const names = { domain: identity.domain, system: identity.system, topic: spec.topic, names: namesOf(settings) };
  // A new cache cannot be filled from a topic that has lost its beginning, so it begins with a rebuild.
  const inserting = sql`
    insert into postrider.consumers
      (domain, system, name, former_names, topic, source, subscription, queue_id, patience, dead_letter_retention, resumed_at, in_gap)
    select ${identity.domain}, ${identity.system}, ${name}, ${renamedFrom ? [renamedFrom] : []}, ${spec.topic}, ${settings.source},
      ${subscription}, ${queue}, ${patience}, ${settings.deadLetterRetention}, postrider.now(), ${startsLate && settings.rebuild !== undefined}
    where ${call('reserve_names', names)} returning id`;
  const [row] = await db.query<{ id: number }>(existing ? updating : inserting);
  if (!row) return registerAgain(runtime, settings, subscription);
  const { id } = row;
  if (!existing) await addTypes(id, true);
  const registration = { id, name, subscription };
  await claimTypes(runtime, registration, settings, true);
  if (settings.onDeadLetter === 'release') {
    await db.query(sql`select ${call('free_held_keys', { consumer: id, redeliver: false })}`);
  }
  return registration;
}

/** After another process has added or removed its row meanwhile. */
async function registerAgain(runtime: Runtime, settings: ConsumerSettings, prepared: string): Promise<Registration> {
  const registration = await registerConsumer(runtime, settings);
  // On another transport the unused subscription may be one that an operator has provisioned.
  if (registration.subscription !== prepared && runtime.transport.local)
    await runtime.transport.removeSubscription(prepared);
  return registration;
}

function namesOf({ name, renamedFrom }: ConsumerSettings): string[] {
  return renamedFrom ? [name, renamedFrom] : [name];
}

/** Its row, renamed if it was to be. A former name still leads there, so a rollback of the rename keeps its place too. */
async function findEarlier({ db, identity }: Runtime, settings: ConsumerSettings): Promise<Registration | undefined> {
  const { name, renamedFrom, subscription } = settings;
  const [found, other] = await db.query<Registration>(sql`
    select id, name, subscription from postrider.consumers
    where domain = ${identity.domain} and system = ${identity.system} and topic = ${subscription.topic}
      and (name::text || former_names) && ${namesOf(settings)}`);
  if (other) {
    throw new PostriderError(
      'conflict',
      `${name} cannot take the place of ${renamedFrom}, as both exist. Remove the one that should not with consumers.remove(), or drop renamedFrom`,
    );
  }
  if (!found || found.name !== renamedFrom) return found;
  await db.query(sql`
    update postrider.consumers set name = ${name}, former_names = array_remove(former_names, ${name}::text) || name::text
    where id = ${found.id} and name = ${renamedFrom}`);
  return { ...found, name };
}

function patienceOf({ subscription, maxAttempts, timeout }: ConsumerSettings): number {
  let patience = STALL_MARGIN + timeout;
  for (let failures = 1; failures < maxAttempts; failures++) {
    patience += backoffDelay(subscription.backoff, failures, () => 1);
  }
  return patience;
}
