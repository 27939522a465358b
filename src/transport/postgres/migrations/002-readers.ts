import type { Migration } from '../../../db/schema-part.js';

export const readers: Migration = {
  breaking: true,
  sql: `
-- In 0.1.0 a function filled the column, which tied the table to that function.
alter table postrider.log alter message_span drop expression if exists;

-- A span and its index would be a third of a row with one message, so that row is found by the message's id.
alter table postrider.log alter message_span drop not null;
drop index postrider.log_by_span;
create index log_by_span on postrider.log using gist (message_span) where size > 1;
create index log_by_message on postrider.log ((message_ids[1])) where size = 1;

-- Its reader can do without what expires unread. For any other, that moves to its queue. 0.1.0 did not say which.
alter table postrider.subscriptions rename handles_gaps to rebuilds;
update postrider.subscriptions set rebuilds = false;
alter table postrider.subscriptions
  -- Its reader can look up the other versions of an emit, so it needs only one of them.
  add one_version boolean not null default false,
  -- Up to this position it has read before, and now wants only these types.
  add again_through bigint not null default 0,
  add again_types text[];

-- Tells this database from any other broker, also after a restore or under another URL.
create table postrider.database_identity (id uuid primary key);
insert into postrider.database_identity values (gen_random_uuid());

-- The brokers elsewhere at which a subscription may have unread messages. It is named as its queue is.
create table postrider.subscription_places (
  subscription text collate "C" not null,
  id text collate "C" not null,
  label text not null,
  primary key (subscription, id)
);`,
};
