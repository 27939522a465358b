import { INDEXES_ONLY } from '../../db/schema-part.js';

export const ERASURE: string = `
-- Ends what a consumer has yet to do for these blank messages. p_keys has the inbox key of each.
-- One that is in a handler's hands is left to it. "+ 0" and "offset 0" keep the planner from reading all the rows of a
-- consumer that is newer than the statistics.
create or replace function postrider.erase_for_consumer(p_consumer int, p_ids bigint[], p_keys uuid[],
  out o_discarded int, out o_errors int) language plpgsql ${INDEXES_ONLY} as $$
declare
  v_queue bigint := (select queue_id from postrider.consumers where id = p_consumer);
  v_span int8range := postrider.span(p_ids);
  v_waiting bigint[];
  v_in_hand bigint[];
  v_letters bigint[];
  v_owed bigint[];
  v_keys uuid[];
begin
  perform postrider.lock_queue(v_queue);
  select array_agg(message_id) filter (where not in_hand), array_agg(message_id) filter (where in_hand)
  into v_waiting, v_in_hand from postrider.holders(p_ids, v_queue);
  select array_agg(id), array_agg(message_id) into v_letters, v_owed
  from postrider.dead_letters where consumer_id + 0 = p_consumer and message_id = any (p_ids);
  v_owed := v_owed || v_waiting || array(
    select unnest(postrider.wanted_in(s, l)) from postrider.subscriptions s
    join postrider.log_between(lower(v_span), upper(v_span) - 1) l using (topic_id)
    where s.queue_id = v_queue and l.position > s.cursor intersect select unnest(p_ids));
  v_keys := array(
    select key from unnest(p_ids, p_keys) e(id, key) group by key
    having bool_or(id in (select unnest(v_owed))) and not bool_or(id in (select unnest(v_in_hand)))
      and not exists (select from postrider.inbox i where i.consumer_id = p_consumer and i.key = e.key));
  o_discarded := cardinality(v_keys);
  perform postrider.close_in_inbox(p_consumer, v_keys, 'erased');
  if v_letters is not null then perform postrider.close_dead_letters(v_queue, v_letters, 'erased'); end if;
  if v_waiting is not null then
    perform postrider.dequeue_messages(v_queue, v_waiting, true), postrider.wake_queue(v_queue);
  end if;
  update postrider.consumer_failures set error = 'erased', selectors = null
  where error <> 'erased' and ctid = any (array(
    select f.ctid from unnest(p_keys) k,
      lateral (select ctid from postrider.consumer_failures where consumer_id = p_consumer and key = k offset 0) f));
  get diagnostics o_errors = row_count;
end $$;
`;
