import type { Migration } from '../../db/schema-part.js';

export const oneQueue: Migration = {
  breaking: true,
  sql: `
-- A consumer had a queue of redeliveries beside its subscription's. Now it has one queue, on every transport.
do $$
declare
  c record;
  v_into postrider.queues;
begin
  for c in select id, queue_id, format('subscription:%s/%s.consumer.%s', domain, system, name) as name from postrider.consumers loop
    select * into v_into from postrider.queues where name = c.name;
    if not found then
      update postrider.queues set name = c.name where id = c.queue_id;
      continue;
    end if;
    update postrider.batches b
    set queue_id = v_into.id, position = position + v_into.last_position, lease = null,
      due_at = case when not exists (select from postrider.batches where queue_id = v_into.id and key = b.key) then due_at end
    where queue_id = c.queue_id;
    with old as (delete from postrider.queues where id = c.queue_id returning *)
    update postrider.queues q set last_position = q.last_position + old.last_position, size = q.size + old.size,
      due_at = least(q.due_at, old.due_at)
    from old where q.id = v_into.id;
    update postrider.consumers set queue_id = v_into.id where id = c.id;
  end loop;
end $$;

-- Crashes and lost connections are counted in the queue.
drop table postrider.consumer_trials, postrider.consumer_losses;

alter table postrider.dead_letters
  -- Where it is parked in its consumer's queue, if it holds its key.
  add position bigint,
  -- Its event has an ordering key.
  add keyed boolean not null default false;
update postrider.dead_letters d set keyed = true where (select key from postrider.messages where id = d.message_id) is not null;
create index dead_letters_loose on postrider.dead_letters (consumer_id) where keyed and position is null and message_id is not null;

alter table postrider.consumer_failures replica identity full;
alter table postrider.consumer_reprocessing replica identity full;`,
};
