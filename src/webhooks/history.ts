import sql, { type Sql } from 'sql-template-tag';
import { checkText } from '../event/fields.js';
import { ERASED_BODY } from '../event/message.js';
import { checkChoice } from '../support/checks.js';
import { PostriderError, show } from '../support/errors.js';
import { checkPaging, type Page, pageOf } from '../support/paging.js';
import { inDomain, type Owned, type Registry } from './registry.js';
import type { DeliveryFilter, WebhookDelivery, WebhookDeliveryWithPayload } from './types.js';

/** The row of an attempt, and its place in the row's arrays. */
const DELIVERY_ID = /^\d{1,18}-\d{1,9}$/;

/** Of the message `m`. */
export const IS_TEST: Sql = sql`postrider.is_webhook_test(m.addressed_to, m.type, m.event_id)`;

const EVENT_STATE = sql`case when a.succeeded then 'delivered' when m.body = ${ERASED_BODY} then 'erased'
  when ${IS_TEST} then 'undelivered' else coalesce(
  (select case when undelivered then 'undelivered' else 'waiting' end from postrider.webhook_failures
    where subscription_id = a.subscription_id and identity = postrider.event_identity(m.source, m.event_id)),
  case when a.cause = 'dead_lettered' then 'unknown' else 'delivered' end) end`;

const COLUMNS = sql`a.id || '-' || a.n as id, a.subscription_id as "subscriptionId",
  coalesce(m.organization, (select organization from postrider.webhook_selections where subscription_id = a.subscription_id limit 1))
    as organization, m.event_id as "eventId", m.type,
  case when m.addressed_to is null then 'event' when ${IS_TEST} then 'test'
    else 'redelivery' end as kind,
  case when a.succeeded then 'succeeded' else 'failed' end as status, ${EVENT_STATE} as "eventState", a.url, a.attempt,
  a.recorded_at - postrider.milliseconds(a.age) as at, a.duration, nullif(a.status, 0) as "statusCode", a.cause, a.excerpt`;

/** The attempts `a` in the given rows of `webhook_attempts`. */
function attemptsIn(rows: Sql): Sql {
  return sql`(
    select r.id, r.subscription_id, r.succeeded, r.recorded_at, r.url, e.* from (${rows}) r,
      unnest(r.message_ids, r.ages, r.durations, r.attempts, r.statuses, r.causes, r.excerpts)
      with ordinality e(message_id, age, duration, attempt, status, cause, excerpt, n)) a`;
}

const WITH_MESSAGE = sql`cross join postrider.message(a.message_id) m`;

/** The attempts `a` for an event, with their messages `m`, up to and including a `where` clause. */
export function attemptsFor(eventId: string, scope: Sql): Sql {
  const id = checkText('eventId', eventId);
  // "offset 0" keeps the planner on the index of event ids.
  const rows = sql`
    select * from (
      select * from postrider.webhook_attempts
      where event_stems && array[postrider.event_stem(${id}), postrider.wide_stem(postrider.event_stem(${id}))] offset 0) found
    where ${scope}`;
  return sql`${attemptsIn(rows)} ${WITH_MESSAGE} where m.event_id = ${id}`;
}

/** Pages go by row and place, not by time, so equal times and new attempts shift nothing. */
export async function listDeliveries(
  { db, identity }: Pick<Registry, 'db' | 'identity'>,
  owned: Owned | undefined,
  filter: DeliveryFilter,
): Promise<Page<WebhookDelivery>> {
  const { status, eventId } = filter;
  const { after, limit } = checkPaging(filter, DELIVERY_ID);
  const [row, place] = after?.split('-') ?? [Number.MAX_SAFE_INTEGER, 0];
  const outcomes =
    status === undefined ? [true, false] : [checkChoice('status', status, ['succeeded', 'failed']) === 'succeeded'];
  const onPage = sql`(a.id, a.n) < (${row}::bigint, ${place}::bigint) order by a.id desc, a.n desc limit ${limit + 1}`;

  if (owned && eventId === undefined) {
    // No row is empty, though the cursor's own may have nothing left. Only as many are opened as can fill the page.
    const rows = sql`
      select found.* from unnest(${outcomes}::boolean[]) wanted, lateral (
        select *, sum(cardinality(attempts)) filter (where id < ${row}) over (order by id desc) - cardinality(attempts) as ahead
        from postrider.webhook_attempts where subscription_id = ${owned.id} and succeeded = wanted and id <= ${row}
        order by id desc limit ${limit + 2}) found where coalesce(ahead, 0) <= ${limit}`;
    const page = sql`select * from ${attemptsIn(rows)} where ${onPage}`;
    return pageOf(
      await db.query(sql`select ${COLUMNS} from (${page}) a ${WITH_MESSAGE} order by a.id desc, a.n desc`),
      limit,
    );
  }
  const scope = sql`succeeded = any (${outcomes}) and subscription_id in (
    ${owned ? sql`select ${owned.id}::uuid` : sql`select subscription_id from postrider.webhook_selections where ${inDomain(identity)}`})`;
  return pageOf(await db.query(sql`select ${COLUMNS} from ${attemptsFor(eventId ?? '', scope)} and ${onPage}`), limit);
}

export async function readDelivery({ db }: Registry, owned: Owned, id: string): Promise<WebhookDeliveryWithPayload> {
  const [row, place] = typeof id === 'string' && DELIVERY_ID.test(id) ? id.split('-') : [0, 0];
  const rows = sql`
    select * from postrider.webhook_attempts
    where subscription_id = ${owned.id} and succeeded = any ('{true,false}') and id = ${row}`;
  const [delivery] = await db.query<WebhookDeliveryWithPayload>(sql`
    select ${COLUMNS}, m.body as payload
    from ${attemptsIn(rows)} ${WITH_MESSAGE} where a.n = ${place}`);
  if (!delivery) throw new PostriderError('not_found', `This subscription has no delivery ${show(id)}`);
  return delivery;
}
