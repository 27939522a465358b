import { INDEXES_ONLY } from '../../db/schema-part.js';

/** Changes to the inbox other than a handler's claim. */
export const INBOX: string = `
-- Records how events ended without this handler call. What the inbox has already stands.
create or replace function postrider.close_in_inbox(p_consumer int, p_keys uuid[], p_outcome text) returns void
language sql as $$
  insert into postrider.inbox (handled_at, key, consumer_id, attempt, outcome)
  select postrider.now(), unnest(p_keys), p_consumer, 0, p_outcome on conflict do nothing
$$;

-- The replays that ask for an event of that time to run although the inbox has it. Postgres inlines a function that
-- returns rows, where one that returned a boolean would be started anew for each event.
create or replace function postrider.replays_of(i postrider.inbox, p_time timestamptz)
returns setof postrider.consumer_replays language sql stable as $$
  select * from postrider.consumer_replays r
  where r.consumer_id = i.consumer_id and p_time >= r.since and i.outcome is distinct from 'erased' and case
    when i.handled_at < r.requested_at then r.reprocess or (i.outcome in ('out_of_order', 'discarded', 'expired')
      and not exists (select from postrider.earlier_handlings h where h.consumer_id = i.consumer_id and h.key = i.key offset 0))
    -- It was waiting when the replay began, and so ran before an earlier event of its key was reprocessed.
    else r.reprocess and exists (
      select from postrider.inbox e join postrider.earlier_handlings h using (consumer_id, key)
      where e.consumer_id = i.consumer_id and e.order_key = i.order_key
        and (e.event_time, e.key) < (i.event_time, i.key) and e.handled_at > i.handled_at) end
$$;

-- Takes those of the events out of the inbox that a replay asks for, and returns their keys.
create or replace function postrider.reopen(p_consumer int, p_keys uuid[], p_times float8[]) returns setof uuid
language plpgsql ${INDEXES_ONLY} as $$
begin
  if not exists (select from postrider.consumer_replays where consumer_id = p_consumer) then return; end if;
  return query with reopened as (
    delete from postrider.inbox where ctid = any (array(
      select (
        select ctid from postrider.inbox i where i.consumer_id = p_consumer and i.key = e.key
          and exists (select from postrider.replays_of(i, to_timestamp(e.time / 1000))))
      from unnest(p_keys, p_times) e(key, time)))
    returning *),
  kept as (
    insert into postrider.earlier_handlings select handled_at, key, consumer_id, attempt from reopened where outcome is null
    on conflict do nothing)
  select key from reopened;
end $$;

-- Removes up to p_limit rows from before the consumer's horizon, and returns how many.
create or replace function postrider.expire_inbox(p_consumer int, p_limit int) returns int
language plpgsql ${INDEXES_ONLY} as $$
declare
  v_before timestamptz := (select forget_before from postrider.consumers where id = p_consumer);
  v_key uuid := rpad(lpad(to_hex(greatest(postrider.epoch_milliseconds(v_before), 0)::bigint), 12, '0'), 32, '0');
  v_removed int;
begin
  -- A letter whose event was handled after all must not count as open again.
  update postrider.dead_letters d set message_id = null, error = '', closed_at = postrider.now()
  where consumer_id = p_consumer and message_id is not null
    and (select handled_at from postrider.inbox i where i.consumer_id = p_consumer and i.key = d.key) < v_before
    and not postrider.holds_key(d);
  delete from postrider.inbox where consumer_id = p_consumer and key = any (array(
    (select key from postrider.inbox where consumer_id = p_consumer and key < v_key and handled_at < v_before order by key limit p_limit)
    union all
    (select key from postrider.inbox where consumer_id = p_consumer and get_byte(uuid_send(key), 6) >> 4 <> 7 and handled_at < v_before
      order by handled_at limit p_limit)));
  get diagnostics v_removed = row_count;
  return v_removed;
end $$;

-- Closes the events of a type that is being caught up if a later event of their key is handled, and returns their keys.
-- Each comes with the types of all its versions, as a later deploy may read another than the one that was added.
create or replace function postrider.skip_out_of_order(p_consumer int, p_events json) returns setof uuid language sql as $$
  with late as (
    select distinct on (e.key) e.key, t.type
    from json_to_recordset(p_events) e(key uuid, types text[], ordering_key text, time timestamptz)
    join postrider.consumer_types t on t.consumer_id = p_consumer and e.time <= t.caught_up_at
      and exists (select from unnest(e.types) type where postrider.is_wanted(array[t.type], type))
    -- A person has asked for a dead letter or a replay.
    where not exists (select from postrider.dead_letters d where d.consumer_id = p_consumer and d.key = e.key) and not exists (
        select from postrider.consumer_replays r
        where r.consumer_id = p_consumer and r.requested_at >= t.caught_up_at and e.time >= r.since)
      -- 0.1.0 did not record the keys of what it handled.
      and (e.time < (select upgraded_at from postrider.consumers where id = p_consumer) or exists (
        select from postrider.inbox i
        where i.consumer_id = p_consumer and i.order_key = hashtextextended(e.ordering_key collate "C", 0) and i.event_time >= e.time
          -- Events of one transaction share their time, and only UUIDv7s tell their order.
          and (i.event_time > e.time or i.handled_at < t.caught_up_at and (i.key > e.key or get_byte(uuid_send(e.key), 6) >> 4 <> 7))))),
  closed as (
    insert into postrider.inbox (handled_at, key, consumer_id, attempt, outcome)
    select postrider.now(), key, p_consumer, 0, 'out_of_order' from late on conflict do nothing returning key),
  counted as (
    update postrider.consumer_types t set out_of_order = out_of_order + n.events
    from (select type, count(*) as events from late join closed using (key) group by type) n
    where t.consumer_id = p_consumer and t.type = n.type)
  select key from closed
$$;
`;
