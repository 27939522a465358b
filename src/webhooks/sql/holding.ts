const between = (table: string): string => `
create or replace function postrider.${table}_between(p_first bigint, p_last bigint) returns setof postrider.${table}
language sql stable as $$ select * from postrider.${table} where message_span && int8range(p_first, p_last, '[]') $$;`;

/** By these, message expiry finds the rows of history that reach into a range of message ids. */
export const HOLDING: string = between('webhook_attempts') + between('webhook_routings');
