import { MINUTE } from '../../support/duration.js';

/** How long after a row's own time something may be appended to it. */
export const APPEND_WITHIN: number = MINUTE;
export const APPEND_INTERVAL: string = `interval '${APPEND_WITHIN} ms'`;

/** A row with fewer entries than this is made so that it can grow. */
export const FEW = 16;

/**
 * A row of attempts or routings costs some 400 bytes with its indexes, and an entry in it about 20. Few entries are
 * therefore appended to a recent row, but only if no indexed column changes, so that Postgres updates it in place.
 */
export const APPENDING: string = `
create or replace function postrider.span_with_room(p_ids bigint[]) returns int8range language plpgsql immutable as $$
declare
  v_span int8range := postrider.span(p_ids);
begin
  return case when cardinality(p_ids) < ${FEW} then int8range(lower(v_span) - 100, upper(v_span) + 1000) else v_span end;
end $$;

-- The values of a column in which null stands for an array of nothing but nulls.
create or replace function postrider.or_nulls(p_texts text[], p_count int) returns text[] language sql immutable
  as $$ select coalesce(p_texts, array_fill(null::text, array[p_count])) $$;
`;
