import { ERASED_BODY } from '../../event/message.js';
import { APPEND_INTERVAL } from './appending.js';
import { SKIPS } from './selection.js';

export const AUDIT: string = `
-- What each subscription is owed of the events routed since a time, by where each event is now. It is one statement, so
-- that one snapshot sees an event on its way in exactly one place. The planner cannot know how long the arrays are,
-- and would choose nested loops.
create or replace function postrider.audit_webhooks(p_registry text, p_router bigint, p_since timestamptz)
returns table (subscription_id uuid, place text, events bigint, first_ids text[])
language sql stable set work_mem = '256MB' set jit = off set enable_mergejoin = off set enable_nestloop = off as $$
  with routed as (select message_id, routing_id from postrider.routed_since(p_registry, p_since)),
  -- What the topic or the router's queue has that the router has no record of. Unless it is yet to be read, it was lost.
  unrouted as (
    select message_id, bool_or(waits) as waits, max(published_at) as published_at from (
      select unnest(l.message_ids), l.position > s.cursor, l.published_at
      from postrider.subscriptions s join postrider.log l using (topic_id) where s.queue_id = p_router and l.published_at >= p_since
      union all select message_id, true, null from postrider.queued(p_router)) t(message_id, waits, published_at)
    where not exists (select from routed where routed.message_id = t.message_id) group by 1),
  judged as (
    select id, unnest(selection_ids) as selection_id
    from postrider.webhook_routings where registry = p_registry and routed_at >= p_since - ${APPEND_INTERVAL}),
  -- Each kind of message is judged once for each selection.
  kinds as (
    select j.selection_id, m.type, postrider.webhook_majors(m.versions) as majors, array_agg(m.id) as message_ids
    -- "offset 0" keeps messages from being paired with selections by their organization alone.
    from (
      select r.routing_id, m.* from routed r join postrider.messages_between(0) m on m.id = r.message_id
      where m.id >= (select min(message_id) from routed) and m.addressed_to is null offset 0) m
      join (
        select j.*, s.organization, s.types, s.prefixes, s.filter
        from judged j join postrider.webhook_selections s on s.id = j.selection_id offset 0) j
      on (j.id, j.organization) = (m.routing_id, m.organization)
    where case when m.type = any (j.types) or m.type ^@ any (j.prefixes)
      then j.filter is null or postrider.webhook_filter_passes(j.filter, m.subject, m.body) end
    group by 1, 2, 3),
  owed as (
    select s.subscription_id, unnest(k.message_ids) as message_id, false as waits
    from kinds k join postrider.webhook_selections s on s.id = k.selection_id
    where postrider.webhook_skips_kind(s, k.type, k.majors, null) is null
    union all
    select s.subscription_id, m.id, u.waits
    from unrouted u cross join postrider.message(u.message_id) m
      join postrider.webhook_selections s on s.registry = p_registry and s.organization = m.organization
    where case when u.waits then s.until is null else s.since <= u.published_at and coalesce(s.until > u.published_at, true) end
      and m.addressed_to is null and ${SKIPS} is null),
  -- The lowest rank counts: an event that was delivered is handled, although a redelivery of it waits.
  seen as (
    select subscription_id, unnest(message_ids) as message_id, 1 as rank
    from postrider.webhook_attempts where succeeded and recorded_at >= p_since
    -- What was appended to an older row has an age below zero.
    union all select subscription_id, u.id, 1 from postrider.webhook_attempts, unnest(message_ids, ages, durations) u(id, age, duration)
    where succeeded and recorded_at >= p_since - ${APPEND_INTERVAL} and recorded_at < p_since
      and recorded_at + postrider.milliseconds(duration - age + 2) >= p_since
    union all select w.id, q.message_id, 2
    from postrider.webhook_subscriptions w, postrider.queued(w.queue_id) q where w.registry = p_registry
    union all select f.subscription_id, f.message_id, 3
    from postrider.webhook_failures f join postrider.webhook_subscriptions w on w.id = f.subscription_id where f.undelivered
    union all select subscription_id, unnest(message_ids), 4 from postrider.webhook_attempts
    where not succeeded and recorded_at >= p_since and causes[1] = 'erased'),
  placed as (
    select subscription_id, message_id, min(rank) as rank, bool_or(owed) as owed from (
      select subscription_id, message_id, case when waits then 2 end as rank, true as owed from owed
      union all select subscription_id, message_id, rank, false from seen) t group by 1, 2),
  -- A redelivery is another message, so what is not delivered or waiting as itself is looked for by its identity.
  copies as (
    select p.subscription_id, m.source, m.event_id, min(p.rank) as rank,
      bool_or(m.body = '${ERASED_BODY}' and not postrider.is_webhook_test(m.addressed_to, m.type, m.event_id)) as erased
    from placed p cross join postrider.message(p.message_id) m where not p.owed group by 1, 2, 3),
  found as (
    select subscription_id, rank, null as event_id from placed where owed and rank <= 2
    -- An erased event has no organization any more, so only what became of it shows that it was owed.
    union all select subscription_id, rank, null from copies where erased
    union all
    select p.subscription_id, least(p.rank, c.rank), m.event_id
    from placed p cross join postrider.message(p.message_id) m
      left join copies c on (c.subscription_id, c.source, c.event_id) = (p.subscription_id, m.source, m.event_id)
    where p.owed and coalesce(p.rank, 4) > 2)
  select subscription_id, coalesce((array['handled', 'waiting', 'deadLetters', 'erased'])[rank], 'unaccounted'), count(*),
    (array_agg(event_id) filter (where rank is null))[1:100]
  from found group by subscription_id, rank
$$;
`;
