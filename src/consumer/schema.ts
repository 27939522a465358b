import type { SchemaPart } from '../db/schema-part.js';
import { CLAIM } from './claim.js';
import { tables } from './migrations/001-tables.js';
import { oneQueue } from './migrations/002-one-queue.js';
import { accounting } from './migrations/003-accounting.js';
import { erasure } from './migrations/004-erasure.js';
import { carriers } from './migrations/005-carriers.js';
import { expiry } from './migrations/006-expiry.js';
import { DEAD_LETTERS } from './sql/dead-letters.js';
import { ERASURE } from './sql/erasure.js';
import { INBOX } from './sql/inbox.js';
import { NAMES } from './sql/names.js';
import { OWED } from './sql/owed.js';
import { REBUILDS } from './sql/rebuilds.js';
import { TYPES } from './sql/types.js';

export const consumerSchema: SchemaPart = {
  name: 'consumer',
  migrations: [tables, oneQueue, accounting, erasure, carriers, expiry],
  functions: [NAMES, REBUILDS, CLAIM, INBOX, DEAD_LETTERS, TYPES, OWED, ERASURE],
};
