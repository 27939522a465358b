import type { Reporting } from '../alerts/reporting.js';
import type { Auditing } from '../audit.js';
import type { ConsumerOperations } from '../consumer/consumers.js';
import type { Erasing } from '../erasure/erasure.js';
import type { Inspection } from '../inspect/inspection.js';
import type { Outbox } from '../outbox/outbox.js';
import type { Runtime } from '../runtime.js';
import type { ScheduleOperations } from '../schedule/scheduling.js';
import type { BudgetOptions, RunResult } from '../support/budget.js';
import type { WebhookFeature } from '../webhooks/webhooks.js';

/** What the routes call. */
export interface Services extends ConsumerOperations, Inspection, Auditing, Erasing, ScheduleOperations {
  readonly runtime: Runtime;
  readonly emitter: Outbox;
  readonly webhooks: WebhookFeature | undefined;
  readonly alerts: Reporting;
  runDue(options?: BudgetOptions): Promise<RunResult>;
}
