import { INDEXES_ONLY } from '../../db/schema-part.js';
import { WEBHOOK_PREFIX } from '../../transport/google-sender.js';
import { EXAMPLE_ID, TEST_TYPE } from '../events.js';
import { APPEND_INTERVAL, FEW } from './appending.js';

export const HISTORY: string = `
-- UUIDv7s of the same 16 ms share a stem, so a batch adds a few index entries and not one for each event.
create or replace function postrider.event_stem(p_id text) returns text language sql immutable
  as $$ select case when p_id ~ '^[0-9a-f-]{14}7' then left(p_id, 12) else p_id end $$;

-- A row that can grow has these instead, which UUIDv7s of the same four seconds share.
create or replace function postrider.wide_stem(p_stem text) returns text language sql immutable
  as $$ select case when length(p_stem) = 12 and p_stem ~ '^[0-9a-f]{8}-' then left(p_stem, 10) else p_stem end $$;

-- What an event and its redeliveries share.
create or replace function postrider.event_identity(p_source text, p_id text) returns text language sql immutable
  as $$ select md5(p_source || chr(31) || p_id) $$;

create or replace function postrider.is_webhook_test(p_addressed_to text, p_type text, p_id text) returns boolean
language sql immutable as $$ select p_addressed_to is not null and (p_type = '${TEST_TYPE}' or p_id ~ '${EXAMPLE_ID.source}') $$;

-- Without p_ages, p_durations and p_statuses, the entries stand for no request of ours.
create or replace function postrider.record_attempts(p_subscription uuid, p_succeeded boolean, p_message_ids bigint[],
  p_attempts int[], p_causes text[], p_excerpts text[], p_ages int[] default null, p_durations int[] default null,
  p_statuses smallint[] default null, p_stems text[] default null, p_url text default null) returns boolean
language plpgsql ${INDEXES_ONLY} as $$
declare
  v_now timestamptz := postrider.now();
  v_count int := cardinality(p_message_ids);
  v_zeros int[] := array_fill(0, array[v_count]);
  v_span int8range := postrider.span(p_message_ids);
begin
  p_ages := coalesce(p_ages, v_zeros);
  p_durations := coalesce(p_durations, v_zeros);
  p_statuses := coalesce(p_statuses, v_zeros::smallint[]);
  if array_remove(p_causes, null) = '{}' then p_causes := null; end if;
  if array_remove(p_excerpts, null) = '{}' then p_excerpts := null; end if;
  if p_stems is null then
    p_stems := array(select distinct postrider.event_stem(event_id) from postrider.messages_at(p_message_ids));
  end if;
  if p_succeeded and v_count < ${FEW} then
    p_stems := array(select distinct postrider.wide_stem(stem) from unnest(p_stems) stem);
    -- Only to the subscription's last row, so that history stays in order. An erasure may hold that, and want our queue.
    update postrider.webhook_attempts
    set ages = ages || array(select age - (date_part('epoch', v_now - recorded_at) * 1000)::int from unnest(p_ages) age),
      durations = durations || p_durations, attempts = attempts || p_attempts, statuses = statuses || p_statuses,
      message_ids = message_ids || p_message_ids, excerpts = case when coalesce(excerpts, p_excerpts) is not null
        then postrider.or_nulls(excerpts, cardinality(ages)) || postrider.or_nulls(p_excerpts, v_count) end
    where ctid = (
      select ctid from postrider.webhook_attempts where subscription_id = p_subscription and succeeded = any ('{true}') and id = (
        select max(last.id) from unnest('{true,false}'::boolean[]) outcome, lateral (
          select id from postrider.webhook_attempts where subscription_id = p_subscription and succeeded = outcome
          order by id desc limit 1) last) for update skip locked)
      and (recorded_at between v_now - ${APPEND_INTERVAL} and v_now and message_span @> v_span and event_stems @> p_stems
        and url is not distinct from p_url and cardinality(ages) * 22 + coalesce(pg_column_size(excerpts), 0) < 700) is true;
    if found then return true; end if;
    v_span := postrider.span_with_room(p_message_ids);
  end if;
  insert into postrider.webhook_attempts (subscription_id, recorded_at, succeeded, ages, durations, attempts, statuses,
    causes, excerpts, message_ids, message_span, event_stems, url)
  values (p_subscription, v_now, p_succeeded, p_ages, p_durations, p_attempts, p_statuses,
    p_causes, p_excerpts, p_message_ids, v_span, p_stems, p_url);
  return true;
end $$;

-- p_ago has the milliseconds since each request failed. Without it, an event's time of failing begins anew.
create or replace function postrider.open_failures(p_subscription uuid, p_message_ids bigint[], p_positions bigint[],
  p_ago float8[] default null, p_longest_gap float8 default 0, p_undelivered boolean default false) returns boolean language plpgsql as $$
declare
  v_now timestamptz := postrider.now();
begin
  insert into postrider.webhook_failures as f (subscription_id, identity, message_id, position, failed_at, first_failed_at, undelivered)
  select distinct on (2) p_subscription, postrider.event_identity(m.source, m.event_id), m.id, u.position,
    v_now - postrider.milliseconds(coalesce(u.ago, 0)), v_now - postrider.milliseconds(u.ago), p_undelivered
  from unnest(p_message_ids, p_positions, p_ago) u(id, position, ago), postrider.message(u.id) m
  where not postrider.is_webhook_test(m.addressed_to, m.type, m.event_id)
  on conflict (subscription_id, identity) do update
  set message_id = excluded.message_id, position = excluded.position, failed_at = excluded.failed_at, undelivered = p_undelivered,
    first_failed_at = case when p_ago is not null then coalesce(f.first_failed_at, excluded.first_failed_at) end,
    failing_for = case when p_ago is null or f.first_failed_at is null then 0
      else f.failing_for + greatest(0, least(p_longest_gap, date_part('epoch', excluded.failed_at - f.failed_at) * 1000)) end;
  return true;
end $$;

create or replace function postrider.close_failures(p_subscription uuid, p_message_ids bigint[])
returns boolean language plpgsql ${INDEXES_ONLY} as $$
begin
  delete from postrider.webhook_failures where ctid = any (array(
    select (
      select ctid from postrider.webhook_failures
      where subscription_id = p_subscription and identity = postrider.event_identity(m.source, m.event_id))
    from postrider.messages_at(p_message_ids) m));
  return true;
end $$;

-- Takes batches out of a queue without a request, and leaves a trace of each message in history.
-- Without a cause they count as delivered.
create or replace function postrider.conclude_webhook(p_queue bigint, p_positions bigint[], p_cause text default null)
returns void language plpgsql ${INDEXES_ONLY} as $$
declare
  v_subscription uuid := (select id from postrider.webhook_subscriptions where queue_id = p_queue);
  v record;
begin
  perform postrider.lock_queue(p_queue);
  select array_agg(message_id) as ids, array_agg(position) as positions, array_agg(p_cause) as causes,
    array_agg(case when p_cause is null then 1 + failures + interruptions else failures end) as attempts,
    array_agg(case p_cause when 'expired' then 'It waited longer than a backlog is kept'
      when 'given_up' then 'It kept failing while the endpoint accepted other events' end) as excerpts
  into v from (select * from postrider.queued_at(p_queue, p_positions) order by position) queued;
  if v.ids is null then return; end if;
  perform postrider.record_attempts(p_subscription => v_subscription, p_succeeded => p_cause is null,
    p_message_ids => v.ids, p_attempts => v.attempts, p_causes => v.causes, p_excerpts => v.excerpts);
  if p_cause is null then perform postrider.close_failures(v_subscription, v.ids);
  else perform postrider.open_failures(v_subscription, v.ids, v.positions, p_undelivered => true);
  end if;
  perform postrider.dequeue(p_queue, p_positions);
end $$;

create or replace function postrider.acknowledge_webhook(p_queue bigint, p_leases uuid[]) returns void
language plpgsql ${INDEXES_ONLY} as $$
begin
  perform postrider.lock_queue(p_queue);
  perform postrider.conclude_webhook(p_queue, array(select position from postrider.leased_positions(p_queue, p_leases)));
end $$;

-- With p_announce, it returns copies of the messages for the dead-letter topic. One that is being sent again stays.
create or replace function postrider.give_up_webhook(p_queue bigint, p_positions bigint[], p_announce boolean)
returns bigint[] language plpgsql ${INDEXES_ONLY} as $$
declare
  v_copies bigint[];
begin
  perform postrider.lock_queue(p_queue);
  p_positions := array(select position from postrider.queued_at(p_queue, p_positions) where not leased);
  select array_agg(postrider.store_copy(q.message_id,
    p_dead_letter => json_build_object('subscription', '${WEBHOOK_PREFIX}' || s.id, 'attempts', q.failures)))
  into v_copies from postrider.queued_at(p_queue, p_positions) q, postrider.webhook_subscriptions s
  where p_announce and s.queue_id = p_queue;
  perform postrider.conclude_webhook(p_queue, p_positions, 'given_up');
  return v_copies;
end $$;

-- Expires the start of a queue and nothing after a gap, or a key's next message could pass one that stays.
create or replace function postrider.expire_webhook_work(p_queue bigint, p_before timestamptz) returns void
language plpgsql ${INDEXES_ONLY} as $$
begin
  perform postrider.lock_queue(p_queue);
  perform postrider.conclude_webhook(p_queue, array(
    select position from (
      select position, bool_and(enqueued_at < p_before) over earlier as old, sum(size) over earlier - size as ahead
      from postrider.queue_front(p_queue, 1000) window earlier as (order by position)) first
    where old and ahead < 1000), 'expired');
end $$;

-- The extension is spliced in, so the data keeps its bytes.
create or replace function postrider.addressed_copy(p_id bigint, p_subscription uuid, p_extension text)
returns bigint language sql as $$
  select case when addressed_to is not null then id else postrider.store_copy(id, p_addressed_to => p_subscription::text,
    p_body => regexp_replace(body, '[{]', format('{"%s":"%s",', p_extension, p_subscription))) end
  from postrider.message(p_id)
$$;

-- Queues copies that are addressed to the subscription.
create or replace function postrider.redeliver_webhook(p_queue bigint, p_extension text, p_message_ids bigint[])
returns void language plpgsql ${INDEXES_ONLY} as $$
declare
  s postrider.webhook_subscriptions;
  m record;
  v_copy bigint;
  v_position bigint;
  v_positions bigint[] := '{}';
begin
  perform postrider.lock_queue(p_queue);
  select * into s from postrider.webhook_subscriptions where queue_id = p_queue;
  if not found then return; end if;
  for m in select id, postrider.event_identity(source, event_id) as identity from postrider.messages_at(p_message_ids) loop
    v_copy := postrider.addressed_copy(m.id, s.id, p_extension);
    -- An event that still waits for its retry is replaced where it stands: one copy, and its key keeps its order.
    select position into v_position from postrider.webhook_failures where subscription_id = s.id and identity = m.identity;
    if not postrider.retry_now(p_queue, v_position, v_copy) then
      v_position := postrider.enqueue(p_queue, array[v_copy], p_ordered => s.ordered);
      update postrider.webhook_failures set position = v_position, undelivered = false where subscription_id = s.id and identity = m.identity;
    end if;
    v_positions := v_positions || v_position;
  end loop;
  perform postrider.hasten_webhook(p_queue, v_positions);
end $$;
`;
