import type { Migration } from '../../db/schema-part.js';

export const growingRows: Migration = {
  breaking: true,
  sql: `
-- Events that come one by one are appended to a recent row. It grows in place if its page has room for a few of its versions.
alter table postrider.webhook_attempts set (fillfactor = 65);
alter table postrider.webhook_routings set (fillfactor = 65), drop internal_types,
  -- Microseconds from routed_at to the routing of each message. Null if nothing was appended.
  add delays int[];

-- The latest drop of undelivered events, and how many went in it.
alter table postrider.webhook_subscriptions add dropped_at timestamptz, add dropped_last int;
create index webhook_subscriptions_dropped on postrider.webhook_subscriptions (registry, dropped_at) where dropped_at is not null;`,
};
