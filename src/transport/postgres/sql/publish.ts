import { INDEXES_ONLY } from '../../../db/schema-part.js';
import { outboundQueueName } from '../../outlet.js';

export const PUBLISH: string = `
create or replace function postrider.topic_id(p_domain text, p_name text) returns int language plpgsql as $$
declare
  v_id int;
begin
  loop
    select id into v_id from postrider.topics where domain = p_domain and name = p_name;
    if found then return v_id; end if;
    insert into postrider.topics (domain, name) values (p_domain, p_name) on conflict do nothing;
  end loop;
end $$;

-- A type without its version.
create or replace function postrider.event_name(p_type text) returns text language sql immutable
  as $$ select left(p_type, -1 - length(split_part(p_type, '.', -1))) $$;

create or replace function postrider.topic_head(p_topic int) returns bigint language plpgsql stable ${INDEXES_ONLY} as $$
begin
  return coalesce(
    (select position + size - 1 from postrider.log where topic_id = p_topic order by position desc limit 1),
    (select expired_through from postrider.topics where id = p_topic));
end $$;

-- The rows of all logs that reach into a range of message ids.
create or replace function postrider.log_between(p_first bigint, p_last bigint) returns setof postrider.log
language sql stable as $$
  select * from postrider.log where size > 1 and message_span && int8range(p_first, p_last, '[]')
  union all
  select * from postrider.log where size = 1 and message_ids[1] between p_first and p_last
$$;

-- The row lists the messages' types, which are looked up unless they are given. Readers that want every type need no list.
create or replace function postrider.publish(p_domain text, p_topic text, p_ids bigint[], p_bytes int,
  p_keyed boolean, p_types text[] default null, p_list_types boolean default true)
returns void language plpgsql as $$
declare
  v_topic int;
begin
  if coalesce(cardinality(p_ids), 0) = 0 then return; end if;
  v_topic := postrider.topic_id(p_domain, p_topic);
  if not p_list_types then
    p_types := null;
  elsif p_types is null then
    p_types := array(select distinct type from postrider.messages_at(p_ids));
  end if;
  -- Held until commit, so positions become visible in order and a cursor can skip nothing.
  perform pg_advisory_xact_lock(hashtext('postrider topic'), v_topic);
  insert into postrider.log (topic_id, position, published_at, bytes, keyed, types, message_ids, message_span)
  values (v_topic, postrider.topic_head(v_topic) + 1, postrider.now(), p_bytes, p_keyed, p_types, p_ids,
    case when cardinality(p_ids) > 1 then postrider.span(p_ids) end);
  -- Readers of a few events listen for their names, so that one which nobody wants wakes nobody.
  perform postrider.wake(concat_ws('/', p_domain, p_topic, left(postrider.event_name(type), 200)))
  from unnest(p_types || null::text) type;
end $$;

-- The way out of a system, described in outlet.ts. Nothing may overtake what waits in the queue.
create or replace function postrider.send(p_source text, p_topic text, p_direct boolean, p_ids bigint[],
  p_bytes int default null, p_keyed boolean default true, p_types text[] default null, p_list_types boolean default true)
returns void language plpgsql as $$
declare
  v_queue text := format('${outboundQueueName('%s', '%s')}', p_source, p_topic);
begin
  if coalesce(cardinality(p_ids), 0) = 0 then return; end if;
  if p_direct and not postrider.has_work(v_queue) then
    perform postrider.publish(p_domain => split_part(p_source, '/', 3), p_topic => p_topic, p_ids => p_ids,
      p_bytes => coalesce(p_bytes, (select sum(octet_length(body))::int from postrider.messages_at(p_ids))),
      p_keyed => p_keyed, p_types => p_types, p_list_types => p_list_types);
  else
    perform postrider.enqueue(postrider.ensure_queue(v_queue), p_ids, p_ordered => p_keyed, p_bytes => p_bytes),
      postrider.wake(v_queue);
  end if;
end $$;
`;
