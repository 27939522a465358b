import type { SchemaPart } from '../db/schema-part.js';
import { tables } from './migrations/001-tables.js';
import { peaks } from './migrations/002-peaks.js';
import { unknownBacklog } from './migrations/003-unknown-backlog.js';

const TERMS = `postrider.term(16, split_part(source, '/', 3)) as domain,
        postrider.term(1, to_json(subject)::text) as subject, postrider.term(2, type) as type,
        postrider.term(4, organization) as organization, postrider.term(8, event_id) as event`;
const HASH = `domain # subject * (fields & 1) # type * (fields >> 1 & 1) # organization * (fields >> 2 & 1)
        # event * (fields >> 3)`;

const INDEX = `
create or replace function postrider.term(p_field int, p_value text) returns int language sql immutable
  as $$ select (hashtextextended(coalesce(p_value, '') collate "C", p_field) >> 32)::int $$;

-- For an event under a derived id, which is a UUID of version 8: the id that its emit gave, as JSON text.
create or replace function postrider.given_id_in(p_event_id text, p_body text) returns text language sql immutable as $$
  select case when substr(p_event_id, 15, 1) = '8'
    then substring(p_body from '"application/json","[a-z0-9]*givenid":("(?:[^"\\\\]|\\\\.)*")') end
$$;

-- Indexes whole stretches of the messages in a range that no open transaction can add to. Returns how many.
create or replace function postrider.index_events(p_through bigint, p_size int, p_stretches int) returns int
language plpgsql set jit = off as $$
declare
  v_after bigint;
  v_done int := 0;
begin
  if not pg_try_advisory_xact_lock(hashtext('postrider event index'), 0) then return 0; end if;
  while v_done < p_stretches loop
    select coalesce(max(last_id), 0) into v_after from postrider.event_index where fields = 0;
    with stretch as materialized (
      select id, stored_at, postrider.given_id_in(event_id, body) as given, ${TERMS}
      from postrider.next_messages(v_after + 1, p_through, p_size))
    insert into postrider.event_index
    select first_id, last_id, earliest, latest, fields, array(
      select ${HASH} from stretch
      union select domain # postrider.term(8, given) from stretch where fields = 8 and given is not null)
    from generate_series(0, 8) fields, (
      select min(id) as first_id, max(id) as last_id, min(stored_at) as earliest, max(stored_at) as latest
      from stretch having count(*) = p_size) whole
    on conflict do nothing;
    exit when not found;
    v_done := v_done + 1;
  end loop;
  return v_done;
end $$;

-- After an erasure, so that not even a hash of a subject or an organization stays.
create or replace function postrider.reindex_events(p_ids bigint[]) returns void language plpgsql set jit = off as $$
declare
  v record;
begin
  perform pg_advisory_xact_lock(hashtext('postrider event index'), 0);
  for v in
    select distinct i.* from unnest(p_ids) id, lateral (
      select first_id, last_id from postrider.event_index where fields = 0 and last_id >= id order by last_id limit 1) i
    where i.first_id <= id
  loop
    with stretch as materialized (select ${TERMS} from postrider.messages_between(v.first_id, v.last_id))
    update postrider.event_index set hashes = array(select distinct ${HASH} from stretch)
    where fields = any ('{1,3,4,5,6,7}') and last_id = v.last_id;
  end loop;
end $$;
`;

export const inspectSchema: SchemaPart = {
  name: 'inspect',
  migrations: [tables, peaks, unknownBacklog],
  functions: [INDEX],
};
