import { INDEXES_ONLY } from '../../../db/schema-part.js';

export const HISTORY: string = `
-- The messages of those types in a stretch of a topic, in groups that straddle none of the given times and positions.
-- Each group has its earliest times and position, and its event ids joined by chr(31).
create or replace function postrider.list_topic(p_topic int, p_from bigint, p_length int, p_since timestamptz, p_types text[],
  p_published timestamptz[], p_stored timestamptz[], p_positions bigint[], p_with_message_ids boolean)
returns table (o_source text, o_type text, o_published_at timestamptz, o_stored_at timestamptz, o_position bigint,
  o_ids text, o_versions json, o_message_ids json) language plpgsql stable ${INDEXES_ONLY} set enable_sort = off as $$
begin
  return query select * from (
    select m.source, m.type, min(published_at), min(m.stored_at), min(position), string_agg(m.event_id, chr(31)),
      json_agg(m.versions) filter (where m.versions is not null), json_agg(m.id) filter (where p_with_message_ids)
    from (
      select position, published_at, unnest(message_ids) as id from postrider.log
      where topic_id = p_topic and position >= p_from and position < p_from + p_length and published_at >= p_since
        and (types is null or types && p_types or exists (select from unnest(types) type where postrider.is_wanted(p_types, type)))
      ) entries, postrider.message(entries.id) m
    group by m.source, m.type, m.versions is null, width_bucket(published_at, p_published),
      width_bucket(m.stored_at, p_stored), width_bucket(position, p_positions) offset 0) grouped
  where postrider.is_wanted(p_types, type);
end $$;
`;
