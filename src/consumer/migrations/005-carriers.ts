import type { Migration } from '../../db/schema-part.js';

export const carriers: Migration = {
  sql: `
-- Which of an emit's versions stands for it with a consumer whose broker brings them all.
create table postrider.carriers (
  -- The replay or the redelivery after which it was chosen, or the epoch.
  round timestamptz not null,
  key uuid not null,
  consumer_id int not null references postrider.consumers on delete cascade,
  type text collate "C" not null,
  primary key (consumer_id, key)
);`,
};
