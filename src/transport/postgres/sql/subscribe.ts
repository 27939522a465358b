import { INDEXES_ONLY } from '../../../db/schema-part.js';

/** The SQLSTATE with which a take reports a retention gap. */
export const GAP_STATE = 'PRGAP';

export const SUBSCRIBE: string = `
-- Keeps expiry off the log until commit. Whoever moves a cursor calls this first, before locking the queue.
create or replace function postrider.hold_log(p_topic int) returns void language sql
  as $$ select pg_advisory_xact_lock_shared(hashtext('postrider log'), p_topic) $$;

create or replace function postrider.refuse_gap(p_missed boolean) returns void language plpgsql as $$
begin
  if p_missed then
    raise exception 'Messages expired before the subscription read them' using errcode = '${GAP_STATE}';
  end if;
end $$;

-- p_wanted has types, and patterns that end in "*". Null stands for all.
create or replace function postrider.is_wanted(p_wanted text[], p_type text) returns boolean language plpgsql immutable as $$
declare
  v_pattern text;
begin
  if p_wanted is null or p_type = any (p_wanted) then return true; end if;
  foreach v_pattern in array p_wanted loop
    if right(v_pattern, 1) = '*' and starts_with(p_type, left(v_pattern, -1)) then return true; end if;
  end loop;
  return false;
end $$;

-- Those of a log row's messages that a subscription has yet to get. Only a row of mixed types needs a look at them.
create or replace function postrider.wanted_in(s postrider.subscriptions, l postrider.log) returns bigint[]
language plpgsql stable as $$
declare
  v_wanted text[] := case when l.position <= s.again_through then coalesce(s.again_types, s.types) else s.types end;
  v_types text[];
begin
  if v_wanted is null or v_wanted @> l.types then return l.message_ids; end if;
  if l.types is null then l.types := array(select distinct type from postrider.messages_at(l.message_ids)); end if;
  v_types := array(select type from unnest(l.types) type where postrider.is_wanted(v_wanted, type));
  if v_types = '{}' then return '{}'; elsif v_types @> l.types then return l.message_ids; end if;
  return array(
    select u.id from unnest(l.message_ids) with ordinality u(id, n), postrider.message(u.id) m where m.type = any (v_types) order by n);
end $$;

-- Returns the topic that it reads, which is another if the name was taken.
create or replace function postrider.subscribe(p_queue bigint, p_topic int, p_types text[], p_from_now boolean,
  p_rebuilds boolean, p_one_version boolean) returns int language sql as $$
  select postrider.hold_log(p_topic);
  insert into postrider.subscriptions as s (queue_id, topic_id, types, cursor, rebuilds, one_version)
  select p_queue, id, p_types, case when p_from_now then postrider.topic_head(id) else expired_through end,
    p_rebuilds, p_one_version
  from postrider.topics where id = p_topic
  on conflict (queue_id) do update
  set rebuilds = p_rebuilds, one_version = p_one_version, types = case when s.types is not null and p_types is not null
    then array(select unnest(s.types) union select unnest(p_types)) end
  where s.topic_id = p_topic;

  select topic_id from postrider.subscriptions where queue_id = p_queue;
$$;

-- Adds the next stretch of the log to the subscription's queue, and returns the new cursor. If it has no keys and at most
-- p_limit messages, it is added under p_lease, which spares a take.
create or replace function postrider.fill(p_queue bigint, p_in_runs boolean default false, p_lease uuid default null,
  p_limit int default 0, p_duration float8 default 0) returns bigint language plpgsql as $$
declare
  v_max_size int := 1000;
  v_max_bytes int := 1024 * 1024;
  s postrider.subscriptions;
  v_entry postrider.log;
  v_wanted bigint[];
  v_ids bigint[] := '{}';
  v_types text[] := '{}';
  v_read int := 0;
  v_bytes int := 0;
  v_keyed boolean := false;
  v_published_at timestamptz;
begin
  perform postrider.hold_log(topic_id) from postrider.subscriptions where queue_id = p_queue;
  perform postrider.lock_queue(p_queue);
  select * into s from postrider.subscriptions where queue_id = p_queue;
  perform postrider.refuse_gap(s.missed);
  for v_entry in select * from postrider.log where topic_id = s.topic_id and position > s.cursor order by position loop
    -- A batch has one time of publishing, by which its reader judges whether it was owed.
    exit when v_read > 0 and (v_read + v_entry.size > v_max_size or v_bytes + v_entry.bytes > v_max_bytes
      or v_entry.published_at > v_published_at + interval '1 minute');
    v_read := v_read + v_entry.size;
    s.cursor := v_entry.position + v_entry.size - 1;
    v_wanted := postrider.wanted_in(s, v_entry);
    continue when v_wanted = '{}';
    v_ids := v_ids || v_wanted;
    if not v_types @> v_entry.types then v_types := array(select unnest(v_types) union select unnest(v_entry.types)); end if;
    v_bytes := v_bytes + v_entry.bytes;
    v_keyed := v_keyed or v_entry.keyed;
    v_published_at := coalesce(v_published_at, v_entry.published_at);
    -- A longer stretch has longer runs, and so needs fewer rows.
    if v_keyed and p_in_runs then v_max_size := 8000; v_max_bytes := 4000000; end if;
  end loop;
  if v_read = 0 then return s.cursor; end if;

  if s.one_version and cardinality(v_types) > 1 then
    if exists (select from unnest(v_types) type where postrider.is_wanted(s.types, type)
      group by postrider.event_name(type) having count(*) > 1) then
      v_ids := array(
        select max(u.id) from unnest(v_ids) with ordinality u(id, n), postrider.message(u.id) m
        group by m.source, coalesce(m.versions, u.id::text) order by max(n));
    end if;
  end if;
  if v_keyed or cardinality(v_ids) > p_limit then p_lease := null; p_duration := 0; end if;
  perform postrider.enqueue(p_queue, v_ids, p_ordered => v_keyed, p_bytes => v_bytes, p_enqueued_at => v_published_at,
    p_in_runs => p_in_runs, p_lease => p_lease, p_delay => p_duration);
  update postrider.subscriptions set cursor = s.cursor where queue_id = p_queue;
  return s.cursor;
end $$;

create or replace function postrider.take_subscribed(p_queue bigint, p_limit int, p_duration float8,
  p_in_runs boolean default false, out o_lease uuid, out o_bytes int, out o_next_in float8)
language plpgsql ${INDEXES_ONLY} as $$
declare
  v_cursor bigint;
  v_head bigint;
  v_missed boolean;
  v_idle boolean;
begin
  select cursor, postrider.topic_head(topic_id), missed, due_at is null into v_cursor, v_head, v_missed, v_idle
  from postrider.subscriptions, postrider.queue_state(p_queue) where queue_id = p_queue;
  if not found then raise exception 'The subscription was removed. Restart the service to create it again'; end if;
  if v_missed then perform postrider.refuse_gap(v_missed); end if;
  if v_idle and v_cursor >= v_head then return; end if;

  -- A reader that wants more than one stretch gets them from a take.
  v_idle := v_idle and p_limit <= 1000;
  if v_idle then
    o_lease := gen_random_uuid();
    v_cursor := postrider.fill(p_queue, p_in_runs, o_lease, p_limit, p_duration);
    o_bytes := postrider.leased_bytes(o_lease);
    o_next_in := p_duration;
  end if;
  if o_bytes is null then
    -- Messages that wait behind their key are not due, so a blocked key never stops the reading.
    for stretch in 1 + v_idle::int .. (p_limit + 999) / 1000 loop
      exit when v_cursor >= v_head or postrider.count_due(p_queue, p_limit, postrider.now()) >= p_limit;
      v_cursor := postrider.fill(p_queue, p_in_runs);
    end loop;
    select * into o_lease, o_bytes, o_next_in from postrider.take(p_queue, p_limit, p_duration, p_in_runs);
  end if;
  if v_cursor < v_head then o_next_in := 0; end if;
end $$;

-- With p_types, only those come again, and what waits in the queue stays ahead of them.
create or replace function postrider.rewind(p_queue bigint, p_time timestamptz, p_types text[] default null) returns void
language plpgsql as $$
declare
  s postrider.subscriptions;
  v_cursor bigint;
begin
  perform postrider.hold_log(topic_id) from postrider.subscriptions where queue_id = p_queue;
  perform postrider.lock_queue(p_queue);
  select * into s from postrider.subscriptions where queue_id = p_queue;
  select least(min(position) - 1, s.cursor) into v_cursor from postrider.log where topic_id = s.topic_id and published_at >= p_time;
  if p_types is null then
    -- These will be read from the log again, in their order.
    perform postrider.dequeue_messages(p_queue, p_leased_too => false, p_ids => array(
      select unnest(message_ids) from postrider.log where topic_id = s.topic_id and position > v_cursor and position <= s.cursor));
  end if;
  update postrider.subscriptions
  set cursor = v_cursor, again_through = greatest(again_through, s.cursor), again_types = case when p_types is null then null
    when s.cursor >= s.again_through then p_types when again_types is not null then again_types || p_types end
  where queue_id = p_queue;
  perform postrider.wake_queue(p_queue);
end $$;

-- What a subscription has not read. Past the first stretch it counts every message, and o_at_most says that some may not be wanted.
create or replace function postrider.count_unread(p_queue bigint, out o_messages bigint, out o_oldest timestamptz, out o_at_most boolean)
language plpgsql stable ${INDEXES_ONLY} as $$
declare
  c_counted constant int := 20000;
  s postrider.subscriptions;
  v_entry postrider.log;
  v_effort int := 0;
  v_count int;
begin
  select * into s from postrider.subscriptions where queue_id = p_queue;
  o_messages := 0;
  o_at_most := false;
  for v_entry in select * from postrider.log where topic_id = s.topic_id and position > s.cursor order by position loop
    if v_effort >= c_counted then
      o_messages := o_messages + postrider.topic_head(s.topic_id) - v_entry.position + 1;
      o_oldest := coalesce(o_oldest, v_entry.published_at);
      o_at_most := not '*' = any (coalesce(s.types, '{*}')) or v_entry.position <= s.again_through and s.again_types is not null;
      return;
    end if;
    v_count := cardinality(postrider.wanted_in(s, v_entry));
    v_effort := v_effort + 4 + case when v_count in (0, v_entry.size) then 0 else v_entry.size end;
    o_messages := o_messages + v_count;
    if v_count > 0 then o_oldest := coalesce(o_oldest, v_entry.published_at); end if;
  end loop;
end $$;
`;
