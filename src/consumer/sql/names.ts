export const NAMES: string = `
-- True if no consumer has or had one of these names. Nobody else can then reserve any until this transaction ends.
create or replace function postrider.reserve_names(p_domain text, p_system text, p_topic text, p_names text[]) returns boolean
language plpgsql as $$
begin
  perform pg_advisory_xact_lock(hashtext('postrider consumer names'), hashtext(p_domain || '/' || p_system));
  return not exists (
    select from postrider.consumers
    where domain = p_domain and system = p_system and topic = p_topic and (name::text || former_names) && p_names);
end $$;
`;
