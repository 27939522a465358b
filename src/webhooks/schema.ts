import type { SchemaPart } from '../db/schema-part.js';
import { PRIORITY } from '../delivery/queue/sql/priority.js';
import { PASS_ON } from '../transport/postgres/sql/pass-on.js';
import { tables } from './migrations/001-tables.js';
import { endpointHealth } from './migrations/002-endpoint-health.js';
import { selections } from './migrations/003-selections.js';
import { growingRows } from './migrations/004-growing-rows.js';
import { APPENDING } from './sql/appending.js';
import { AUDIT } from './sql/audit.js';
import { ERASURE } from './sql/erasure.js';
import { GOOGLE } from './sql/google.js';
import { HISTORY } from './sql/history.js';
import { HOLDING } from './sql/holding.js';
import { PUSH } from './sql/push.js';
import { REGISTRY } from './sql/registry.js';
import { ROUTING } from './sql/routing.js';
import { SELECTION } from './sql/selection.js';

// Whatever changes both a queue and its subscription locks the queue first.
export const webhooksSchema: SchemaPart = {
  name: 'webhooks',
  migrations: [tables, endpointHealth, selections, growingRows],
  functions: [
    PRIORITY,
    PASS_ON,
    REGISTRY,
    SELECTION,
    APPENDING,
    HISTORY,
    ROUTING,
    PUSH,
    GOOGLE,
    AUDIT,
    ERASURE,
    HOLDING,
  ],
};
