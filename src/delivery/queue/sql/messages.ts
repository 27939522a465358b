import { INDEXES_ONLY } from '../../../db/schema-part.js';

/** The start of an INSERT, whose values are the time and then the fields in their packed order. */
export const INSERT_MESSAGE = `insert into postrider.messages
  (stored_at, type, key, event_id, source, organization, subject, addressed_to, versions, dead_letter, body)`;

/**
 * A function that reads a range from one end, and no further than its caller does. The subqueries hide the numbers from
 * the planner, which then counts on a tenth of the rows and follows the index. Where it took the range for one shorter
 * than the limit, as it does without statistics, it would read and sort all of it.
 */
const inOrder = (name: string, direction: 'asc' | 'desc'): string => `
create or replace function postrider.${name}(p_first bigint, p_last bigint, p_limit int default null)
returns setof postrider.messages language sql stable as $$
  select * from postrider.messages where id between (select p_first) and (select p_last) order by id ${direction} limit (select p_limit)
$$;`;

/** Storing and reading messages. `packing.ts` describes the text in which they travel. */
export const MESSAGES: string = `
create or replace function postrider.pack_message(p_type text, p_key text, p_event_id text, p_source text,
  p_organization text, p_subject text, p_body text, p_addressed_to text default null, p_dead_letter text default null,
  p_versions text default null)
returns text language sql stable as $$
  select concat(p_type, chr(31), p_key, chr(31), p_event_id, chr(31), p_source, chr(31), p_organization, chr(31),
    p_subject, chr(31), p_addressed_to, chr(31), p_versions, chr(31), p_dead_letter, chr(31), p_body)
$$;

create or replace function postrider.packed(m postrider.messages) returns text language sql stable as $$
  select postrider.pack_message(
    m.type, m.key, m.event_id, m.source, m.organization, m.subject, m.body, m.addressed_to, m.dead_letter, m.versions)
$$;

-- Returns their ids, in the same order.
create or replace function postrider.store_messages(p_packed text, p_at timestamptz default postrider.now())
returns bigint[] language plpgsql as $$
declare
  v_ids bigint[];
begin
  with stored as (
    ${INSERT_MESSAGE}
    select p_at, coalesce(f[1], ''), f[2], coalesce(f[3], ''), coalesce(f[4], ''), f[5], f[6], f[7], f[8], f[9], coalesce(f[10], '')
    from (select string_to_array(unnest(string_to_array(p_packed, chr(30))), chr(31), '') as f offset 0) fields
    returning id)
  select array_agg(id order by id) into v_ids from stored;
  return v_ids;
end $$;

-- Empty text as p_versions removes the link.
create or replace function postrider.store_copy(p_id bigint, p_body text default null, p_addressed_to text default null,
  p_dead_letter json default null, p_versions text default null) returns bigint language plpgsql as $$
declare
  m postrider.messages;
begin
  select * into m from postrider.messages where id = p_id;
  m.body := coalesce(p_body, m.body);
  m.addressed_to := coalesce(p_addressed_to, m.addressed_to);
  m.versions := coalesce(p_versions, m.versions);
  m.dead_letter := p_dead_letter;
  return (postrider.store_arrivals(postrider.packed(m)))[1];
end $$;

-- "offset 0" keeps the planner to one index lookup for each call.
create or replace function postrider.message(p_id bigint) returns setof postrider.messages language sql stable
  as $$ select * from postrider.messages where id = p_id offset 0 $$;

create or replace function postrider.messages_at(p_ids bigint[]) returns setof postrider.messages language sql stable
  as $$ select m.* from unnest(p_ids) u, postrider.message(u) m $$;

create or replace function postrider.messages_between(p_first bigint, p_last bigint default ${Number.MAX_SAFE_INTEGER})
returns setof postrider.messages language sql stable
  as $$ select * from postrider.messages where id between p_first and p_last $$;

${inOrder('next_messages', 'asc')}

${inOrder('latest_messages', 'desc')}

-- The messages of each piece as one text, with the ids of those that exist.
create or replace function postrider.packed_in(p_pieces int8multirange[]) returns table (ids text, packed text)
language plpgsql stable ${INDEXES_ONLY} as $$
begin
  return query select found.* from unnest(p_pieces) piece, lateral (
    select string_agg(m.id::text, ','), string_agg(postrider.packed(m), chr(30)) from (select unnest(piece)) ranges(r), lateral (
      select * from postrider.messages where id >= lower(r) and id < upper(r) offset 0) m
    having count(*) > 0) found;
end $$;

-- All stored versions of one emit. It is not inlined, since without statistics the planner expects a share of the table
-- from it, and then spends half a second on compiling each statement that calls it.
create or replace function postrider.linked_messages(p_source text, p_versions text) returns setof postrider.messages
language plpgsql stable strict rows 2 ${INDEXES_ONLY} as $$
begin
  return query
  select * from postrider.messages where versions = p_versions and source = p_source and addressed_to is null and dead_letter is null;
end $$;

-- A large table that holds messages indexes this as message_span, for its function <table>_between.
create or replace function postrider.span(p_ids bigint[]) returns int8range language plpgsql immutable strict as $$
begin
  if cardinality(p_ids) = 1 then return int8range(p_ids[1], p_ids[1], '[]'); end if;
  return (select int8range(min(id), max(id), '[]') from unnest(p_ids) id);
end $$;
`;
