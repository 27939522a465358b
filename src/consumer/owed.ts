import sql from 'sql-template-tag';
import { call } from '../db/call.js';
import type { Runtime } from '../runtime.js';
import { groupBy } from '../support/collections.js';
import type { Published, Reception, TypeWindow } from '../transport/transport.js';
import { arrayOf } from './claim.js';
import { type InboxOutcome, inboxKey } from './inbox.js';
import type { Registered } from './registration.js';
import { OWED_AFTER_DROP } from './types.js';

/** What the inbox says of an event that did not end with a handler's success. */
export type Unhandled = InboxOutcome | 'missing';

/** An owed event that is not in the inbox. */
export interface Missing {
  readonly id: string;
  /** It has yet to reach the consumer's queue. */
  readonly unread: boolean;
  /** It was published while the consumer is known to have read its type. */
  readonly certain: boolean;
}

/** One consumer's share of a stretch of its topic. The versions of an emit count once. */
export interface OwedPage {
  readonly consumer: Registered;
  /** Inbox keys. */
  readonly events: ReadonlySet<string>;
  readonly unhandled: ReadonlyMap<string, Unhandled>;
  /** It also has the versions of an emit that was counted on the page before. */
  readonly missing: readonly (readonly [key: string, Missing])[];
}

interface Keyed extends Published {
  readonly keys: readonly string[];
}

/** The events on a topic that a consumer, and `others` of that topic, are owed. Nothing if the transport cannot list them. */
export async function readOwed(
  runtime: Runtime,
  consumer: Registered,
  since: Date,
  others: readonly Registered[] = [],
): Promise<AsyncIterable<OwedPage> | undefined> {
  const consumers = [consumer, ...others];
  const windows = await runtime.db.query<TypeWindow>(sql`
    select subscription, type, case when skipped_since is null or dropped_at is not null then owed_from end as "from",
      dropped_at + postrider.milliseconds(${OWED_AFTER_DROP}) as until, case when succeeds then upgraded_at end as "unlinkedFrom"
    from postrider.consumer_types join postrider.consumers c on c.id = consumer_id
    where c.id = any (${consumers.map(({ id }) => id)})`);
  const history = runtime.transport.history?.(consumer.subscription, since, windows);
  return history && withInboxes(runtime, consumers, history);
}

/** One page is looked up while the next is read. */
async function* withInboxes(
  runtime: Runtime,
  consumers: readonly Registered[],
  history: AsyncIterable<Published[]>,
): AsyncGenerator<OwedPage> {
  const { source: expected } = consumers[0] as Registered;
  let lookingUp: Promise<OwedPage[][]> = Promise.resolve([]);
  let before: Keyed[] = [];
  for await (const published of history) {
    const page = published.map((group) => {
      const { source, type, ids, versions } = group;
      return { ...group, keys: ids.map((id, n) => inboxKey(expected, { source, type, id, versions: versions?.[n] })) };
    });
    yield* (await lookingUp).flat();
    const both = [...before, ...page];
    const alike = groupBy(consumers, ({ subscription }) => both.map((one) => +one.receptions.has(subscription)).join());
    lookingUp = Promise.all([...alike.values()].map((some) => lookUp(runtime, some, page, before)));
    lookingUp.catch(() => {});
    before = page.filter(({ versions }) => versions);
  }
  yield* (await lookingUp).flat();
}

/** For consumers that are owed the same of this page. `before` has the linked versions of the last, where an emit may begin. */
async function lookUp(
  runtime: Runtime,
  consumers: readonly Registered[],
  page: readonly Keyed[],
  before: readonly Keyed[],
): Promise<OwedPage[]> {
  const isOwed = ({ receptions }: Keyed): boolean => receptions.has((consumers[0] as Registered).subscription);
  const groups = page.filter(isOwed);
  const events = new Set<string>();
  for (const { keys } of groups) for (const key of keys) events.add(key);
  const outcomes = await unhandledAmong(runtime, consumers, [...events]);
  const counted = before.filter(isOwed).flatMap(({ keys }) => keys.filter((key) => events.delete(key)));
  return consumers.map((consumer, index) => {
    const unhandled = outcomes[index] as Map<string, Unhandled>;
    const missing: [string, Missing][] = [];
    for (const { keys, ids, receptions } of unhandled.size > 0 ? groups : []) {
      const { certain, isUnread } = receptions.get(consumer.subscription) as Reception;
      for (const [n, key] of keys.entries()) {
        if (unhandled.get(key) === 'missing')
          missing.push([key, { id: ids[n] as string, certain, unread: isUnread(n) }]);
      }
    }
    for (const key of counted) unhandled.delete(key);
    return { consumer, events, unhandled, missing };
  });
}

/** For each consumer, what its inbox says of those keys that it has not handled. */
export async function unhandledAmong(
  { db }: Runtime,
  consumers: readonly Registered[],
  keys: readonly string[],
): Promise<Map<string, Unhandled>[]> {
  const timed = keys.filter((key) => key[14] === '7').sort();
  const range = { lowest: timed[0] ?? null, highest: timed.at(-1) ?? null, scanned: 2 * timed.length };
  const args = { consumers: consumers.map(({ id }) => id), keys: arrayOf(keys), ...range };
  const rows = await db.query<{ id: number; outcome: Unhandled; keys: string }>(sql`
    select o_consumer as id, o_outcome as outcome, o_keys as keys from ${call('unhandled_among', args)}`);
  return consumers.map((consumer) => {
    const outcomes = new Map<string, Unhandled>();
    for (const { id, outcome, keys } of rows) {
      if (id === consumer.id) for (const key of keys.split(',')) outcomes.set(key, outcome);
    }
    return outcomes;
  });
}
