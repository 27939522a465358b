export const EXTERNAL: string = `
-- What the external topic gets of emits that also have internal versions: copies whose link names only one another.
-- A pattern picks its version by the link, and would otherwise wait for one that never comes.
create or replace function postrider.external_versions(p_ids bigint[], p_external_types text[]) returns bigint[]
language plpgsql as $$
declare
  m record;
  v_majors text[] := array(select split_part(unnest(p_external_types), '.v', -1));
  v_copies bigint[];
begin
  for m in select * from postrider.messages_at(p_ids) where type = any (p_external_types) loop
    if m.versions is null then
      v_copies := v_copies || m.id;
      continue;
    end if;
    select string_agg(entry, ' ') into m.versions from string_to_table(m.versions, ' ') entry
    where split_part(entry, ':', 1) = any (v_majors) having count(*) > 1;
    m.body := regexp_replace(m.body, '(,"[a-z0-9]+versions":)"[^"]*"', coalesce('\\1"' || m.versions || '"', ''));
    v_copies := v_copies || postrider.store_copy(m.id, p_body => m.body, p_versions => coalesce(m.versions, ''));
  end loop;
  return v_copies;
end $$;
`;
