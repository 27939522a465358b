import { INDEXES_ONLY } from '../../db/schema-part.js';

export const SCHEDULING: string = `
-- "is true" keeps the planner off the primary key, through which it would read all of the source's events.
create or replace function postrider.cancel_scheduled(p_source text, p_schedule_key text) returns boolean
language plpgsql ${INDEXES_ONLY} as $$
begin
  delete from postrider.scheduled_events where (source = p_source) is true and schedule_key = p_schedule_key;
  return found;
end $$;

-- Holds one emit back. It is due at a time, or after a delay.
create or replace function postrider.schedule(p_source text, p_types text[], p_external_types text[], p_keyed boolean,
  p_has_caller_ids boolean, p_packed text, p_event_id text, p_organization text, p_subject text, p_schedule_key text,
  p_deliver_at timestamptz, p_delay interval) returns int language plpgsql as $$
declare
  v_now timestamptz := postrider.now();
begin
  -- The insert waits for a transaction that is writing the same key, and that one's event is then replaced.
  for attempt in 1..1000 loop
    insert into postrider.scheduled_events (due_at, scheduled_at, keyed, has_caller_ids, source, schedule_key, event_id,
      organization, subject, types, external_types, packed)
    values (coalesce(p_deliver_at, v_now + p_delay), v_now, p_keyed, p_has_caller_ids, p_source, p_schedule_key, p_event_id,
      p_organization, p_subject, p_types, p_external_types, p_packed)
    on conflict do nothing;
    if found then return 1; end if;
    perform postrider.cancel_scheduled(p_source, p_schedule_key);
  end loop;
  raise serialization_failure using message = 'The scheduled event with this key could not be replaced';
end $$;

-- For triggers and for programs in other languages. False if no event was waiting under the key.
create or replace function postrider.cancel(schedule_key text, system text default null, domain text default null)
returns boolean language plpgsql as $$
#variable_conflict use_variable
declare
  v_sources text[] := array(
    select distinct format('//%s/%s', t.domain, t.system) from postrider.event_types t
    where t.system = coalesce(lower(postrider.trim_blanks(system)), t.system)
      and t.domain = coalesce(lower(postrider.trim_blanks(domain)), t.domain));
begin
  if coalesce(schedule_key, '') = '' then
    raise invalid_parameter_value using message = 'postrider.cancel: schedule_key must be non-empty text';
  elsif cardinality(v_sources) <> 1 then
    raise invalid_parameter_value using message = format(
      'postrider.cancel: %s systems that emit events match. Name one with system =>, and domain => if need be', cardinality(v_sources));
  end if;
  return postrider.cancel_scheduled(v_sources[1], schedule_key);
end $$;
`;
