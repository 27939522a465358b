import sql, { raw } from 'sql-template-tag';
import type { QueueBacklog } from '../delivery/queue/queue.js';
import type { Probe, Reading } from '../probe.js';
import type { Runtime } from '../runtime.js';
import { codeOf } from '../support/errors.js';
import { subscriptionBacklog } from '../transport/subscription.js';
import type { TopicState } from '../transport/transport.js';
import { type ConsumerState, type Facts, judge, STATES_BY_URGENCY } from './condition.js';
import { countDeadLetters } from './dead-letters.js';
import { partsByName, type Registered, registeredConsumers } from './registration.js';
import { rateNameOf } from './settings.js';
import { unreadableIn } from './types.js';

export type { ConsumerState };

export interface ConsumerStatus {
  readonly name: string;
  /** Several are joined by commas. */
  readonly topic: string;
  readonly types: readonly string[];
  readonly state: ConsumerState;
  /** Set while it needs an operator, and says what to do. */
  readonly problem: string | undefined;
  /** Events that wait, redeliveries included. */
  readonly backlog: number;
  /** So much is unread that the rest was counted whatever its type. `backlog` and `lag` are then upper bounds. */
  readonly backlogAtMost: boolean;
  /** Set if a broker's share of the backlog could not be learned, and says why. `backlog` and `lag` are then lower bounds. */
  readonly backlogUnknown: string | undefined;
  /** Milliseconds that the oldest of them has waited. */
  readonly lag: number;
  readonly deadLetters: number;
  /** By type, those of the backlog that no running version of the service reads. */
  readonly unreadable: Readonly<Record<string, number>>;
  /** Earlier events of added types that were left out to keep their keys' order. A replay adds them. */
  readonly outOfOrder: number;
}

const DROPPED_WITH_WAITING = sql`t.dropped_at is not null and t.has_waiting`;
const IDLE: QueueBacklog = { messages: 0, oldestAge: 0, refusing: false };

/** An idle consumer costs no statement of its own. */
export async function listConsumers(runtime: Runtime): Promise<ConsumerStatus[]> {
  const registered = await registeredConsumers(runtime);
  if (registered.length === 0) return [];
  const deadLetters = await countDeadLetters(runtime);
  const topics = new Map<string, TopicState>();
  for (const topic of new Set(registered.map(({ topic }) => topic))) {
    topics.set(topic, await runtime.transport.describeTopic(topic, { readers: true }));
  }
  const statuses: ConsumerStatus[] = [];
  for (const [name, parts] of partsByName(registered)) {
    const letters = deadLetters.get(name) ?? 0;
    const all: Facts[] = [];
    for (const part of parts) all.push(await factsOf(runtime, part, topics.get(part.topic) as TopicState, letters));
    const conditions = all.map(judge);
    const { state, problem } = conditions.reduce((one, other) =>
      STATES_BY_URGENCY.indexOf(other.state) < STATES_BY_URGENCY.indexOf(one.state) ? other : one,
    );
    const unreadable: Record<string, number> = {};
    for (const { type, events } of all.flatMap((facts) => facts.unreadable))
      unreadable[type] = (unreadable[type] ?? 0) + events;
    statuses.push({
      name,
      topic: parts.map(({ topic }) => topic).join(', '),
      types: [...new Set(parts.flatMap(({ types }) => types))],
      state,
      problem,
      backlog: all.reduce((sum, { backlog }) => sum + (backlog?.messages ?? 0), 0),
      backlogAtMost: all.some(({ backlog }) => backlog?.atMost),
      backlogUnknown: all
        .map(({ backlog }) => (backlog ? backlog.unknown : 'it has no subscription here'))
        .find(Boolean),
      lag: Math.round(Math.max(...all.map(({ backlog }) => backlog?.oldestAge ?? 0))),
      deadLetters: letters,
      unreadable,
      outOfOrder: parts.reduce((sum, { outOfOrder }) => sum + outOfOrder, 0),
    });
  }
  return statuses;
}

async function factsOf(runtime: Runtime, consumer: Registered, topic: TopicState, deadLetters: number): Promise<Facts> {
  const { db, identity, transport } = runtime;
  const { subscription } = consumer;
  const facts = {
    consumer,
    published: topic.published,
    deadLetters,
    hasGap: false,
    unreadable: [],
    sinceRateUsed: null,
  };
  const readers = topic.readers?.filter((reader) => reader.subscription === subscription) ?? [];
  if (consumer.queueIdle && readers.length > 0 && readers.every(({ waiting, hasGap }) => waiting === 0 && !hasGap)) {
    return { ...facts, backlog: IDLE };
  }
  try {
    const { sinceRateUsed, dropped } = await db.queryOne<{ sinceRateUsed: number | null; dropped: boolean }>(sql`
      select -postrider.milliseconds_until(postrider.rate_used_until(${rateNameOf(identity, consumer.name)})) as "sinceRateUsed",
        exists (select from postrider.consumer_types t where t.consumer_id = ${consumer.id} and ${DROPPED_WITH_WAITING}) as dropped`);
    // Beside a long queue, Postgres takes a second to compile this even if there is no such type.
    const unreadable = dropped
      ? await db.query<Facts['unreadable'][number]>(sql`
        select m.type, count(distinct m.id) as events, -postrider.milliseconds_until(max(t.dropped_at)) as "sinceDropped"
        from postrider.consumers c, postrider.consumer_types t, lateral (${unreadableIn(raw('t.type'))}) m
        where c.id = ${consumer.id} and t.consumer_id = c.id and ${DROPPED_WITH_WAITING} group by m.type order by m.type`)
      : [];
    const backlog = await subscriptionBacklog(runtime, subscription);
    return { ...facts, sinceRateUsed, unreadable, backlog, hasGap: await transport.hasGap(subscription) };
  } catch (error) {
    if (codeOf(error) === 'not_found') return { ...facts, backlog: undefined };
    throw error;
  }
}

const PREFIX = 'consumer_';

export function componentOf(consumer: string): string {
  return PREFIX + consumer.replaceAll('-', '_');
}

/** Reports on all of the system's consumers, so that one whose processes are all gone is still noticed. */
export function consumersProbe(runtime: Runtime, localNames: () => readonly string[]): Probe {
  return {
    component: 'consumers',
    group: { prefix: PREFIX, local: () => localNames().map(componentOf) },
    async check() {
      const members = new Map<string, Reading>();
      for (const { name, problem, backlog } of await listConsumers(runtime)) {
        members.set(componentOf(name), { problem, pending: backlog });
      }
      return { members };
    },
  };
}
