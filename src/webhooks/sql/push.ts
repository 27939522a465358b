import { INDEXES_ONLY } from '../../db/schema-part.js';

export const PUSH: string = `
-- The queues with work due within two seconds, which outlasts a rate limit's window, or else the next that will have
-- some. It reads the start of one index, in which idle, paused and pull queues do not appear. It is a function so that
-- its plan is kept: planning took six times as long as running it.
create or replace function postrider.next_webhooks(p_registry text, p_family text, p_except bigint[], p_except_organizations text[],
  p_reliability int, p_limit int)
returns table (queue bigint, generation int, reliability int, due_in float8, paced boolean) language plpgsql ${INDEXES_ONLY} as $$
declare
  v_now timestamptz := postrider.now();
  v_soon timestamptz := v_now + interval '2 seconds';
  v_first timestamptz := (select ready_at from postrider.family_queues(p_family) where id <> all (p_except) order by ready_at limit 1);
begin
  if v_first is null then return; end if;
  return query
  select q.id, (select postrider.signing_generation(p_registry, v_now)), s.reliability, date_part('epoch', q.ready_at - v_now) * 1000,
    s.rate_limit is not null and q.due_at <= v_now and q.not_before <= v_soon
  from postrider.family_queues(p_family) q, lateral (
    select organization, rate_limit,
      case when health -> 'failing' is not null then 0 when health -> 'acceptedAt' is null then 1 else 2 end as reliability
    from postrider.webhook_subscriptions where queue_id = q.id offset 0) s
  where q.id <> all (p_except) and q.ready_at <= greatest(v_soon, v_first)
    and s.reliability >= p_reliability and s.organization <> all (p_except_organizations)
  order by q.ready_at limit p_limit;
end $$;

-- A take notices that the clock has gone back, but a family's job takes only from queues that look due. An endpoint's
-- health is all times by the wrong clock, so it begins afresh. True if there was such a queue.
create or replace function postrider.follow_webhook_clock(p_family text, p_duration float8) returns boolean language plpgsql as $$
declare
  v_now timestamptz := postrider.now();
  v_queue bigint;
begin
  for v_queue in
    select q.id from postrider.family_queues(p_family) q, postrider.queue_state(q.id) state
    where state.taken_at > v_now + interval '10 seconds' order by q.id
  loop
    perform postrider.lock_queue(v_queue);
    perform postrider.hold_queue(v_queue, not_before - (taken_at - v_now)) from postrider.queue_state(v_queue) where taken_at > v_now;
    perform postrider.follow_clock(v_queue, v_now, p_duration);
    update postrider.webhook_subscriptions
    set health = jsonb_build_object('resetAt', postrider.epoch_milliseconds(v_now)), urgent_through = null where queue_id = v_queue;
  end loop;
  return found;
end $$;

-- A take that honours pauses, changes, the rate limit and trial requests, for all processes at once.
create or replace function postrider.take_webhook(p_queue bigint, p_limit int, p_duration float8, p_revision int,
  p_timeout float8, out o_lease uuid, out o_bytes int, out o_next_in float8)
language plpgsql ${INDEXES_ONLY} as $$
declare
  v_now timestamptz;
  s postrider.webhook_subscriptions;
  v_trials int;
  v_urgent int;
  v_rate record;
  v_held_until timestamptz;
begin
  perform postrider.lock_queue(p_queue);
  select * into s from postrider.webhook_subscriptions where queue_id = p_queue;
  v_now := postrider.now();
  v_held_until := to_timestamp((s.health ->> 'heldUntil')::float8 / 1000);
  if s.revision is distinct from p_revision or (select not_before from postrider.queue_state(p_queue)) > v_now then
    -- The sender looks again, and finds out which.
    o_next_in := 0;
    return;
  end if;

  -- Each request uses the limit itself. This only keeps a backlog from being taken and put back.
  if s.rate_limit is not null then
    v_rate := postrider.use_rate(p_name => s.id::text, p_max => s.rate_limit, p_per => 1000, p_count => 0);
    if v_rate.o_room = 0 then
      perform postrider.hold_queue(p_queue, v_now + postrider.milliseconds(v_rate.o_wait));
      o_next_in := 0;
      return;
    end if;
    p_limit := least(p_limit, v_rate.o_room);
  end if;

  if s.urgent_through is not null then
    v_urgent := postrider.count_due(p_queue, p_limit, s.urgent_through);
    if v_urgent = 0 then
      update postrider.webhook_subscriptions set urgent_through = null where id = s.id;
      if v_held_until > v_now then
        perform postrider.hold_queue(p_queue, v_held_until);
        o_next_in := 0;
        return;
      end if;
    end if;
  end if;

  if v_urgent > 0 then
    p_limit := least(p_limit, v_urgent);
  elsif s.health #> '{failing,trials}' is not null then
    v_trials := (s.health #>> '{failing,trials}')::int + coalesce((s.health #>> '{failing,searches}')::int, 0);
    p_limit := 1;
    -- Trials are in turn the newest event and one from a new part of the queue, so that bad ones do not hide that the
    -- endpoint works. Multiples of the golden ratio spread evenly.
    perform postrider.put_first(p_queue, array[
      postrider.single_out(p_queue, case when v_trials % 2 = 0 then 1 else (v_trials / 2 * 0.618034) % 1 end)]);
  end if;
  select * into o_lease, o_bytes, o_next_in from postrider.take(p_queue, p_limit, p_duration);
  if o_lease is null or v_trials is null then return; end if;
  perform postrider.hold_queue(p_queue, v_now + postrider.milliseconds(p_timeout + p_duration));
  o_next_in := 0;
end $$;

-- False if another process or the owner has changed the subscription since its health was read.
create or replace function postrider.save_health(p_queue bigint, p_revision int, p_from jsonb, p_to jsonb,
  p_hold_until float8 default null) returns boolean language plpgsql as $$
begin
  perform postrider.lock_queue(p_queue);
  update postrider.webhook_subscriptions set health = p_to, urgent_through = case when p_hold_until is null then urgent_through end
  where queue_id = p_queue and revision = p_revision and health = p_from;
  if not found then return false; end if;
  if p_hold_until is not null then perform postrider.hold_queue(p_queue, to_timestamp(p_hold_until / 1000)); end if;
  return true;
end $$;

-- Sends these batches next, and despite a hold on the endpoint. The hold returns for the rest.
create or replace function postrider.hasten_webhook(p_queue bigint, p_positions bigint[]) returns void language plpgsql as $$
declare
  v_first timestamptz := postrider.put_first(p_queue, p_positions);
  v_health jsonb;
begin
  update postrider.webhook_subscriptions set urgent_through = greatest(urgent_through, v_first)
  where queue_id = p_queue and v_first is not null returning health into v_health;
  if (v_health ->> 'heldUntil')::float8 > postrider.epoch_milliseconds(postrider.now()) or v_health #> '{failing,trials}' is not null then
    perform postrider.hold_queue(p_queue, null);
  end if;
  perform postrider.wake_queue(p_queue);
end $$;
`;
