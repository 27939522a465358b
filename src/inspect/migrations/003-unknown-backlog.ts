import type { Migration } from '../../db/schema-part.js';

export const unknownBacklog: Migration = {
  sql: `
-- A broker did not report its share, so the consumers' backlog is only a lower bound.
alter table postrider.activity add consumer_unknown boolean not null default false;`,
};
