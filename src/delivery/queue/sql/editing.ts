import { INDEXES_ONLY } from '../../../db/schema-part.js';

/** Changes to a queue by others than the holder of a lease. A position here is that of a batch's first message. */
export const EDITING: string = `
-- Takes batches out, whoever holds them, and frees their keys.
create or replace function postrider.dequeue(p_queue bigint, p_positions bigint[]) returns void
language plpgsql ${INDEXES_ONLY} as $$
declare
  v_now timestamptz := postrider.now();
  v_keys text[];
  v_removed bigint;
  v_leased_until timestamptz;
begin
  perform postrider.lock_queue(p_queue);
  with gone as (delete from postrider.batches where ctid = any (postrider.batches_at(p_queue, p_positions)) returning *)
  select array_agg(distinct key) filter (where key is not null), coalesce(sum(size) filter (where not parked), 0),
    max(due_at) filter (where lease is not null)
  into v_keys, v_removed, v_leased_until from gone;
  perform postrider.advance_keys(p_queue, v_keys, null, v_now, v_leased_until);
  perform postrider.reschedule(p_queue, v_now, p_removed => v_removed);
end $$;

-- The same for single messages, wherever they stand. Without p_leased_too, those in someone's hands stay.
create or replace function postrider.dequeue_messages(p_queue bigint, p_ids bigint[], p_leased_too boolean) returns void
language plpgsql ${INDEXES_ONLY} as $$
declare
  v_positions bigint[];
begin
  perform postrider.lock_queue(p_queue);
  with touched as (
    select position, size, array_agg(position + n - 1) as leaving from postrider.places_of(p_ids, p_queue)
    where p_leased_too or lease is null group by position, size)
  select array(select unnest(leaving) from touched),
    count(postrider.cut_batch(p_queue, position, array(select p + d from unnest(leaving) p, (values (0), (1)) s(d) order by 1)))
  into v_positions from touched where cardinality(leaving) < size;
  perform postrider.dequeue(p_queue, v_positions);
end $$;

-- Makes a waiting or parked message due where it stands. A parked one gets fresh attempts, and p_message_id takes
-- the message's place if given. False if it is leased or gone.
create or replace function postrider.retry_now(p_queue bigint, p_position bigint, p_message_id bigint default null)
returns boolean language plpgsql ${INDEXES_ONLY} as $$
declare
  v_now timestamptz := postrider.now();
begin
  perform postrider.lock_queue(p_queue);
  update postrider.queues set size = size + 1 where id = p_queue
    and (select parked from postrider.batches where queue_id = p_queue and position = p_position);
  update postrider.batches
  set due_at = case when parked or due_at > v_now then v_now else due_at end, parked = false,
    failures = failures * (not parked)::int, interruptions = interruptions * (not parked)::int,
    message_ids = array[coalesce(p_message_id, message_ids[1])]
  where queue_id = p_queue and position = p_position and size = 1 and lease is null;
  if not found then return false; end if;
  -- Its span no longer says what it holds, and the spans must leave no hole.
  if p_message_id is not null then delete from postrider.queue_spans where queue_id = p_queue and last_position >= p_position; end if;
  update postrider.queues set due_at = least(due_at, v_now) where id = p_queue;
  return true;
end $$;

create or replace function postrider.retry_all_now(p_queue bigint) returns void language plpgsql as $$
declare
  v_now timestamptz := postrider.now();
begin
  perform postrider.lock_queue(p_queue);
  update postrider.batches set due_at = v_now where queue_id = p_queue and due_at > v_now and lease is null;
  perform postrider.reschedule(p_queue, v_now);
end $$;
`;
