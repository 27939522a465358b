import type { Migration } from '../../db/schema-part.js';

export const expiry: Migration = {
  sql: `
create index spare_versions_by_time on postrider.spare_versions (stored_at);
create index consumer_failures_by_time on postrider.consumer_failures (failed_at);
create index earlier_handlings_by_time on postrider.earlier_handlings (handled_at);
create index dead_letters_closed on postrider.dead_letters (closed_at) where message_id is null;`,
};
