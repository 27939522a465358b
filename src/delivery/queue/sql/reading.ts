import { INDEXES_ONLY } from '../../../db/schema-part.js';

/** Questions about queues. Those in plain SQL become part of the query that asks them. */
export const READING: string = `
-- due_at is null while nothing can become due by itself.
create or replace function postrider.queue_state(p_queue bigint)
returns table (due_at timestamptz, not_before timestamptz, last_position bigint, refusing boolean, taken_at timestamptz)
language sql stable
  as $$ select due_at, not_before, last_position, refused_at is not null, taken_at from postrider.queues where id = p_queue $$;

-- The queues of a family that have work, now or later. An index keeps them in the order of ready_at.
create or replace function postrider.family_queues(p_family text)
returns table (id bigint, due_at timestamptz, not_before timestamptz, ready_at timestamptz) language sql stable as $$
  select id, due_at, not_before, greatest(due_at, not_before) from postrider.queues
  where family = p_family and due_at is not null
$$;

-- Not part of backlog's own query, where without statistics it would be planned as a scan of all batches.
create or replace function postrider.leased_until(p_queue bigint) returns timestamptz language plpgsql stable ${INDEXES_ONLY} as $$
begin
  return (select max(due_at) from postrider.batches where lease is not null and queue_id + 0 = p_queue);
end $$;

-- Parked messages are dead letters, and are counted as such. Only "failed" reads the whole queue, and only for a
-- query that uses it. "bytes" is estimated from the first 1,000 rows.
create or replace function postrider.backlog(p_queue bigint)
returns table (messages bigint, oldest timestamptz, failed bigint, leased_until timestamptz, bytes bigint)
language sql stable as $$
  select case when first.enqueued_at is null then 0 else (select size from postrider.queues where id = p_queue) end,
    first.enqueued_at, (select count(*) from postrider.batches where queue_id = p_queue and failures > 0 and not parked),
    postrider.leased_until(p_queue),
    (select coalesce(sum(bytes) * greatest(1, (select size from postrider.queues where id = p_queue)::numeric / sum(size)), 0)::bigint
      from (select bytes, size from postrider.batches where queue_id = p_queue order by position limit 1000) front)
  from (select) one left join lateral (
    select enqueued_at from postrider.batches where queue_id = p_queue and not parked order by position limit 1) first on true
$$;

-- Every message of a queue.
create or replace function postrider.queued(p_queue bigint) returns table (message_id bigint, parked boolean)
language sql stable as $$ select unnest(message_ids), parked from postrider.batches where queue_id = p_queue $$;

-- Where these messages stand, in one queue or in all: each is the nth of its batch.
-- "is true" makes a hash of the ids. As a join, it would go through them all for each message of a queue that seems short.
create or replace function postrider.places_of(p_ids bigint[], p_queue bigint)
returns table (queue_id bigint, "position" bigint, size int, key text, lease uuid, due_at timestamptz, message_id bigint, n bigint)
language sql stable ${INDEXES_ONLY} as $$
  select queue_id, position, size, key, lease, due_at, id, n
  from postrider.span(p_ids) span, postrider.batches_between(lower(span), upper(span) - 1, p_queue),
    unnest(message_ids) with ordinality u(id, n)
  where (id in (select unnest(p_ids))) is true
$$;

-- The messages that wait behind the one parked at this position.
create or replace function postrider.count_behind(p_queue bigint, p_position bigint) returns bigint language sql stable as $$
  select coalesce(sum(size), 0) from postrider.batches
  where queue_id = p_queue and position > p_position
    and key = (select key from postrider.batches where queue_id = p_queue and position = p_position and parked)
$$;

-- The batches at the start of a queue, up to a position.
create or replace function postrider.queue_front(p_queue bigint, p_limit int, p_through bigint default ${Number.MAX_SAFE_INTEGER})
returns table ("position" bigint, size int, enqueued_at timestamptz, due_at timestamptz, leased boolean)
language sql stable as $$
  select position, size, enqueued_at, due_at, lease is not null from postrider.batches
  where queue_id = p_queue and position <= p_through order by position limit p_limit
$$;

-- Messages that wait behind their key are not due, even if they share its first one's row. The count stops at about p_limit.
create or replace function postrider.count_due(p_queue bigint, p_limit int, p_now timestamptz) returns bigint
language plpgsql stable as $$
begin
  return (select coalesce(sum(size), 0) from (
    select case when key is null then size else 1 end as size from postrider.batches
    where queue_id = p_queue and due_at between (select due_at from postrider.queues where id = p_queue) and p_now
    order by due_at limit p_limit) due);
end $$;

create or replace function postrider.keys_in_queue(p_queue bigint, p_keys text[]) returns setof text
language plpgsql stable ${INDEXES_ONLY} as $$
begin
  return query select k from unnest(p_keys) k where (
    select position from postrider.batches where queue_id = p_queue and key = k order by position desc limit 1) is not null;
end $$;

-- Each message of the batches that begin at these positions.
create or replace function postrider.queued_at(p_queue bigint, p_positions bigint[])
returns table ("position" bigint, message_id bigint, failures int, interruptions int, leased boolean, parked boolean)
language sql stable as $$
  select b.position + u.n - 1, u.id, b.failures, b.interruptions, b.lease is not null, b.parked
  from unnest(p_positions) p, lateral (select * from postrider.batches where queue_id = p_queue and position = p offset 0) b,
    unnest(b.message_ids) with ordinality u(id, n)
$$;

create or replace function postrider.leased_positions(p_queue bigint, p_leases uuid[])
returns table ("position" bigint, size int) language sql stable
  as $$ select position, size from postrider.batches where lease = any (p_leases) and queue_id + 0 = p_queue $$;

-- A position in a queue before which nothing was added since that time, by bisection.
create or replace function postrider.position_at(p_queue bigint, p_time timestamptz) returns bigint
language plpgsql stable ${INDEXES_ONLY} as $$
declare
  v_low bigint := 0;
  v_high bigint := (select last_position from postrider.queues where id = p_queue and due_at is not null);
  v_middle bigint;
begin
  while v_high - v_low > 100 loop
    v_middle := (v_low + v_high) / 2;
    -- The margin is for a statement that read the clock and then waited for the queue's lock.
    if (select enqueued_at from postrider.batches where queue_id = p_queue and position >= v_middle
      order by position limit 1) < p_time - interval '1 minute'
    then v_low := v_middle;
    else v_high := v_middle;
    end if;
  end loop;
  return v_low;
end $$;

-- The batch that holds one of the messages. p_since skips the start of a long queue, and is only for one whose rows
-- bear the time at which they were added. A queue that ignores keys has keyed messages in unkeyed rows.
create or replace function postrider.find_queued(p_queue bigint, p_ids bigint[], p_key text, p_since timestamptz default null)
returns table (due_at timestamptz, leased boolean) language plpgsql stable rows 1 ${INDEXES_ONLY}
set max_parallel_workers_per_gather = 0 as $$
declare
  v_from bigint := case when p_since is null then 0 else postrider.position_at(p_queue, p_since) end;
begin
  return query select b.due_at, b.lease is not null from postrider.batches b
  where b.queue_id = p_queue and b.key = p_key and b.position >= v_from and b.message_ids && p_ids
  order by b.position limit 1;
  if found then return; end if;
  return query select b.due_at, b.lease is not null from postrider.batches b
  where b.queue_id = p_queue and b.key is null and b.position >= v_from and b.message_ids && p_ids
  order by b.position limit 1;
end $$;
`;
