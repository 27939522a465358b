import type { Migration } from '../../db/schema-part.js';

export const expiry: Migration = {
  sql: 'create index caller_event_ids_by_time on postrider.caller_event_ids (used_at);',
};
