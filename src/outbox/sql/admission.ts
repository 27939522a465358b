import { INDEXES_ONLY } from '../../db/schema-part.js';

/** Decides what is published of emits whose ids were given. Each emit has one message for each of p_types. */
export const ADMISSION: string = `
-- One at a time for a system, or two batches could be published out of order, or one id be admitted twice.
create or replace function postrider.lock_outbox(p_source text) returns void language sql
  as $$ select pg_advisory_xact_lock(hashtext('postrider relay'), hashtext(p_source)) $$;

-- "offset 0" keeps it one lookup. In a join, a plan that was made for an empty table reads all ids of the source.
create or replace function postrider.used_id(p_source text, p_id text) returns setof postrider.caller_event_ids
language sql stable as $$ select * from postrider.caller_event_ids where source = p_source and id = p_id offset 0 $$;

-- Remembers the ids of each emit whose ids are all new. It returns where in p_ids each of the other emits begins.
create or replace function postrider.remember_new_ids(p_source text, p_types text[], p_ids bigint[]) returns int[]
language plpgsql as $$
declare
  v_others int[];
begin
  with given as materialized (
    select n - (n - 1) % cardinality(p_types) as first, m.event_id, m.organization,
      row_number() over (partition by m.event_id order by n) > 1 or exists (select from postrider.used_id(p_source, m.event_id)) as used
    from unnest(p_ids) with ordinality u(id, n), postrider.message(u.id) m),
  remembered as (
    insert into postrider.caller_event_ids (source, id, used_at, types, organization)
    select p_source, event_id, (select postrider.now()), p_types, organization from given
    where first not in (select first from given where used))
  select array(select distinct first from given where used order by first) into v_others;
  return v_others;
end $$;

-- For one emit with an id that was seen before. It returns no messages if that was for the same type and organization,
-- and otherwise copies under derived ids.
create or replace function postrider.admit_reuse(p_source text, p_types text[], p_ids bigint[]) returns bigint[]
language plpgsql as $$
declare
  v_event_ids text[];
  v_organization text;
  v_given text;
  v_id text;
  v_derived text[];
  v_used boolean;
  v_repeat boolean;
  v_copies bigint[] := '{}';
begin
  select array_agg(m.event_id order by n), min(m.organization) into v_event_ids, v_organization
  from unnest(p_ids) with ordinality u(id, n), postrider.message(u.id) m;
  v_given := v_event_ids[cardinality(p_types)];
  v_derived := array(select postrider.derived_id(v_given, type, v_organization) from unnest(p_types) type);
  select bool_or(id = any (v_event_ids)), bool_or(id = any (v_derived) or types is null or types && p_types
    and (organization is not distinct from v_organization or organization = postrider.hashed_organization(v_organization)))
  into v_used, v_repeat from unnest(v_event_ids || v_derived) u, postrider.used_id(p_source, u);
  -- The id is still new if it was seen only in an earlier emit of this row that was refused for another of its ids.
  if v_used is not true then
    if postrider.remember_new_ids(p_source, p_types, p_ids) = '{}' then return p_ids; end if;
  end if;
  if v_repeat is not true then
    insert into postrider.caller_event_ids (source, id, used_at, types, organization)
    select p_source, unnest(v_derived), postrider.now(), p_types, v_organization;
    -- A repeat of this emit must find the given id taken for as long as the derived one is remembered.
    foreach v_id in array v_event_ids loop
      update postrider.caller_event_ids set used_at = postrider.now() where source = p_source and id = v_id;
    end loop;
    v_copies := postrider.store_renamed(p_ids, p_types, v_derived, v_given);
  end if;
  perform postrider.delete_messages(p_ids);
  return v_copies;
end $$;

-- Returns the messages to publish, in their order. The caller has locked the outbox.
create or replace function postrider.admit_emits(p_source text, p_types text[], p_ids bigint[]) returns bigint[]
language plpgsql as $$
declare
  v_admitted bigint[] := '{}';
  v_next int := 1;
  v_first int;
begin
  foreach v_first in array postrider.remember_new_ids(p_source, p_types, p_ids) loop
    v_admitted := v_admitted || p_ids[v_next:v_first - 1];
    v_next := v_first + cardinality(p_types);
    v_admitted := v_admitted || postrider.admit_reuse(p_source, p_types, p_ids[v_first:v_next - 1]);
  end loop;
  return v_admitted || p_ids[v_next:];
end $$;

-- Admits the next rows of the outbox ahead of the relay, and leaves them there. It returns the position to go on
-- after, or null at the end.
create or replace function postrider.admit_waiting(p_source text, p_after bigint, p_through bigint) returns bigint
language plpgsql ${INDEXES_ONLY} as $$
declare
  c_messages constant int := 5000;
  v_row record;
  v_ids bigint[];
  v_count int := 0;
begin
  perform postrider.lock_outbox(p_source);
  for v_row in
    select ctid, * from postrider.outbox
    where source = p_source and position > p_after and position <= p_through and has_caller_ids order by position
  loop
    v_ids := postrider.admit_emits(p_source, v_row.types, v_row.message_ids);
    if v_ids = '{}' then
      delete from postrider.outbox where ctid = v_row.ctid;
    else
      update postrider.outbox set message_ids = v_ids, has_caller_ids = false where ctid = v_row.ctid;
    end if;
    v_count := v_count + v_row.size;
    if v_count >= c_messages then return v_row.position; end if;
  end loop;
  return null;
end $$;
`;
