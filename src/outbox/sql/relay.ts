import { INDEXES_ONLY } from '../../db/schema-part.js';

/** The most that the relay moves at a time. */
export const ROUND = { events: 1000, bytes: 1_000_000 } as const;

export const RELAY: string = `
-- Moves the next events from the outbox to the outlets of their topics.
create or replace function postrider.relay(p_source text, p_from bigint, p_system_topic text, p_external_topic text, p_direct boolean,
  out o_count int, out o_last bigint, out o_more boolean, out o_scheduled_in float8)
language plpgsql ${INDEXES_ONLY} as $$
declare
  v_row record;
  v_ids bigint[];
  v_moved tid[];
  v_bytes int := 0;
  v_keyed boolean := false;
  v_types text[] := '{}';
  v_all bigint[];
  v_external bigint[];
begin
  o_count := 0;
  o_more := false;
  -- It is asked here so that scheduled events need no quick poll of their own.
  select postrider.milliseconds_until(due_at) into o_scheduled_in
  from postrider.scheduled_events where source = p_source order by due_at limit 1;
  perform from postrider.outbox where source = p_source and position >= p_from order by position limit 1;
  if not found then return; end if;
  perform postrider.lock_outbox(p_source);

  for v_row in select ctid, * from postrider.outbox where source = p_source and position >= p_from order by position loop
    o_more := o_count > 0 and (o_count + v_row.size > ${ROUND.events} or v_bytes + v_row.bytes > ${ROUND.bytes});
    exit when o_more;
    v_ids := v_row.message_ids;
    if v_row.committed_at is not null then
      perform postrider.revise_messages(v_ids, ',"time":"' || postrider.event_time(v_row.written_at),
        ',"time":"' || postrider.event_time(v_row.committed_at), v_row.committed_at);
    end if;
    if v_row.has_caller_ids then v_ids := postrider.admit_emits(p_source, v_row.types, v_ids); end if;
    v_all := v_all || v_ids;
    if v_row.external_types = v_row.types then
      v_external := v_external || v_ids;
    elsif v_row.external_types <> '{}' then
      v_external := v_external || postrider.external_versions(v_ids, v_row.external_types);
    end if;
    if not v_types @> v_row.types then v_types := array(select distinct unnest(v_types || v_row.types)); end if;
    v_moved := v_moved || v_row.ctid;
    v_bytes := v_bytes + v_row.bytes;
    v_keyed := v_keyed or v_row.keyed;
    o_count := o_count + v_row.size;
    o_last := v_row.position;
  end loop;
  delete from postrider.outbox where ctid = any (v_moved);
  -- A crash that undoes this leaves the events in the outbox. Whoever acts on them commits durably, which saves this too.
  if p_direct and v_external is null then perform set_config('synchronous_commit', 'off', true); end if;

  perform postrider.send(p_source => p_source, p_topic => topic, p_direct => p_direct, p_ids => ids, p_bytes => v_bytes,
    p_keyed => v_keyed, p_types => v_types, p_list_types => listed)
  from (values (p_system_topic, v_all, true), (p_external_topic, v_external, false)) outlets(topic, ids, listed) where ids is not null;
end $$;
`;
