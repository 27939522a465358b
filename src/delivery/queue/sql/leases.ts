import { INDEXES_ONLY } from '../../../db/schema-part.js';

/** Taking messages, keeping them, and saying what became of them. "+ 0" keeps the planner on the lease's index. */
export const LEASES: string = `
-- With p_in_runs, the later messages of a key come with its first, and do not count towards p_limit.
create or replace function postrider.take(p_queue bigint, p_limit int, p_duration float8, p_in_runs boolean default false,
  out o_lease uuid, out o_bytes int, out o_next_in float8)
language plpgsql ${INDEXES_ONLY} as $$
declare
  c_max_bytes constant int := 4 * 1024 * 1024;
  v_now timestamptz := postrider.now();
  v_due timestamptz;
  v_taken_at timestamptz;
  v_batch record;
  v_positions bigint[] := '{}';
  v_lapsed uuid[] := '{}';
  v_size int := 0;
  v_count int;
  v_piece int;
  v_run_bytes bigint := case when not p_in_runs then 0 end;
begin
  -- Looking takes no lock, so an idle queue causes no writes.
  select due_at, taken_at into v_due, v_taken_at from postrider.queues where id = p_queue;
  if v_due is not null and v_taken_at > v_now + interval '10 seconds' then
    perform postrider.follow_clock(p_queue, v_now, p_duration);
    v_due := v_now;
  end if;
  if v_due <= v_now then
    select due_at into v_due from postrider.queues where id = p_queue for no key update;
    o_bytes := 0;
    for v_batch in
      select position, size, bytes, lease, key is not null as keyed from postrider.batches
      where queue_id = p_queue and due_at between v_due and v_now order by due_at, position limit p_limit
    loop
      v_piece := p_limit;
      if v_batch.keyed and v_batch.size > 1 then
        if v_run_bytes is null then
          -- Runs are shortened until every key that is due fits in.
          select c_max_bytes / case when sum(bytes) > c_max_bytes then count(*) else 1 end into v_run_bytes from (
            select bytes from postrider.batches
            where queue_id = p_queue and due_at between v_due and v_now order by due_at, position limit p_limit) due;
        end if;
        v_piece := least(v_batch.size, greatest(1, v_run_bytes * v_batch.size / greatest(v_batch.bytes, 1)));
        v_batch.bytes := v_batch.bytes::bigint * v_piece / v_batch.size;
      end if;
      v_count := case when v_batch.keyed then 1 else v_batch.size end;
      exit when v_size > 0 and (v_size + v_count > p_limit or o_bytes + v_batch.bytes > c_max_bytes);
      if v_batch.lease is not null and v_batch.lease <> all (v_lapsed) then
        -- Void all of it, so that its holder can settle none of it.
        update postrider.batches set lease = null, interruptions = interruptions + 1 where lease = v_batch.lease;
        v_lapsed := v_lapsed || v_batch.lease;
      end if;
      if v_batch.size > v_piece then
        perform postrider.cut_batch(p_queue, v_batch.position,
          array(select generate_series(v_batch.position, v_batch.position + v_batch.size, v_piece)));
      end if;
      v_positions := v_positions || v_batch.position;
      v_size := v_size + v_count;
      o_bytes := o_bytes + v_batch.bytes;
    end loop;
    if v_size > 0 then
      o_lease := gen_random_uuid();
      update postrider.batches set lease = o_lease, due_at = v_now + postrider.milliseconds(p_duration)
      where ctid = any (postrider.batches_at(p_queue, v_positions));
    end if;
    v_due := postrider.reschedule(p_queue, v_now, p_taken_at => v_now);
  end if;
  o_next_in := postrider.milliseconds_until(v_due);
end $$;

-- For a reader that settles each message in its own time. It returns a lease for each.
create or replace function postrider.take_singly(p_queue bigint, p_limit int, p_duration float8) returns uuid[]
language plpgsql ${INDEXES_ONLY} as $$
declare
  v_taken uuid := (postrider.take(p_queue, p_limit, p_duration)).o_lease;
  v_leases uuid[];
begin
  perform postrider.cut_batch(p_queue, position, array(select generate_series(position, position + size)))
  from postrider.batches where lease = v_taken and size > 1;
  with leased as (update postrider.batches set lease = gen_random_uuid() where lease = v_taken returning lease)
  select coalesce(array_agg(lease), '{}') into v_leases from leased;
  return v_leases;
end $$;

-- Volatile, so that it sees a lease taken earlier in the same statement.
create or replace function postrider.leased(p_lease uuid, p_with_messages boolean default true)
returns table (first bigint, failures int, interruptions int, enqueued_at float8, ordered boolean, ids text, packed text)
language plpgsql strict ${INDEXES_ONLY} as $$
begin
  return query
  select b.position, b.failures, b.interruptions, postrider.epoch_milliseconds(b.enqueued_at), b.key is not null,
    coalesce(m.ids, array_to_string(b.message_ids, ',')), m.packed
  from postrider.batches b, lateral (
    select string_agg(id::text, ',') as ids, string_agg(postrider.packed(m), chr(30)) as packed
    from postrider.messages_at(b.message_ids) m where p_with_messages) m
  where b.lease = p_lease order by b.position;
end $$;

-- Null if nothing is leased.
create or replace function postrider.leased_bytes(p_lease uuid) returns int language plpgsql as $$
begin
  return (select sum(bytes) from postrider.batches where lease = p_lease);
end $$;

-- False if none of the leases holds. A duration of 0 ends them, and counts as a failure.
create or replace function postrider.extend_leases(p_queue bigint, p_leases uuid[], p_duration float8) returns boolean
language plpgsql ${INDEXES_ONLY} as $$
declare
  v_now timestamptz := postrider.now();
begin
  perform postrider.lock_queue(p_queue);
  update postrider.batches
  set due_at = case when due_at is not null then v_now + postrider.milliseconds(p_duration) end,
    lease = case when p_duration > 0 then lease end, failures = failures + (p_duration = 0)::int
  where lease = any (p_leases) and queue_id + 0 = p_queue;
  if not found then return false; end if;
  perform postrider.reschedule(p_queue, v_now);
  return true;
end $$;

-- Counts a failure ahead of time. Settling replaces the count, so it stays only if the holder dies.
create or replace function postrider.spend_attempt(p_queue bigint, p_lease uuid, p_position bigint) returns boolean
language plpgsql ${INDEXES_ONLY} as $$
begin
  perform postrider.lock_queue(p_queue);
  perform postrider.cut_batch(p_queue, position, array[p_position, p_position + 1]) from postrider.batches
  where lease = p_lease and size > 1 and p_position - position between 0 and size - 1;
  update postrider.batches set failures = failures + 1
  where queue_id = p_queue and position = p_position and lease is not distinct from p_lease;
  return found;
end $$;

-- p_done has the positions that leave the queue; null stands for all of the lease. p_kept lists runs of positions
-- that stay, each with its new counts and its delay. A run without a delay is parked, and one below zero goes ahead.
create or replace function postrider.settle(p_queue bigint, p_lease uuid, p_done int8multirange default null,
  p_kept json default '[]') returns boolean language plpgsql ${INDEXES_ONLY} as $$
declare
  v_now timestamptz := postrider.now();
  v_cuts bigint[];
  v_run record;
  v_keys text[];
  v_positions bigint[];
  v_since timestamptz := v_now;
  v_parked int := 0;
  v_done bigint;
  v_leased_until timestamptz;
begin
  perform from postrider.queues where id = p_queue for no key update;
  if p_done is not null then
    perform from postrider.batches where lease = p_lease and queue_id + 0 = p_queue limit 1;
    if not found then return false; end if;
    v_cuts := array(
      select unnest(array[lower(r), upper(r)]) from unnest(p_done) r
      union select unnest(array[first, last + 1]) from json_to_recordset(p_kept) k(first bigint, last bigint) order by 1);
    perform postrider.cut_batch(p_queue, position, v_cuts) from postrider.batches
    where lease = p_lease and width_bucket(position, v_cuts) <> width_bucket(position + size - 1, v_cuts);
  end if;

  with done as (
    delete from postrider.batches where lease = p_lease and queue_id + 0 = p_queue and (p_done is null or position <@ p_done)
    returning key, position, size, due_at, key is not null and due_at is not null as led)
  select array_agg(key) filter (where led), array_agg(position) filter (where led), coalesce(sum(size), 0), max(due_at)
  into v_keys, v_positions, v_done, v_leased_until from done;
  if p_done is null and v_done = 0 then return false; end if;
  if v_keys is not null then perform postrider.advance_keys(p_queue, v_keys, v_positions, v_now, v_leased_until); end if;

  if p_done is not null then
    for v_run in
      select * from json_to_recordset(p_kept) k(first bigint, last bigint, delay float8, failures int, interruptions int)
    loop
      update postrider.batches
      set lease = null, due_at = case when due_at is not null then v_now + postrider.milliseconds(v_run.delay) end,
        parked = v_run.delay is null, failures = v_run.failures, interruptions = v_run.interruptions
      where queue_id = p_queue and position between v_run.first and v_run.last and lease is not distinct from p_lease;
      v_parked := v_parked + (found and v_run.delay is null)::int;
      v_since := least(v_since, v_now + postrider.milliseconds(v_run.delay));
    end loop;
  end if;
  perform postrider.reschedule(p_queue, v_since, p_removed => v_done + v_parked);
  return true;
end $$;
`;
