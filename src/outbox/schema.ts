import type { SchemaPart } from '../db/schema-part.js';
import { UNSENT } from '../delivery/queue/sql/unsent.js';
import { tables } from './migrations/001-tables.js';
import { callerEventIds } from './migrations/002-caller-event-ids.js';
import { linkedVersions } from './migrations/003-linked-versions.js';
import { givenIds } from './migrations/004-given-ids.js';
import { commitTime } from './migrations/005-commit-time.js';
import { scheduledEvents } from './migrations/006-scheduled-events.js';
import { expiry } from './migrations/007-expiry.js';
import { ADMISSION } from './sql/admission.js';
import { CHECKS } from './sql/checks.js';
import { SQL_EMIT } from './sql/emit.js';
import { EXTERNAL } from './sql/external.js';
import { GIVEN_IDS } from './sql/given-ids.js';
import { RELAY } from './sql/relay.js';
import { SCHEDULING } from './sql/scheduling.js';
import { WRITING } from './sql/writing.js';

export const outboxSchema: SchemaPart = {
  name: 'outbox',
  migrations: [tables, callerEventIds, linkedVersions, givenIds, commitTime, scheduledEvents, expiry],
  functions: [UNSENT, CHECKS, WRITING, GIVEN_IDS, ADMISSION, SCHEDULING, SQL_EMIT, EXTERNAL, RELAY],
};
