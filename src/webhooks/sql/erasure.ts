export const ERASURE: string = `
-- Returns how many it removed. "is true" makes a hash of the ids, where a join would go through them for each row.
create or replace function postrider.erase_excerpts(p_ids bigint[]) returns int language plpgsql as $$
declare
  r record;
  v_span int8range := postrider.span(p_ids);
  v_count int := 0;
begin
  for r in
    select subscription_id, succeeded, id, message_ids, excerpts from postrider.webhook_attempts a
    where message_span && v_span and excerpts is not null
      and exists (select from unnest(message_ids, excerpts) u(id, excerpt) where (excerpt is not null and u.id in (select unnest(p_ids))) is true)
    order by 1, 2, 3 for update
  loop
    update postrider.webhook_attempts set excerpts = array(
      select case when u.id not in (select unnest(p_ids)) then excerpt end
      from unnest(r.message_ids, r.excerpts) with ordinality u(id, excerpt, n) order by n)
    where (subscription_id, succeeded, id) = (r.subscription_id, r.succeeded, r.id);
    v_count := v_count + (
      select count(excerpt) from unnest(r.message_ids, r.excerpts) u(id, excerpt) where u.id in (select unnest(p_ids)));
  end loop;
  return v_count;
end $$;

-- Takes blank messages out of a subscription's queue and failures, notes that in its history, and returns how many
-- there were. The subscription may be deleted. Only their holder may take those that are in hand.
create or replace function postrider.erase_for_webhook(p_subscription uuid, p_ids bigint[], p_in_hand_too boolean)
returns int language plpgsql as $$
declare
  v_queue bigint := (select queue_id from postrider.webhook_subscriptions where id = p_subscription);
  v_waiting bigint[];
  v_ids bigint[];
begin
  if postrider.lock_queue(v_queue) then
    v_waiting := array(select message_id from postrider.holders(p_ids, v_queue) where p_in_hand_too or not in_hand);
    perform postrider.dequeue_messages(v_queue, v_waiting, true), postrider.wake_queue(v_queue);
  end if;
  with closed as (
    delete from postrider.webhook_failures where subscription_id = p_subscription and message_id = any (p_ids)
    returning message_id, undelivered)
  select array(select message_id from closed where undelivered union select unnest(v_waiting)) into v_ids;
  if v_ids <> '{}' then
    perform postrider.record_attempts(p_subscription => p_subscription, p_succeeded => false, p_message_ids => v_ids,
      p_attempts => array_fill(0, array[cardinality(v_ids)]), p_causes => array_fill('erased'::text, array[cardinality(v_ids)]),
      p_excerpts => null);
  end if;
  return cardinality(v_ids);
end $$;
`;
