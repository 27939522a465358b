import { INDEXES_ONLY } from '../../db/schema-part.js';
import { APPEND_INTERVAL, FEW } from './appending.js';
import { SKIPS } from './selection.js';

export const ROUTING: string = `
-- Notes the version in which a pattern first brings each event, and keeps to it. That is the version which the catalogue
-- promised, or an older one if that is not published yet. With no promise it is the newest, or for 0.1.0's the oldest.
-- Any version of an emit decides for all, as a change between two of them would bring both or neither.
create or replace function postrider.learn_webhook_versions(p_selections bigint[], p_ids bigint[])
returns void language plpgsql ${INDEXES_ONLY} as $$
begin
  insert into postrider.webhook_versions
  select distinct on (s.id, m.name) s.id, m.name, least(m.major, (s.versions ->> m.name)::int)
  from (
    select *, postrider.event_name(type) as name, postrider.webhook_major(type) as major from (
      select distinct organization, postrider.webhook_majors(versions) as versions,
        coalesce(postrider.event_name(type) || '.v' || substring(entry from '^(\\d{1,9}):'), type) as type
      from postrider.messages_at(p_ids) left join string_to_table(versions, ' ') entry on true
      where addressed_to is null) m) m
    join postrider.webhook_selections s on s.id = any (p_selections) and s.organization = m.organization
  where m.major is not null and m.type ^@ any (s.prefixes) and m.type <> all (s.types)
    and not exists (select from postrider.webhook_versions v where v.selection_id = s.id and v.name = m.name)
    and case when s.versions is null then m.versions is not null
      when not s.versions ? m.name then true
      when m.versions is null then m.major <= (s.versions ->> m.name)::int
      else postrider.webhook_takes_version(s, m.type, m.versions) end
  order by s.id, m.name, m.versions is not null, case when m.versions is null or s.versions is null then m.major else -m.major end
  on conflict do nothing;
end $$;

-- Each message that was routed since a time, with its row and its place there.
create or replace function postrider.routed_since(p_registry text, p_since timestamptz)
returns table (routing_id bigint, message_id bigint, n int, routed_at timestamptz, origin text, selection_ids bigint[])
language sql stable as $$
  select id, message_id, n, case when delay is null then routed_at else routed_at + delay * interval '1 microsecond' end,
    origin, selection_ids
  from (
    select id, origin, selection_ids, routed_at, unnest(message_ids), generate_series(1, cardinality(message_ids)), unnest(delays)
    from postrider.webhook_routings where registry = p_registry and routed_at >= p_since - ${APPEND_INTERVAL})
    r(id, origin, selection_ids, routed_at, message_id, n, delay)
  where routed_at >= p_since or routed_at + delay * interval '1 microsecond' >= p_since
$$;

create or replace function postrider.record_routing(p_registry text, p_selections bigint[], p_ids bigint[]) returns void
language plpgsql ${INDEXES_ONLY} as $$
declare
  v_now timestamptz := postrider.now();
  v_span int8range := postrider.span(p_ids);
begin
  if cardinality(p_ids) < ${FEW} then
    update postrider.webhook_routings
    set message_ids = message_ids || p_ids, delays = coalesce(delays, array_fill(0, array[cardinality(message_ids)]))
      || array_fill((extract(epoch from v_now - routed_at) * 1000000)::int, array[cardinality(p_ids)])
    where ctid = (
      select ctid from (
        select ctid, * from postrider.webhook_routings
        where registry = p_registry and routed_at between v_now - ${APPEND_INTERVAL} and v_now order by routed_at desc limit 16) recent
      where origin = 'topic' and message_span @> v_span and selection_ids = p_selections and cardinality(message_ids) < 56 limit 1);
    if found then return; end if;
  end if;
  insert into postrider.webhook_routings (routed_at, registry, origin, selection_ids, message_ids, message_span)
  values (v_now, p_registry, 'topic', p_selections, p_ids, postrider.span_with_room(p_ids));
end $$;

-- Adds messages to the queues of the subscriptions that are owed them, and records by which selections that was judged.
-- It sorts them into kinds, and judges each kind once. Only a filter makes it read a payload.
create or replace function postrider.route_webhooks(p_registry text, p_ids bigint[]) returns void
language plpgsql ${INDEXES_ONLY} as $$
declare
  c_batch_bytes constant int := 1024 * 1024;
  v_kinds record;
  v_selections bigint[];
  v_patterns bigint[];
  v record;
begin
  -- An array cannot hold arrays of different lengths, so each kind's places in p_ids are kept as text.
  select array_agg(organization) as organizations, array_agg(type) as types, array_agg(majors) as majors,
    array_agg(addressed_to) as addressees, array_agg(keyed) as keyed, array_agg(bytes) as bytes,
    array_agg(places::text) as places, array_agg(p_ids[places[1]]) as samples
  into v_kinds from (
    select organization, type, postrider.webhook_majors(versions) as majors, addressed_to,
      bool_or(key is not null) as keyed, sum(octet_length(body)) as bytes, array_agg(n::int) as places
    from unnest(p_ids) with ordinality u(id, n), postrider.message(u.id) m group by 1, 2, 3, 4) kinds;
  select coalesce(array_agg(s.id order by s.id), '{}'), array_agg(s.id) filter (where s.prefixes <> '{}' and w.sender = 'postrider')
  into v_selections, v_patterns
  from postrider.webhook_selections s, lateral (select sender from postrider.webhook_subscriptions where id = s.subscription_id offset 0) w
  where s.organization = any (v_kinds.organizations) and s.registry = p_registry and s.until is null;
  perform postrider.record_routing(p_registry, v_selections, p_ids);
  if v_selections = '{}' then return; end if;
  if v_patterns is not null then perform postrider.learn_webhook_versions(v_patterns, v_kinds.samples); end if;

  -- Queues are locked in the order of their ids, so that two routers cannot deadlock.
  for v in
    select w.queue_id, w.ordered and owed.keyed as keyed, owed.ids, owed.bytes from (
      select subscription_id, array_agg(p_ids[n] order by n) as ids, sum(bytes) filter (where place = 1) as bytes, bool_or(keyed) as keyed
      from (
        select s.subscription_id, k.keyed, k.bytes, case when s.filter is null or k.addressed_to is not null then k.places::int[] else array(
          select n from unnest(k.places::int[]) n, postrider.message(p_ids[n]) m
          where postrider.webhook_filter_passes(s.filter, m.subject, m.body)) end as places
        from unnest(v_kinds.organizations, v_kinds.types, v_kinds.majors, v_kinds.addressees, v_kinds.keyed, v_kinds.bytes, v_kinds.places)
          k(organization, type, majors, addressed_to, keyed, bytes, places)
          join postrider.webhook_selections s on s.id = any (v_selections) and s.organization = k.organization
        where postrider.webhook_skips_kind(s, k.type, k.majors, k.addressed_to) is null offset 0) taken,
        unnest(places) with ordinality u(n, place)
      group by 1) owed,
      lateral (select * from postrider.webhook_subscriptions where id = owed.subscription_id and sender = 'postrider' offset 0) w
    order by w.queue_id
  loop
    perform postrider.enqueue(v.queue_id, v.ids, p_ordered => v.keyed, p_bytes => case when v.bytes <= c_batch_bytes then v.bytes::int end),
      postrider.wake_queue(v.queue_id);
  end loop;
end $$;

-- Queues the retained events that the subscription would be owed now, but whose type it did not have when they were routed.
create or replace function postrider.backfill_webhook(p_queue bigint, p_since timestamptz, p_extension text) returns int
language plpgsql as $$
declare
  w postrider.webhook_subscriptions;
  s postrider.webhook_selections;
  v_own bigint[];
  v_ids bigint[];
begin
  -- A second call waits here, and then finds the first one's record.
  perform pg_advisory_xact_lock(hashtext('postrider backfill'), hashtext(p_queue::text));
  select * into w from postrider.webhook_subscriptions where queue_id = p_queue;
  select * into s from postrider.webhook_selections where subscription_id = w.id and until is null;
  if not found then return 0; end if;
  v_own := array(select id from postrider.webhook_selections where subscription_id = w.id order by id);
  v_ids := array(
    select min(m.id)
    from postrider.routed_since(w.registry, p_since) r cross join postrider.message(r.message_id) m
      left join postrider.webhook_selections had on had.id = any (v_own) and (had.id = any (r.selection_ids)
        or r.origin = 'upgrade' and had.id = v_own[1] and m.stored_at >= w.created_at)
    where m.stored_at >= p_since and m.organization = w.organization and m.addressed_to is null
    group by m.source, m.event_id
    having not coalesce(bool_or(m.type = any (had.types) or m.type ^@ any (had.prefixes)), false)
    order by min(r.routed_at), min(array[r.routing_id, r.n]));
  if w.sender = 'postrider' then perform postrider.learn_webhook_versions(array[s.id], v_ids); end if;
  v_ids := array(
    select m.id from unnest(v_ids) with ordinality u(id, n), postrider.message(u.id) m where ${SKIPS} is null order by n);
  if v_ids = '{}' then return 0; end if;

  insert into postrider.webhook_routings (routed_at, registry, origin, selection_ids, message_ids, message_span)
  select postrider.now(), w.registry, 'backfill', array[s.id], array_agg(id), postrider.span(array_agg(id))
  from unnest(v_ids) with ordinality u(id, n) group by n / 1000;
  -- Google's subscription takes only what is addressed to it.
  if w.sender <> 'postrider' then
    v_ids := array(select postrider.addressed_copy(id, w.id, p_extension) from unnest(v_ids) id);
  end if;
  perform postrider.enqueue(p_queue, v_ids, p_ordered => w.ordered), postrider.wake_queue(p_queue);
  return cardinality(v_ids);
end $$;
`;
