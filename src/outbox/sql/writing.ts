import { trigger } from '../../db/schema-part.js';
import { INSERT_MESSAGE } from '../../delivery/queue/sql/messages.js';

const INSERT_ROW =
  'insert into postrider.outbox (position, bytes, external_types, keyed, has_caller_ids, source, types, message_ids, written_at)';

const WRITE = `
create or replace function postrider.event_time(p_time timestamptz) returns text language sql stable
  as $$ select to_char(p_time at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"') $$;

-- Takes packed messages, in which chr(29) stands for the time, as the clock is the database's.
-- Each emit has one message of each of the types, in that order.
create or replace function postrider.write_outbox(p_source text, p_types text[], p_external_types text[], p_keyed boolean,
  p_has_caller_ids boolean, p_packed text) returns int language plpgsql as $$
declare
  v_now timestamptz := postrider.now();
  v_packed text := replace(p_packed, chr(29), postrider.event_time(v_now));
  v_ids bigint[] := postrider.store_messages(v_packed, v_now);
begin
  ${INSERT_ROW}
  values (v_ids[cardinality(v_ids)], octet_length(v_packed), p_external_types, p_keyed, p_has_caller_ids, p_source, p_types,
    v_ids, v_now);
  return cardinality(v_ids);
end $$;

-- The same for the usual emit, of one message, which then needs no unpacking. Empty text stands for none.
create or replace function postrider.write_event(p_source text, p_type text, p_external_types text, p_has_caller_id text,
  p_key text, p_event_id text, p_organization text, p_subject text, p_body text) returns int language plpgsql as $$
declare
  v_now timestamptz := postrider.now();
  v_id bigint;
begin
  ${INSERT_MESSAGE}
  values (v_now, p_type, nullif(p_key, ''), p_event_id, p_source, nullif(p_organization, ''), nullif(p_subject, ''), null, null,
    null, replace(p_body, chr(29), postrider.event_time(v_now)))
  returning id into v_id;
  ${INSERT_ROW}
  values (v_id, octet_length(p_body), p_external_types::text[], p_key <> '', p_has_caller_id = 'true', p_source, array[p_type],
    array[v_id], v_now);
  return 1;
end $$;
`;

const AT_COMMIT = `
-- Runs for each outbox row as its transaction commits.
--
-- A keyed row draws its position again, now that its transaction holds every row lock that it will take. Of two
-- transactions that change one row, the one that took effect first therefore comes first. A row that was written
-- well before the commit notes the commit's time.
--
-- SET CONSTRAINTS ALL IMMEDIATE fires this early. Unless the statement is a plain COMMIT, it therefore tests for that
-- by setting deferrals to null, which fires it again: from inside itself only if constraints are immediate. It then
-- defers itself, and counts that in a setting. Rows that the same SET CONSTRAINTS fires afterwards see the count
-- differ from their own, and wait again too.
--
-- It has its owner's rights, as the transaction may have changed its role since the emit. It finds the row by ctid,
-- as the index would make serializable transactions conflict with one another.
create or replace function postrider.renumber() returns trigger language plpgsql
security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off as $$
declare
  v_now timestamptz := postrider.now();
  v_is_commit boolean := lower(left(current_query(), 8)) in ('commit', 'commit;');
  v_deferrals int;
  v_row tid;
begin
  if new.deferrals is null and pg_trigger_depth() = 1 then return null; end if;
  if v_is_commit then
    -- The triggers before this one may have taken long.
    v_now := v_now - greatest(clock_timestamp() - statement_timestamp() - interval '10 ms', interval '0');
  else
    v_deferrals := coalesce(nullif(current_setting('postrider.deferrals', true), ''), '0');
    if new.deferrals is null then
      set constraints postrider.renumber deferred;
      v_deferrals := set_config('postrider.deferrals', (v_deferrals + 1)::text, true);
    end if;
    if new.deferrals is distinct from v_deferrals then
      update postrider.outbox set deferrals = v_deferrals where ctid = new.ctid;
      return null;
    end if;
  end if;

  if v_now <= new.written_at + interval '50 ms' then v_now := null; end if;
  if new.keyed or v_now is not null then
    update postrider.outbox
    set position = case when keyed then nextval('postrider.message_ids') else position end, committed_at = v_now
    where ctid = new.ctid returning ctid into v_row;
  end if;
  if not v_is_commit then update postrider.outbox set deferrals = null where ctid = coalesce(v_row, new.ctid); end if;
  return null;
end $$;
-- Nobody may put it on a table of their own.
revoke all on function postrider.renumber() from public;
${trigger(
  'renumber',
  'outbox',
  `create constraint trigger renumber after insert or update of deferrals on postrider.outbox
      deferrable initially deferred for each row execute function postrider.renumber()`,
)}
`;

export const WRITING: string = WRITE + AT_COMMIT;
