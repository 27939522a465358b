import type { Migration } from '../../../db/schema-part.js';

export const drained: Migration = {
  sql: `
alter table postrider.subscription_places
  add topic text collate "C",
  -- Nothing was unread there at the last look, and nothing has been published there since.
  add drained boolean not null default false,
  -- Names the latest look. A publish clears it, so that a look that it overlaps proves nothing.
  add look uuid;`,
};
