import { INDEXES_ONLY } from '../../../db/schema-part.js';

/** The ways into a queue. */
export const ADDING: string = `
-- Adds stored messages at the end, and returns the last position. Without p_ordered, their keys are ignored.
-- A caller that knows their size and that none has a key spares the look at each message, and can have them leased
-- for p_delay. With p_in_runs, the messages of one key share rows.
create or replace function postrider.enqueue(p_queue bigint, p_ids bigint[], p_ordered boolean default true,
  p_bytes int default null, p_enqueued_at timestamptz default null, p_delay float8 default 0, p_failures int default 0,
  p_in_runs boolean default false, p_lease uuid default null)
returns bigint language plpgsql ${INDEXES_ONLY} as $$
declare
  c_batch_bytes constant int := 1024 * 1024;
  c_run_bytes constant int := 64 * 1024;
  v_now timestamptz := postrider.now();
  v_due timestamptz := v_now + postrider.milliseconds(p_delay);
  v_at timestamptz := coalesce(p_enqueued_at, v_now);
  v_size int := cardinality(p_ids);
  v_before bigint;
begin
  if coalesce(v_size, 0) = 0 then return null; end if;
  update postrider.queues
  set last_position = last_position + v_size, size = size + v_size, due_at = least(due_at, v_due),
    taken_at = case when p_lease is null then taken_at else v_now end
  where id = p_queue returning last_position - v_size into v_before;
  if not found then return null; end if;

  if not p_ordered and p_bytes is not null then
    insert into postrider.batches (queue_id, position, enqueued_at, due_at, lease, failures, bytes, message_ids)
    values (p_queue, v_before + 1, v_at, v_due, p_lease, p_failures, p_bytes, p_ids);
    return v_before + v_size;
  end if;

  insert into postrider.batches (queue_id, position, enqueued_at, due_at, failures, bytes, key, message_ids)
  select p_queue, v_before + 1 + sum(cardinality(ids)) over (order by key is not null, n) - cardinality(ids), v_at,
    case when key is null or (leads and (
      select b.position from postrider.batches b where b.queue_id = p_queue and b.key = r.key
      order by b.position desc limit 1) is null) then v_due end,
    p_failures, bytes, key, ids
  from (
    select key, min(n) as n, min(n) = min(first) as leads, sum(bytes) as bytes, array_agg(id order by n) as ids from (
      select *, sum(bytes) over by_key as filled, first_value(n) over by_key as first from (
        select n, u.id, case when p_ordered then m.key end as key, octet_length(m.body) as bytes
        from unnest(p_ids) with ordinality u(id, n), postrider.message(u.id) m) m
      window by_key as (partition by key order by n rows unbounded preceding)) m
    group by key, case when key is null then filled / c_batch_bytes when p_in_runs then filled / c_run_bytes else n end) r;
  return v_before + v_size;
end $$;

-- Copies a broker's messages into the queue, unless they are there already. p_facts has an object for each.
-- With p_lease, those that nothing holds back are leased, and are returned with their place in the input.
create or replace function postrider.copy_in(p_queue bigint, p_packed text, p_facts json, p_lease uuid, p_duration float8)
returns table (n bigint, o_position bigint, o_message_id bigint) language plpgsql ${INDEXES_ONLY} as $$
declare
  v_now timestamptz := postrider.now();
  v record;
begin
  if not postrider.lock_queue(p_queue) then
    raise exception 'The subscription was removed. Restart the service to create it again';
  end if;
  for v in
    select f.*, md5(f.name)::uuid as copy_of from rows from (string_to_table(p_packed, chr(30)),
      json_to_recordset(p_facts) as (name text, published float8, failures int, interruptions int))
      with ordinality f(packed, name, published, failures, interruptions, n)
  loop
    continue when exists (select from postrider.batches where queue_id = p_queue and copy_of = v.copy_of);
    n := v.n;
    o_message_id := (postrider.store_arrivals(v.packed))[1];
    o_position := postrider.enqueue(p_queue, array[o_message_id],
      p_enqueued_at => to_timestamp(v.published / 1000), p_failures => v.failures);
    update postrider.batches
    set copy_of = v.copy_of, interruptions = v.interruptions, lease = case when due_at is not null then p_lease end,
      due_at = due_at + postrider.milliseconds(case when p_lease is null then 0 else p_duration end)
    where queue_id = p_queue and position = o_position returning lease is not null as leased into v;
    if v.leased then return next; end if;
  end loop;
  -- It counts as a take, so that the next one notices if the clock has gone back since.
  perform postrider.reschedule(p_queue, v_now, p_taken_at => greatest(taken_at, v_now)), postrider.wake_queue(p_queue)
  from postrider.queue_state(p_queue);
end $$;
`;
