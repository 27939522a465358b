import { INDEXES_ONLY } from '../../../db/schema-part.js';

/** Releases are noted for blocks of this many message ids. */
export const BLOCK = 1000;

/** Every table that holds messages, by the name of its column. Batches are asked through `queued_between`. */
export const HOLDERS = `
  select format('postrider.%I', relname) as name, c.oid, attname = 'message_ids' as many,
    to_regproc(format('postrider.%I', relname || '_between')) is not null as searchable
  from pg_attribute join pg_class c on c.oid = attrelid
  where relnamespace = 'postrider'::regnamespace and relkind = 'r' and attname in ('message_id', 'message_ids')
    and relname <> 'batches'`;

/** What expiry and erasure need in order to learn who holds a range of ids, and who has let go. */
export const HOLDING: string = `
-- A message keeps its position, and positions are committed in order. So the spans and the rows after them cover a queue.
create or replace function postrider.spanned_through(p_queue bigint) returns bigint language sql stable
  as $$ select coalesce(max(last_position), 0) from postrider.queue_spans where queue_id = p_queue $$;

-- The batches that reach into a range of ids, in one queue or in all.
create or replace function postrider.batches_between(p_first bigint, p_last bigint, p_queue bigint default null)
returns setof postrider.batches language sql stable as $$
  select b.* from (
    select queue_id, first_position, last_position from postrider.queue_spans where ids && int8range(p_first, p_last, '[]')
    union all
    select id, postrider.spanned_through(id) + 1, ${Number.MAX_SAFE_INTEGER} from postrider.queues) s,
  lateral (
    select * from postrider.batches
    where queue_id = s.queue_id and position between s.first_position and s.last_position offset 0) b
  where s.queue_id between coalesce(p_queue, 0) and coalesce(p_queue, ${Number.MAX_SAFE_INTEGER})
    and p_first <= any (message_ids) and p_last >= any (message_ids)
$$;

-- The queued messages in a range of ids, and some outside it.
create or replace function postrider.queued_between(p_first bigint, p_last bigint) returns setof bigint
language plpgsql stable ${INDEXES_ONLY} as $$
begin
  return query select unnest(message_ids) from postrider.batches_between(p_first, p_last);
end $$;

-- Adds spans to the first queue that has many messages past its last. False if none has.
create or replace function postrider.extend_spans() returns boolean language plpgsql ${INDEXES_ONLY} as $$
declare
  c_span constant int := 250;
  v_queue bigint;
  v_after bigint;
begin
  select id into v_queue from postrider.queues q where c_span <= (
    select sum(size) from (
      select size from postrider.batches where queue_id = q.id and position > (select postrider.spanned_through(q.id))
      order by position limit c_span) tail)
  order by id limit 1;
  if not found then return false; end if;
  perform postrider.lock_queue(v_queue);
  v_after := postrider.spanned_through(v_queue);
  insert into postrider.queue_spans
  select v_queue, min(position), max(position + size - 1), int8range(min(id), max(id), '[]') from (
    select *, sum(size) over (order by position) - size as ahead from (
      select position, size, message_ids from postrider.batches where queue_id = v_queue and position > v_after
      order by position limit 40 * c_span) tail offset 0) b, unnest(message_ids) id
  where ahead < 200 * c_span group by ahead / c_span;
  return true;
end $$;

-- Removes the spans that their queues have moved past. That is how expiry learns that a backlog has let go.
create or replace function postrider.release_spans() returns void language plpgsql ${INDEXES_ONLY} as $$
declare
  v_queue bigint := 0;
  v_front bigint;
begin
  loop
    select min(queue_id) into v_queue from postrider.queue_spans where queue_id > v_queue;
    exit when v_queue is null;
    select coalesce(min(position), (select last_position + 1 from postrider.queues where id = v_queue), ${Number.MAX_SAFE_INTEGER})
    into v_front from postrider.batches where queue_id = v_queue;
    with gone as (
      delete from postrider.queue_spans where queue_id = v_queue and last_position < v_front returning ids)
    insert into postrider.released_blocks
    select distinct generate_series(lower(ids) / ${BLOCK}, (upper(ids) - 1) / ${BLOCK}) from gone;
  end loop;
end $$;

-- Removes the spans of a range of ids that are empty, but stand behind a message that stays.
create or replace function postrider.drop_empty_spans(p_first bigint, p_last bigint) returns void
language plpgsql ${INDEXES_ONLY} as $$
begin
  delete from postrider.queue_spans s where ids && int8range(p_first, p_last, '[]') and (
    select position from postrider.batches
    where queue_id = s.queue_id and position between s.first_position and s.last_position order by position limit 1) is null;
end $$;

create or replace function postrider.note_release() returns trigger language plpgsql as $$
begin
  if tg_level = 'ROW' then
    insert into postrider.released_blocks values (old.message_id / ${BLOCK});
  else
    insert into postrider.released_blocks select distinct unnest(message_ids) / ${BLOCK} from gone;
  end if;
  return null;
end $$;

-- The outbox gets none, as it only passes its messages on.
do $$
declare
  v record;
begin
  for v in ${HOLDERS} and relname <> 'outbox'
    and not exists (select from pg_trigger where tgrelid = c.oid and tgname = 'note_release') order by relname
  loop
    execute format(case when v.many then 'create trigger note_release after delete on %s referencing old table as gone'
      else 'create trigger note_release after delete or update of message_id on %s for each row when (old.message_id is not null)'
      end, v.name) || ' execute function postrider.note_release()';
  end loop;
end $$;
`;
