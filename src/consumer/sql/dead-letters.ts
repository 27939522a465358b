import { INDEXES_ONLY } from '../../db/schema-part.js';

/** A dead letter enters and leaves in the same statement as its event leaves and enters the queue, whose lock comes first. */
export const DEAD_LETTERS: string = `
create or replace function postrider.holds_key(d postrider.dead_letters) returns boolean language sql stable as $$
  select d.position is not null and exists (
    select from postrider.consumers c, postrider.queued_at(c.queue_id, array[d.position]) q where c.id = d.consumer_id and q.parked)
$$;

-- Whether any open letter has an ordering key that it does not hold.
create or replace function postrider.has_loose_letters(p_consumer int) returns boolean language plpgsql stable ${INDEXES_ONLY} as $$
begin
  return exists (select from postrider.dead_letters where consumer_id = p_consumer and keyed and position is null and message_id is not null);
end $$;

-- A new death of an event reopens its dead letter. Returns copies of the messages, for the dead-letter topic.
create or replace function postrider.record_dead_letters(p_queue text, p_subscription text, p_letters json)
returns bigint[] language plpgsql as $$
declare
  v_now timestamptz := date_trunc('milliseconds', postrider.now());
  v_consumer int := (select id from postrider.consumers where queue_id = postrider.queue_id(p_queue));
  l record;
  m record;
  v_copies bigint[];
begin
  for l in select * from json_to_recordset(p_letters) r(key uuid, message_id bigint, position bigint, attempts int, error text) loop
    select * into m from postrider.message(l.message_id);
    -- Versions of one emit can have different keys. A letter holds only one, or the other would never be freed.
    perform postrider.dequeue(postrider.queue_id(p_queue), array[d.position]) from postrider.dead_letters d
    where d.consumer_id = v_consumer and d.key = l.key and d.position <> l.position and postrider.holds_key(d);
    insert into postrider.dead_letters as d (dead_at, message_id, position, keyed, key, consumer_id, attempts, type, error)
    values (v_now, m.id, l.position, m.key is not null, l.key, v_consumer, l.attempts, m.type, l.error)
    on conflict (consumer_id, key) do update
    set (dead_at, closed_at, message_id, position, keyed, attempts, error) = (excluded.dead_at, null,
      excluded.message_id, coalesce(excluded.position, d.position), excluded.keyed, excluded.attempts, excluded.error);
    v_copies := v_copies || postrider.store_copy(m.id,
      p_dead_letter => json_build_object('subscription', p_subscription, 'attempts', l.attempts, 'error', l.error));
  end loop;
  return v_copies;
end $$;

-- Ends those of the letters that are still open, and returns how many. With an outcome, the inbox records that.
-- Without one they are redelivered, and a parked one keeps its place.
create or replace function postrider.close_dead_letters(p_queue bigint, p_ids bigint[], p_outcome text) returns int
language plpgsql ${INDEXES_ONLY} as $$
declare
  l record;
  v_count int := 0;
  v_parked bigint[];
  v_others bigint[];
begin
  perform postrider.lock_queue(p_queue);
  for l in
    select id, consumer_id, key, message_id,
      (select q.position from postrider.queued_at(p_queue, array[d.position]) q where q.parked) as position
    from postrider.dead_letters d where id = any (p_ids) and message_id is not null order by id for update
  loop
    update postrider.dead_letters set message_id = null, position = null, error = '', closed_at = postrider.now() where id = l.id;
    if p_outcome is not null then perform postrider.close_in_inbox(l.consumer_id, array[l.key], p_outcome); end if;
    if l.position is null then v_others := v_others || l.message_id; else v_parked := v_parked || l.position; end if;
    v_count := v_count + 1;
  end loop;
  if p_outcome is null then
    perform postrider.retry_now(p_queue, position) from unnest(v_parked) position;
    perform postrider.enqueue(p_queue, v_others);
  else
    perform postrider.dequeue(p_queue, v_parked);
  end if;
  perform postrider.wake_queue(p_queue);
  return v_count;
end $$;

-- Lets the events go on that wait behind a consumer's dead letters. With p_redeliver those letters go first.
create or replace function postrider.free_held_keys(p_consumer int, p_redeliver boolean) returns void language plpgsql as $$
declare
  v_queue bigint := (select queue_id from postrider.consumers where id = p_consumer);
  v_ids bigint[];
  v_positions bigint[];
begin
  perform postrider.lock_queue(v_queue);
  select array_agg(d.id), array_agg(d.position) into v_ids, v_positions
  from postrider.dead_letters d, postrider.queued_at(v_queue, array[d.position]) q where d.consumer_id = p_consumer and q.parked;
  if v_ids is null then return; end if;
  if p_redeliver then
    perform postrider.close_dead_letters(v_queue, v_ids, null);
  else
    update postrider.dead_letters set position = null where id = any (v_ids);
    perform postrider.dequeue(v_queue, v_positions);
  end if;
end $$;
`;
