import { INDEXES_ONLY } from '../../../db/schema-part.js';

export const EXPIRE: string = `
-- A topic that nobody has declared must not grow for ever.
create or replace function postrider.retention_of(p_topic postrider.topics) returns interval language sql immutable
  as $$ select coalesce(p_topic.retention, interval '168 hours') $$;

-- Deletes the oldest rows of a log. What a subscription still wants of them moves to its queue first, unless its reader
-- rebuilds; that one is marked as having missed something. True if more may be due.
create or replace function postrider.expire_log(p_topic int) returns boolean language plpgsql ${INDEXES_ONLY} as $$
declare
  c_rows constant int := 5000;
  v_fills int := 50;
  v_from bigint;
  v_cutoff timestamptz;
  v_due bigint;
  v_through bigint;
  v_rows int := 0;
  v_entry record;
  v_reader record;
begin
  perform pg_advisory_xact_lock(hashtext('postrider log'), p_topic);
  select expired_through, postrider.now() - postrider.retention_of(t) into v_from, v_cutoff
  from postrider.topics t where id = p_topic;
  for v_entry in
    select position + size - 1 as last, published_at from postrider.log
    where topic_id = p_topic and position > v_from order by position limit c_rows
  loop
    exit when v_entry.published_at >= v_cutoff;
    v_due := v_entry.last;
    v_rows := v_rows + 1;
  end loop;
  if v_rows = 0 then return false; end if;

  v_through := v_due;
  for v_reader in
    select queue_id, cursor from postrider.subscriptions
    where topic_id = p_topic and cursor < v_due and not rebuilds and not missed order by queue_id
  loop
    while v_reader.cursor < v_due and v_fills > 0 loop
      v_reader.cursor := postrider.fill(v_reader.queue_id);
      v_fills := v_fills - 1;
    end loop;
    v_through := least(v_through, v_reader.cursor);
  end loop;

  update postrider.subscriptions s set cursor = v_through, missed = missed or exists (
    select from postrider.log l
    where l.topic_id = p_topic and l.position > s.cursor and l.position <= v_through and postrider.wanted_in(s, l) <> '{}')
  where topic_id = p_topic and cursor < v_through;
  delete from postrider.log where topic_id = p_topic and position > v_from and position <= v_through;
  update postrider.topics set expired_through = v_through where id = p_topic;
  return v_rows = c_rows or v_through < v_due;
end $$;
`;
