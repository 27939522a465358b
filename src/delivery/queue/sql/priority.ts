import { INDEXES_ONLY } from '../../../db/schema-part.js';

/** Choosing what a queue's next take gets. */
export const PRIORITY: string = `
-- Puts these batches ahead of all others, and returns the due time that they then have. Leased ones, and those behind
-- their key, stay where they are.
create or replace function postrider.put_first(p_queue bigint, p_positions bigint[]) returns timestamptz
language plpgsql ${INDEXES_ONLY} as $$
declare
  v_first timestamptz;
begin
  select least(due_at, postrider.now()) - interval '1 microsecond' into v_first
  from postrider.queues where id = p_queue for no key update;
  -- "is true" keeps the planner off the index of due batches, which seems empty after a vacuum of the empty table.
  update postrider.batches set due_at = v_first
  where ctid = any (postrider.batches_at(p_queue, p_positions)) and (due_at is not null and lease is null) is true;
  if not found then return null; end if;
  perform postrider.reschedule(p_queue, v_first);
  return v_first;
end $$;

-- The position of a message that is due, at that share of the way from the queue's first to its last. One that has never
-- failed is preferred. It gets a batch of its own.
create or replace function postrider.single_out(p_queue bigint, p_share float8) returns bigint
language plpgsql ${INDEXES_ONLY} as $$
declare
  v_now timestamptz := postrider.now();
  v_first bigint := (select position from postrider.batches where queue_id = p_queue order by position limit 1);
  v_position bigint := v_first + p_share * ((select last_position from postrider.queues where id = p_queue) - v_first);
  b record;
begin
  select position, size into b from (
    (select position, size from postrider.batches where queue_id = p_queue and position <= v_position
      and coalesce(due_at <= v_now, false) and lease is null and failures = 0 order by position desc limit 1)
    union all
    (select position, size from postrider.batches where queue_id = p_queue and position > v_position
      and coalesce(due_at <= v_now, false) and lease is null and failures = 0 order by position limit 1)
    union all
    (select position, size from postrider.batches where queue_id = p_queue and position <= v_position
      and coalesce(due_at <= v_now, false) and lease is null order by position desc limit 1)) choices limit 1;
  v_position := greatest(b.position, least(v_position, b.position + b.size - 1));
  if b.size > 1 then perform postrider.cut_batch(p_queue, b.position, array[v_position, v_position + 1]); end if;
  return case when b.size > 0 then v_position end;
end $$;

-- The first batches that are due and have never failed.
create or replace function postrider.untried_positions(p_queue bigint, p_limit int) returns bigint[] language sql stable as $$
  select array(
    select position from postrider.batches
    where queue_id = p_queue and failures = 0 and lease is null and due_at <= (select postrider.now()) order by due_at limit p_limit)
$$;
`;
