import { INDEXES_ONLY } from '../../../db/schema-part.js';
import { ERASED_BODY } from '../../../event/message.js';

/** Erasure blanks a message in place. It keeps its id, type, source and versions, so audits and traces still see it. */
export const ERASING: string = String.raw`
-- p_scope is a domain, or one system's source.
create or replace function postrider.selector(p_scope text, p_organization text, p_subject text) returns uuid
language sql stable as $$
  select encode(substr(sha256(convert_to(concat(p_scope, chr(31), p_organization, chr(31), p_subject), 'UTF8')), 1, 16), 'hex')::uuid
$$;

-- Every selector that covers such an event.
create or replace function postrider.selectors_of(p_source text, p_organization text, p_subject text) returns uuid[]
language sql stable as $$
  select array(
    select distinct postrider.selector(scope, p_organization, subject)
    from unnest(array[p_source, split_part(p_source, '/', 3)]) scope, unnest(array[p_subject, null]) subject
    where p_organization is not null or scope = p_source and subject is not null)
$$;

-- An erasure covers the events from before this time.
create or replace function postrider.erased_through(p_source text, p_organization text, p_subject text) returns timestamptz
language plpgsql stable as $$
declare
  v_selectors uuid[] := postrider.selectors_of(p_source, p_organization, p_subject);
begin
  return (select max(erased_at) from postrider.tombstones where selector = any (v_selectors));
end $$;

-- The envelope's time, or null if a stranger's message has none. Ours are not parsed, as Postgres refuses some JSON.
create or replace function postrider.time_in(p_body text) returns timestamptz language plpgsql stable as $$
declare
  v_head text := split_part(p_body, ',"data":', 1);
begin
  if starts_with(v_head, '{"specversion":"1.0",') and strpos(v_head, ',"time":"') > 0 then
    return split_part(split_part(v_head, ',"time":"', 2), '"', 1);
  end if;
  return p_body::json ->> 'time';
exception when data_exception or statement_too_complex or feature_not_supported then
  return null;
end $$;

-- A copy for a dead-letter topic keeps the name of its subscription, and loses the error.
create or replace function postrider.blank_messages(p_ids bigint[]) returns void language plpgsql as $$
begin
  if coalesce(cardinality(p_ids), 0) = 0 then return; end if;
  perform from postrider.messages where id = any (p_ids) order by id for update;
  update postrider.messages
  set body = '${ERASED_BODY}', key = null, organization = null, subject = null,
    dead_letter = '{"attempts":0,"subscription":' || substring(dead_letter from '"subscription" *: *("[^"\\]*")') || '}'
  where id = any (p_ids);
  insert into postrider.erasing select unnest(p_ids) order by 1 on conflict do nothing;
end $$;

-- Stores messages that were first written elsewhere, and blanks those that an erasure has covered since.
create or replace function postrider.store_arrivals(p_packed text) returns bigint[] language plpgsql as $$
declare
  v_ids bigint[] := postrider.store_messages(p_packed);
  v_latest timestamptz := (select max(erased_at) from postrider.tombstones);
begin
  if v_latest is not null then
    -- Most are newer than every erasure, and need no hashing. A blank one's copy may have gained an error.
    perform postrider.blank_messages(array(
      select id from postrider.messages_at(v_ids)
      where case when postrider.time_in(body) <= v_latest then postrider.time_in(body) <= postrider.erased_through(source, organization, subject)
        else body = '${ERASED_BODY}' and dead_letter is not null end));
  end if;
  return v_ids;
end $$;

-- The queues that hold these messages. One is in hand while its lease lasts.
create or replace function postrider.holders(p_ids bigint[], p_queue bigint default null)
returns table (queue_id bigint, message_id bigint, "position" bigint, key text, in_hand boolean)
language sql stable ${INDEXES_ONLY} as $$
  select b.queue_id, b.message_id, b.position, b.key, b.lease is not null
    and coalesce(b.due_at, (select max(due_at) from postrider.batches where lease = b.lease)) > (select postrider.now())
  from postrider.places_of(p_ids, p_queue) b
$$;

-- For a queue whose reader keeps its records elsewhere, and so must meet the blank messages. They give up their keys.
create or replace function postrider.forget_keys(p_queue bigint, p_ids bigint[]) returns void
language plpgsql ${INDEXES_ONLY} as $$
declare
  v_now timestamptz := postrider.now();
  v_positions bigint[];
  v_keys text[];
begin
  perform postrider.lock_queue(p_queue);
  perform postrider.cut_batch(p_queue, position, array(select generate_series(position, position + size)))
  from postrider.places_of(p_ids, p_queue) where key is not null and size > 1 group by position, size;
  select array_agg(position), array_agg(distinct key) into v_positions, v_keys
  from postrider.holders(p_ids, p_queue) where key is not null and not in_hand;
  if v_positions is null then return; end if;
  update postrider.batches set key = null, due_at = v_now where ctid = any (postrider.batches_at(p_queue, v_positions));
  perform postrider.advance_keys(p_queue, v_keys, null, v_now);
  perform postrider.reschedule(p_queue, v_now), postrider.wake_queue(p_queue);
end $$;
`;
