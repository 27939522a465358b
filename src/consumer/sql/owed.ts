import { INDEXES_ONLY } from '../../db/schema-part.js';

export const OWED: string = `
-- The keys that each consumer has not handled, joined by commas, by what its inbox says of them. Our own ids begin with
-- their time, so one short scan from p_lowest to p_highest finds most of them, and only the rest need a look each.
create or replace function postrider.unhandled_among(p_consumers int[], p_keys uuid[], p_lowest uuid, p_highest uuid, p_scanned int)
returns table (o_consumer int, o_outcome text, o_keys text) language plpgsql stable ${INDEXES_ONLY} as $$
begin
  return query select id, outcome, string_agg(key::text, ',') from (
    select c.id, e.key, coalesce((
      select coalesce(outcome, '') from postrider.inbox i where i.consumer_id = c.id and i.key = e.key), 'missing') as outcome
    from unnest(p_consumers) c(id), lateral (
      select unnest(p_keys) except
      select key from (
        select key, outcome from postrider.inbox where consumer_id = c.id and key between p_lowest and p_highest
        order by key limit p_scanned) near
      where outcome is null) e(key) offset 0) each
  where outcome <> '' group by id, outcome;
end $$;
`;
