import type { SchemaPart } from '../../db/schema-part.js';
import { tables } from './migrations/001-tables.js';
import { readers } from './migrations/002-readers.js';
import { drained } from './migrations/003-drained.js';
import { EXPIRE } from './sql/expire.js';
import { HISTORY } from './sql/history.js';
import { PUBLISH } from './sql/publish.js';
import { SUBSCRIBE } from './sql/subscribe.js';

export const postgresTransportSchema: SchemaPart = {
  name: 'transport',
  migrations: [tables, readers, drained],
  functions: [PUBLISH, SUBSCRIBE, HISTORY, EXPIRE],
};
