import sql, { join, type Sql } from 'sql-template-tag';
import { call } from '../db/call.js';
import { unpack } from '../delivery/queue/packing.js';
import { type CloudEvent, envelopeIn } from '../event/envelope.js';
import { checkEventType } from '../event/fields.js';
import { rawJson } from '../event/json.js';
import type { Loss } from '../probe.js';
import { DEAD_LETTERS, type Probe, type Runtime } from '../runtime.js';
import { checkInteger, checkKeys, checkPattern } from '../support/checks.js';
import { PostriderError } from '../support/errors.js';
import { type Moment, toDate } from '../support/moment.js';
import { pageOf } from '../support/paging.js';
import { findConsumer, registeredConsumers } from './registration.js';

export interface DeadLetter {
  readonly id: string;
  readonly consumer: string;
  readonly eventId: string;
  readonly type: string;
  readonly source: string;
  readonly attempts: number;
  /** The last one. */
  readonly error: string;
  readonly deadAt: Date;
  /** Null unless `deadLetterRetention` is set. */
  readonly expiresAt: Date | null;
  /** Later events of its ordering key that wait until it is redelivered or discarded. */
  readonly waiting: number;
  readonly subject: string | undefined;
  readonly organization: string | undefined;
  /** Undefined if the body is not a CloudEvent. */
  readonly event: CloudEvent | undefined;
}

export interface DeadLetterDetails extends DeadLetter {
  /** The envelope as it was published. */
  readonly body: string;
  /** The last 100, oldest first. */
  readonly failures: readonly { readonly attempt: number; readonly error: string; readonly failedAt: Date }[];
}

export interface DeadLetterFilter {
  readonly consumer?: string | undefined;
  readonly type?: string | undefined;
  /** Died at or after this. */
  readonly since?: Moment | undefined;
  /** Died before this. */
  readonly until?: Moment | undefined;
}

interface DeadLetterQuery extends DeadLetterFilter {
  /** Default: 50, and at most 200. A page also ends once its events have 2 MB. */
  readonly limit?: number | undefined;
  /** The `nextCursor` of the page before. */
  readonly cursor?: string | undefined;
}

export interface DeadLetterPage {
  readonly items: DeadLetter[];
  /** Undefined on the last page. */
  readonly nextCursor: string | undefined;
}

export interface DeadLetters {
  /**
   * Newest first, by when each first died.
   *
   * @example const { items, nextCursor } = await shop.deadLetters.list({ consumer: 'invoices' });
   */
  list(query?: DeadLetterQuery): Promise<DeadLetterPage>;
  /** @example const { event, error, failures } = await shop.deadLetters.get(id); */
  get(id: string): Promise<DeadLetterDetails>;
  /**
   * Hands one, or all that match, back to the consumer that failed, with fresh attempts. `{}` matches all.
   *
   * @example const { count } = await shop.deadLetters.redeliver({ consumer: 'invoices' });
   */
  redeliver(target: string | DeadLetterFilter): Promise<{ count: number }>;
  /** @example await shop.deadLetters.discard(id); */
  discard(target: string | DeadLetterFilter): Promise<{ count: number }>;
}

interface Row extends Pick<DeadLetter, 'id' | 'consumer' | 'attempts' | 'error' | 'deadAt' | 'expiresAt' | 'waiting'> {
  /** Null for the letters past a page's bytes. */
  readonly packed: string | null;
}

const FILTER_KEYS = ['consumer', 'type', 'since', 'until'] as const;
const LETTERS_PER_STATEMENT = 1000;
const PAGE_BYTES = 2 * 2 ** 20;

/** `refresh` tells a consumer of this process, which need not wait for the notification. */
export function deadLettersOf(runtime: Runtime, refresh: (consumer: string) => void): DeadLetters {
  const { db } = runtime;

  const select = (condition: Sql, limit: number): Promise<Row[]> =>
    db.query<Row>(sql`
      select d.id::text as id, c.name as consumer, d.attempts, d.error, d.dead_at as "deadAt", 
        d.dead_at + postrider.milliseconds(c.dead_letter_retention) as "expiresAt",
        postrider.count_behind(c.queue_id, d.position) as waiting,
        (select postrider.packed(m) from postrider.message(d.message_id) m where d.bytes_before < ${PAGE_BYTES}) as packed
      from (
        select *, coalesce(sum((select octet_length(body) from postrider.message(message_id)))
          over (order by id desc rows unbounded preceding exclude current row), 0) as bytes_before
        from (select d.* from ${openLetters(runtime)} and ${condition} order by d.id desc limit ${limit}) page) d
      join postrider.consumers c on c.id = d.consumer_id order by d.id desc`);

  async function close(
    method: string,
    target: string | DeadLetterFilter,
    outcome: 'discarded' | null,
  ): Promise<{ count: number }> {
    if (typeof target !== 'string') checkKeys(method, target, FILTER_KEYS);
    const condition =
      typeof target === 'string' ? sql`d.id = ${checkId('id', target)}` : await matching(runtime, target);
    let count = 0;
    for (const { id, name, queueId } of await registeredConsumers(runtime)) {
      // The cursor keeps a letter that dies again at once from being taken twice.
      for (let after: number | null = 0; after !== null; ) {
        const round: { closed: number; last: number | null } = await db.queryOne(sql`
          select max(id) as last, case when count(*) = 0 then 0
            else ${call('close_dead_letters', { queue: queueId, ids: sql`array_agg(id)`, outcome })} end as closed
          from (
            select d.id from ${openLetters(runtime)} and c.id = ${id} and d.id > ${after} and ${condition}
            order by d.id limit ${LETTERS_PER_STATEMENT}) chosen`);
        if (round.closed > 0) refresh(name);
        count += round.closed;
        after = round.last;
      }
    }
    if (typeof target === 'string' && count === 0) throw notFound(target);
    return { count };
  }

  return {
    async list(query = {}) {
      checkKeys('deadLetters.list()', query, [...FILTER_KEYS, 'limit', 'cursor']);
      const limit = checkInteger('limit', query.limit ?? 50, 1, 200);
      const before = query.cursor === undefined ? sql`true` : sql`d.id < ${checkId('cursor', query.cursor)}`;
      const rows = await select(sql`${before} and ${await matching(runtime, query)}`, limit + 1);
      const { items, nextCursor } = pageOf(rows, Math.min(limit, rows.filter(({ packed }) => packed).length));
      return { items: items.map(toDeadLetter), nextCursor: nextCursor ?? undefined };
    },
    async get(given) {
      const id = checkId('id', given);
      const [row] = await select(sql`d.id = ${id}`, 1);
      if (!row) throw notFound(id);
      const failures = await db.query<DeadLetterDetails['failures'][number]>(sql`
        select f.attempt, f.error, f.failed_at as "failedAt"
        from postrider.dead_letters d join postrider.consumer_failures f using (consumer_id, key)
        where d.id = ${id} order by f.failed_at desc limit 100`);
      return { ...toDeadLetter(row), body: unpack(row.packed as string).body, failures: failures.reverse() };
    },
    redeliver: (target) => close('deadLetters.redeliver()', target, null),
    discard: (target) => close('deadLetters.discard()', target, 'discarded'),
  };
}

/** Unwell while any dead letter waits for an operator. */
export function deadLetterProbe(runtime: Runtime): Probe {
  return {
    component: DEAD_LETTERS,
    async check() {
      const counts = await countDeadLetters(runtime);
      const pending = [...counts.values()].reduce((total, count) => total + count, 0);
      const loss = await latestExpiry(runtime);
      if (pending === 0) return { pending, loss };
      const shares = [...counts].map(([name, count]) => `${count} of ${name}`).join(', ');
      return { pending, loss, problem: `dead letters wait to be redelivered or discarded: ${shares}` };
    },
  };
}

async function latestExpiry({ db, identity }: Runtime): Promise<Loss | undefined> {
  const { at, count } = await db.queryOne<{ at: number | null; count: number }>(sql`
    with own as (select * from postrider.consumers where domain = ${identity.domain} and system = ${identity.system})
    select postrider.epoch_milliseconds(max(letters_expired_at)) as at, sum(letters_expired) as count from own
    where letters_expired_at > (select max(letters_expired_at) from own) - interval '1 minute'`);
  return at === null ? undefined : { at, what: `${count} dead ${count === 1 ? 'letter' : 'letters'} expired` };
}

/** By consumer. */
export async function countDeadLetters(runtime: Runtime): Promise<Map<string, number>> {
  const rows = await runtime.db.query<{ name: string; count: number }>(sql`
    select c.name, count(*) from ${openLetters(runtime)} group by c.name order by c.name`);
  return new Map(rows.map(({ name, count }) => [name, count]));
}

/** A letter whose event has been handled since, as by a replay, is no longer one, unless it still holds its key. */
function openLetters({ identity }: Runtime): Sql {
  return sql`postrider.dead_letters d join postrider.consumers c on c.id = d.consumer_id
    where c.domain = ${identity.domain} and c.system = ${identity.system}
      and d.message_id is not null
      and ((select true from postrider.inbox i where i.consumer_id = d.consumer_id and i.key = d.key) is null or postrider.holds_key(d))`;
}

async function matching(runtime: Runtime, { consumer, type, since, until }: DeadLetterFilter): Promise<Sql> {
  const conditions = [sql`true`];
  if (type !== undefined) conditions.push(sql`d.type = ${checkEventType('type', type)}`);
  if (since !== undefined) conditions.push(sql`d.dead_at >= ${toDate('since', since).toISOString()}`);
  if (until !== undefined) conditions.push(sql`d.dead_at < ${toDate('until', until).toISOString()}`);
  if (consumer !== undefined)
    conditions.push(sql`c.id = any (${(await findConsumer(runtime, consumer)).map(({ id }) => id)})`);
  return join(conditions, ' and ');
}

function toDeadLetter({ packed, ...row }: Row): DeadLetter {
  const { id: eventId, type, source, subject, organization, body } = unpack(packed as string);
  const event = envelopeIn(body);
  if (event) TEXTS.set(event, body);
  return { ...row, eventId, type, source, subject, organization, event };
}

const TEXTS = new WeakMap<CloudEvent, string>();

/** For writing as JSON. Its event is the text that was published, as parsing has rounded large numbers. */
export function withExactEvent(letter: DeadLetter): object {
  return { ...letter, event: letter.event && rawJson(TEXTS.get(letter.event) as string) };
}

function checkId(field: string, id: unknown): string {
  return checkPattern(field, id, /^\d{1,18}$/, 'one that deadLetters.list() returned');
}

function notFound(id: string): PostriderError {
  return new PostriderError('not_found', `There is no dead letter ${id}. It may have been redelivered or discarded`);
}
