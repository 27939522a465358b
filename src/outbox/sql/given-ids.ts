/** The ids that stand in for given ones, and the links between versions, which name ids. */
export const GIVEN_IDS: string = `
-- A UUID of version 8, from the three things that tell events with one given id apart.
create or replace function postrider.derived_id(p_given text, p_type text, p_organization text) returns text
language sql stable as $$
  select encode(set_byte(set_byte(hash, 6, get_byte(hash, 6) & 15 | 128), 8, get_byte(hash, 8) & 63 | 128), 'hex')::uuid::text
  from substr(sha256(convert_to(concat(p_type, '/', p_organization, '/', p_given), 'UTF8')), 1, 16) hash
$$;

-- Stands for an erased organization, whose repeats must still be known. No organization has a "#".
create or replace function postrider.hashed_organization(p_organization text) returns text language sql stable
  as $$ select '#' || postrider.selector('', p_organization, null) $$;

create or replace function postrider.major_of(p_type text) returns numeric language sql immutable
  as $$ select split_part(p_type, '.v', -1)::numeric $$;

-- The text that writeVersions() gives, for versions in rising order. Null for a single one.
create or replace function postrider.link_versions(p_types text[], p_ids text[]) returns text language sql stable as $$
  select string_agg(postrider.major_of(type) || ':' || (
    select string_agg(case when byte < 128 and chr(byte) collate "C" ~ '[A-Za-z0-9_!~*''().-]' then chr(byte)
      else '%' || upper(to_hex(byte)) end, '' order by i)
    from convert_to(id, 'UTF8') bytes, generate_series(0, length(bytes) - 1) i, get_byte(bytes, i) byte), ' ' order by n)
  from unnest(p_types, p_ids) with ordinality v(type, id, n) having count(*) > 1
$$;

-- overlay() and substr() would count every character of the text, where this counts only those before p_old.
create or replace function postrider.replace_first(p_text text, p_old text, p_new text) returns text language sql immutable
as $$
  select coalesce(
    split_part(p_text, p_old, 1) || p_new || right(p_text, 1 - nullif(strpos(p_text, p_old), 0) - length(p_old)), p_text)
$$;

-- Stores the messages of one emit again, under other event ids and with the link that those need.
create or replace function postrider.store_renamed(p_ids bigint[], p_types text[], p_event_ids text[], p_given text)
returns bigint[] language plpgsql as $$
declare
  c_last_attribute constant text := ',"datacontenttype":"application/json"';
  v_link text := postrider.link_versions(p_types, p_event_ids);
  v_copies bigint[];
  v_body text;
  m record;
begin
  for i in 1..cardinality(p_ids) loop
    select message.*, (select namespace from postrider.systems where format('//%s/%s', domain, system) = source) into m
    from postrider.message(p_ids[i]) message;
    v_body := postrider.replace_first(m.body, ',"id":' || to_json(m.event_id)::text, ',"id":' || to_json(p_event_ids[i])::text);
    v_body := postrider.replace_first(v_body, c_last_attribute,
      concat(c_last_attribute, ',"' || m.namespace || 'givenid":' || to_json(p_given)::text));
    if v_link is not null then
      v_body := postrider.replace_first(v_body, 'versions":"' || m.versions || '"', 'versions":"' || v_link || '"');
    end if;
    v_copies := v_copies || postrider.store_messages(postrider.pack_message(p_type => m.type, p_key => m.key,
      p_event_id => p_event_ids[i], p_source => m.source, p_organization => m.organization, p_subject => m.subject,
      p_body => v_body, p_versions => v_link), m.stored_at);
  end loop;
  return v_copies;
end $$;
`;
