import sql, { type Sql } from 'sql-template-tag';
import { call } from '../db/call.js';

// A frozen process must not keep its inbox rows, and with them its successor, waiting for ever.
const TIMEOUTS = `v_timeouts text := set_config('idle_in_transaction_session_timeout', p_timeout::text, true)
    || set_config('statement_timeout', p_timeout::text, true);`;

const INSERT_ALL = `insert into postrider.inbox (handled_at, key, consumer_id, attempt, order_key, event_time)
      select v_now, e.key, p_consumer, p_attempt, hashtextextended(e.order_key collate "C", 0), to_timestamp(e.time / 1000)
      from (select unnest(p_keys), unnest(p_order_keys), unnest(p_times)) e(key, order_key, time)`;

export const CLAIM = `
-- The same as claim, for one event. Arrays, defaults and named arguments would cost as much again as its insert.
create or replace function postrider.claim_one(p_consumer int, p_key uuid, p_attempt int, p_timeout int,
  p_order_key text, p_time float8) returns text language plpgsql as $$
declare
  ${TIMEOUTS}
begin
  insert into postrider.inbox (handled_at, key, consumer_id, attempt, order_key, event_time)
  values (postrider.now(), p_key, p_consumer, p_attempt, hashtextextended(p_order_key collate "C", 0), to_timestamp(p_time / 1000))
  on conflict do nothing;
  return case when found then '' else p_key::text end;
end $$;

-- Opens a handler's transaction: enters the events in the inbox, and returns the keys of those that were there already.
create or replace function postrider.claim(p_consumer int, p_keys uuid[], p_attempt int, p_timeout int,
  p_order_keys text[] default null, p_times float8[] default null) returns text
language plpgsql as $$
declare
  ${TIMEOUTS}
  v_now timestamptz := postrider.now();
  v_repeats text;
begin
  -- Repeats are rare, and a plain insert costs half of one that expects conflicts.
  begin
    if p_order_keys is null then
      insert into postrider.inbox (handled_at, key, consumer_id, attempt) select v_now, unnest(p_keys), p_consumer, p_attempt;
    else
      ${INSERT_ALL};
    end if;
    return '';
  exception when unique_violation then
    with fresh as (${INSERT_ALL} on conflict do nothing returning key)
    select string_agg(key::text, ',') into v_repeats from (select unnest(p_keys) except select key from fresh) r(key);
    return coalesce(v_repeats, '');
  end;
end $$;
`;

export interface Claim {
  readonly consumer: number;
  /** The events' inbox keys. */
  readonly keys: readonly string[];
  readonly attempt: number;
  /** Milliseconds after which the database ends a statement, or an idle transaction. */
  readonly timeout: number;
  /** Each event's ordering key and time. Left out unless one of them has a key. */
  readonly orders?: readonly { readonly key: string | undefined; readonly time: number }[] | undefined;
}

/** An expression that enters events in the inbox. Its value is the keys that were there already, joined by commas. */
export function claiming({ consumer, keys, attempt, timeout, orders }: Claim): Sql {
  if (keys.length === 1) {
    const { key = null, time = null } = orders?.[0] ?? {};
    return sql`postrider.claim_one(${consumer}, ${keys[0]}, ${attempt}, ${timeout}, ${key}, ${time})`;
  }
  return call('claim', {
    consumer,
    keys: arrayOf(keys),
    attempt,
    timeout,
    order_keys: orders && arrayOf(orders.map(({ key }) => (key === undefined ? 'null' : quoted(key)))),
    times: orders && arrayOf(orders.map(({ key, time }) => (key === undefined ? 'null' : time))),
  });
}

/** An array as text, since a transaction's opening takes no other parameters. */
export function arrayOf(elements: readonly (string | number)[]): string {
  return `{${elements.join(',')}}`;
}

function quoted(element: string): string {
  return `"${element.replace(/["\\]/g, '\\$&')}"`;
}
