import type { SchemaPart } from '../../db/schema-part.js';
import { tables } from './migrations/001-tables.js';
import { messageColumns } from './migrations/002-message-columns.js';
import { erasure } from './migrations/003-erasure.js';
import { expiry } from './migrations/004-expiry.js';
import { ADDING } from './sql/adding.js';
import { EDITING } from './sql/editing.js';
import { ERASING } from './sql/erasing.js';
import { HOLDING } from './sql/holding.js';
import { LEASES } from './sql/leases.js';
import { MESSAGES } from './sql/messages.js';
import { QUEUES } from './sql/queues.js';
import { RATES } from './sql/rates.js';
import { READING } from './sql/reading.js';

// Other folders reach these tables only through these functions. Each that changes batches locks their queue first.
export const queueSchema: SchemaPart = {
  name: 'queue',
  migrations: [tables, messageColumns, erasure, expiry],
  functions: [MESSAGES, QUEUES, ADDING, LEASES, HOLDING, READING, EDITING, ERASING, RATES],
};
