import sql from 'sql-template-tag';
import { type Chore, sweep } from '../delivery/chores.js';
import type { Runtime } from '../runtime.js';
import { HOUR } from '../support/duration.js';

/** For a table whose rows each have an `expires_at`. */
export function expiryOf({ db }: Runtime, table: string): Chore {
  const expired = sql`expires_at <= (select postrider.now())`;
  return sweep(db, { name: `${table} expiry`, every: HOUR, table: `postrider.${table}`, expired, by: 'expires_at' });
}
