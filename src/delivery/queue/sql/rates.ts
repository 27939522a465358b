/** Rate limits that hold in any window, over all processes. */
export const RATES: string = `
-- Grants p_count if there is room for all of it, and up to p_spare more while there is plenty. What is granted may be
-- used for p_valid_for milliseconds. It counts until a window after that, and a little longer, as the call that it
-- allows begins a moment later. That time is rounded up, so that a limit has at most about a hundred entries.
-- p_unused gives back part of the grant that counts until p_unused_until.
create or replace function postrider.use_rate(p_name text, p_max int, p_per float8, p_count int, p_spare int default 0,
  p_valid_for float8 default 0, p_unused int default 0, p_unused_until float8 default 0,
  out o_room int, out o_wait float8, out o_granted int, out o_until float8) language plpgsql as $$
declare
  c_step constant float8 := p_per / 100;
  c_margin constant float8 := least(1000, p_per / 20);
  r postrider.rate_limits;
  v_now float8;
begin
  if p_count > 0 then perform pg_advisory_xact_lock(hashtext('postrider rate'), hashtext(p_name)); end if;
  v_now := postrider.epoch_milliseconds(postrider.now());
  -- No grant counts for so long, unless the clock was ahead or the window has been shortened.
  update postrider.rate_limits set untils = array(select least(unnest(untils), v_now + p_per))
  where name = p_name and v_now + p_per + c_step + 120000 < any (untils);
  select array_agg(until order by until), array_agg(used order by until), p_max - coalesce(sum(used), 0)
  into r.untils, r.uses, o_room
  from (
    select until, greatest(0, sum(used) - case when until = p_unused_until then p_unused else 0 end)::int as used
    from postrider.rate_limits l, unnest(l.untils, l.uses) e(until, used) where name = p_name and until > v_now group by 1) live;
  o_wait := coalesce((
    select min(until) - v_now from (
      select until, sum(used) over (order by until) as freed from unnest(r.untils, r.uses) e(until, used)) e
    where o_room < greatest(p_count, 1) and o_room + freed >= greatest(p_count, 1)), 0);
  o_room := greatest(o_room, 0);
  o_granted := case when p_count > o_room then 0 else p_count + least(p_spare, (o_room - p_count) / 16) end;
  o_until := ceil((v_now + p_valid_for + p_per + c_margin) / c_step) * c_step;
  if o_granted = 0 and p_unused = 0 then return; end if;
  insert into postrider.rate_limits values (p_name, r.untils || o_until, r.uses || o_granted)
  on conflict (name) do update set untils = excluded.untils, uses = excluded.uses;
end $$;

-- When the last use of a limit stops counting.
create or replace function postrider.rate_used_until(p_name text) returns timestamptz language sql stable
  as $$ select to_timestamp(untils[cardinality(untils)] / 1000) from postrider.rate_limits where name = p_name $$;
`;
