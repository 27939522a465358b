import type { SchemaPart } from '../db/schema-part.js';
import { tables } from './migrations/001-tables.js';
import { expiry } from './migrations/002-expiry.js';

export const httpSchema: SchemaPart = { name: 'http', migrations: [tables, expiry] };
