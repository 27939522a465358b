import type { Migration } from '../../db/schema-part.js';

export const expiry: Migration = {
  sql: `
create index http_tokens_by_expiry on postrider.http_tokens (expires_at);
create index idempotency_keys_by_expiry on postrider.idempotency_keys (expires_at);`,
};
