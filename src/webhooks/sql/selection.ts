import { trigger } from '../../db/schema-part.js';

/** A call of `webhook_skips` for the selection `s` and the message `m`. */
export const SKIPS = 'postrider.webhook_skips(s, m.type, m.versions, m.addressed_to, m.subject, m.body)';

/** Which events a subscription is owed. Routing, backfills, audits and traces all ask `webhook_skips`, or its parts. */
export const SELECTION: string = String.raw`
create or replace function postrider.webhook_major(p_type text) returns int language sql immutable
  as $$ select substring(p_type from '\.v(\d{1,9})$')::int $$;

-- Whether a pattern takes this version of its emit. It takes the one nearest to the version that it has had, or none
-- if another is asked for by name.
create or replace function postrider.webhook_takes_version(s postrider.webhook_selections, p_type text, p_versions text)
returns boolean language plpgsql stable as $$
declare
  v_name text collate "C" := postrider.event_name(p_type);
  v_had int;
  v_entry text;
  v_major int;
  v_nearest int;
begin
  select major into v_had from postrider.webhook_versions where selection_id = s.id and name = v_name;
  v_had := coalesce(v_had, (s.versions ->> v_name)::int, 0);
  foreach v_entry in array string_to_array(p_versions, ' ') loop
    continue when v_entry !~ '^\d{1,9}:';
    v_major := split_part(v_entry, ':', 1);
    if v_name || '.v' || v_major = any (s.types) then return false; end if;
    if v_nearest is null or abs(v_major - v_had) < abs(v_nearest - v_had) then v_nearest := v_major; end if;
  end loop;
  return v_nearest is null or v_name || '.v' || v_nearest = p_type;
end $$;

-- Postgres reads no JSON with a NUL or half a surrogate pair, so those escapes become U+FFFD.
create or replace function postrider.webhook_filter_passes(p_filter jsonb, p_subject text, p_body text) returns boolean
language plpgsql immutable as $$
begin
  if p_filter ? 'subject' and not p_filter -> 'subject' @> jsonb_build_array(coalesce(p_subject, '')) then return false; end if;
  if p_filter - 'subject' = '{}' then return true; end if;
  if strpos(p_body, '\u') > 0 then
    p_body := regexp_replace(replace(p_body, '\\', '\u005c'),
      '\\u0000|\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]..', '\\ufffd', 'gi');
  end if;
  return not exists (
    select from jsonb_each(p_filter - 'subject'), lateral (select (p_body::json #> string_to_array(key, '.'))::jsonb) f(actual)
    where actual is null or not value @> jsonb_build_array(actual));
exception when data_exception or statement_too_complex or feature_not_supported then
  return false;
end $$;

-- A link without its ids, which is the same for all emits of one kind. The regular expression is slow, and seldom needed.
create or replace function postrider.webhook_majors(p_versions text) returns text language sql immutable as $$
  select case when split_part(p_versions, ' ', 3) <> '' then regexp_replace(p_versions, ':\S+', ':', 'g')
    else split_part(p_versions, ':', 1) || ': ' || split_part(split_part(p_versions, ' ', 2), ':', 1) || ':' end
$$;

-- The reasons that hold for all messages of one kind, so that a batch needs only one answer for each.
create or replace function postrider.webhook_skips_kind(s postrider.webhook_selections, p_type text, p_versions text,
  p_addressed_to text) returns text language sql stable as $$
  select case
    when p_addressed_to is not null then case when p_addressed_to <> s.subscription_id::text then 'addressed' end
    when not (p_type = any (s.types) or p_type ^@ any (s.prefixes)) then 'type'
    when p_versions is not null and p_type <> all (s.types)
      and not postrider.webhook_takes_version(s, p_type, p_versions) then 'version' end
$$;

-- Why a selection leaves out a message of its organization, or null if it is owed. It becomes part of the caller's query.
create or replace function postrider.webhook_skips(s postrider.webhook_selections, p_type text, p_versions text,
  p_addressed_to text, p_subject text, p_body text) returns text language sql stable as $$
  select coalesce(postrider.webhook_skips_kind(s, p_type, p_versions, p_addressed_to), case when p_addressed_to is null
    and s.filter is not null and not postrider.webhook_filter_passes(s.filter, p_subject, p_body) then 'filter' end)
$$;

-- An event that a subscription already got, by a pattern or by name, stays in that version under its new patterns.
create or replace function postrider.webhook_selection_changed() returns trigger language plpgsql as $$
declare
  v_now timestamptz := postrider.now();
  v_before postrider.webhook_selections;
  v_named jsonb;
  v_id bigint;
begin
  if tg_op = 'UPDATE' and (new.types, new.filter) is not distinct from (old.types, old.filter) then return null; end if;
  update postrider.webhook_selections set until = v_now where subscription_id = old.id and until is null returning * into v_before;
  if tg_op = 'DELETE' then
    delete from postrider.rate_limits where name = old.id::text;
    update postrider.webhook_failures set undelivered = true where subscription_id = old.id and not undelivered;
    return null;
  end if;
  select coalesce(jsonb_object_agg(postrider.event_name(t), postrider.webhook_major(t) order by postrider.webhook_major(t)), '{}')
  into v_named from unnest(v_before.types) t where postrider.webhook_major(t) is not null;
  insert into postrider.webhook_selections (subscription_id, registry, organization, since, types, prefixes, filter, versions)
  values (new.id, new.registry, new.organization, v_now, new.types,
    array(select left(t, -1) from unnest(new.types) t where right(t, 1) = '*'), new.filter,
    case when new.versions is not null then (
      select coalesce(jsonb_object_agg(key, value), '{}') from jsonb_each(new.versions)
      where not coalesce(key || '.' ^@ any (v_before.prefixes), false)) || coalesce(v_before.versions, '{}') || v_named end)
  returning id into v_id;
  insert into postrider.webhook_versions
  select v_id, name, major from postrider.webhook_versions where selection_id = v_before.id and not v_named ? name;
  return null;
end $$;
${trigger(
  'selection_changed',
  'webhook_subscriptions',
  `create trigger selection_changed after insert or update of types, filter or delete on postrider.webhook_subscriptions
      for each row execute function postrider.webhook_selection_changed()`,
)}
`;
