import { INDEXES_ONLY, trigger } from '../../../db/schema-part.js';

/** A queue as a whole, and the helpers that the other files share. */
export const QUEUES: string = `
create or replace function postrider.queue_id(p_name text) returns bigint language plpgsql stable as $$
begin
  return (select id from postrider.queues where name = p_name);
end $$;

-- False for a queue that is empty, that has only dead letters and what they hold, or that does not exist.
create or replace function postrider.has_work(p_name text) returns boolean language plpgsql stable as $$
begin
  return exists (select from postrider.queues where name = p_name and due_at is not null);
end $$;

create or replace function postrider.queue_name(p_queue bigint) returns text language sql stable
  as $$ select name from postrider.queues where id = p_queue $$;

create or replace function postrider.ensure_queue(p_name text, p_family text default null) returns bigint
language plpgsql as $$
declare
  v_id bigint;
begin
  loop
    select id into v_id from postrider.queues where name = p_name;
    if found then return v_id; end if;
    insert into postrider.queues (name, family) values (p_name, p_family) on conflict do nothing;
  end loop;
end $$;

create or replace function postrider.drop_queue(p_queue bigint) returns void language sql
  as $$ delete from postrider.queues where id = p_queue $$;

-- A cascading foreign key would cost a lookup for every row inserted.
create or replace function postrider.drop_batches() returns trigger language plpgsql as $$
begin
  delete from postrider.batches where queue_id = old.id;
  return null;
end $$;
${trigger('drop_batches', 'queues', 'create trigger drop_batches after delete on postrider.queues for each row execute function postrider.drop_batches()')}

-- False if the queue is gone.
create or replace function postrider.lock_queue(p_queue bigint) returns boolean language plpgsql as $$
begin
  perform from postrider.queues where id = p_queue for no key update;
  return found;
end $$;

-- Tells the readers of a queue, or those of its family, that there is work.
create or replace function postrider.wake_queue(p_queue bigint) returns void language sql
  as $$ select postrider.wake(coalesce(family, name)) from postrider.queues where id = p_queue $$;

create or replace function postrider.set_family(p_queue bigint, p_family text) returns void language sql
  as $$ update postrider.queues set family = p_family where id = p_queue $$;

-- Its family's job leaves the queue alone until then, whatever is due. Null ends the hold.
create or replace function postrider.hold_queue(p_queue bigint, p_until timestamptz) returns void language sql
  as $$ update postrider.queues set not_before = p_until where id = p_queue $$;

create or replace function postrider.mark_served(p_queue bigint) returns void language sql
  as $$ update postrider.queues set served_at = postrider.now(), refused_at = null where id = p_queue $$;

-- Whether a message may be left in the queue. If not, the refusal is noted for health.
create or replace function postrider.accepts_work(p_queue bigint, p_served_within float8) returns boolean
language plpgsql as $$
declare
  v_since timestamptz := postrider.now() - postrider.milliseconds(p_served_within);
begin
  perform from postrider.queues where id = p_queue and served_at > v_since;
  if found then return true; end if;
  -- It may have been served since that look.
  update postrider.queues set refused_at = postrider.now()
  where id = p_queue and refused_at is null and (served_at > v_since) is not true;
  return false;
end $$;

-- Sets the queue's due time to that of its earliest batch, and returns it. None was made due before p_since.
create or replace function postrider.reschedule(p_queue bigint, p_since timestamptz, p_removed bigint default 0,
  p_taken_at timestamptz default null) returns timestamptz language plpgsql as $$
declare
  v_due timestamptz;
begin
  update postrider.queues q
  set size = greatest(0, size - p_removed), taken_at = coalesce(p_taken_at, taken_at), due_at = (
    select b.due_at from postrider.batches b
    where b.queue_id = p_queue and b.due_at >= least(q.due_at, p_since) order by b.due_at limit 1)
  where q.id = p_queue returning q.due_at into v_due;
  return v_due;
end $$;

-- The clock has gone back since the last take. What was timed by it then would wait that much longer than was meant.
create or replace function postrider.follow_clock(p_queue bigint, p_now timestamptz, p_lease_duration float8) returns void
language plpgsql as $$
declare
  v_ahead interval;
begin
  select taken_at - p_now into v_ahead from postrider.queues where id = p_queue and taken_at > p_now for no key update;
  if not found then return; end if;
  update postrider.batches
  set due_at = case when lease is null then greatest(p_now, due_at - v_ahead)
    else least(due_at, p_now + postrider.milliseconds(p_lease_duration)) end
  where queue_id = p_queue and due_at > p_now;
  perform postrider.reschedule(p_queue, p_now, p_taken_at => p_now);
end $$;

-- The rows at these positions of a locked queue. Given "position = any", a planner that takes the queue for short
-- reads all of it.
create or replace function postrider.batches_at(p_queue bigint, p_positions bigint[]) returns tid[]
language plpgsql stable as $$
begin
  return array(
    select (select ctid from postrider.batches where queue_id = p_queue and position = p) from unnest(p_positions) p);
end $$;

-- Replaces a batch with several, alike in all else. A new one begins at each of the positions, which must rise.
-- If it has a key, the others wait behind the first.
create or replace function postrider.cut_batch(p_queue bigint, p_position bigint, p_cuts bigint[]) returns void
language plpgsql as $$
begin
  with whole as (delete from postrider.batches where queue_id = p_queue and position = p_position returning *)
  insert into postrider.batches (queue_id, position, enqueued_at, due_at, lease, failures, interruptions, bytes, key, message_ids)
  select w.queue_id, w.position + p.first - 1, w.enqueued_at, case when w.key is null or p.first = 1 then w.due_at end,
    w.lease, w.failures, w.interruptions, p.bytes, w.key, p.ids
  from whole w, lateral (
    select min(n) as first, sum(octet_length(m.body)) as bytes, array_agg(u.id order by n) as ids
    from unnest(w.message_ids) with ordinality u(id, n), postrider.message(u.id) m
    group by width_bucket(w.position + n - 1, p_cuts)) p;
end $$;

-- After rows have left, makes the first message of each of their keys due. None stands before its p_after.
-- One that is leased stays so until p_leased_until.
create or replace function postrider.advance_keys(p_queue bigint, p_keys text[], p_after bigint[], p_now timestamptz,
  p_leased_until timestamptz default null) returns void language plpgsql ${INDEXES_ONLY} as $$
begin
  update postrider.batches set due_at = coalesce(case when lease is not null then p_leased_until end, p_now)
  where ctid = any (array(
    select (
      select case when b.due_at is null and not b.parked then b.ctid end from postrider.batches b
      where b.queue_id = p_queue and b.key = k.key and b.position > coalesce(k.after, 0) order by b.position limit 1)
    from unnest(p_keys, p_after) k(key, after)));
end $$;
`;
