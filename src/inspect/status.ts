import type { Health } from '../alerts/health.js';
import type { Reporting } from '../alerts/reporting.js';
import { readersOf } from '../consumer/absent-readers.js';
import type { ConsumerRegistry } from '../consumer/operations.js';
import type { ConsumerStatus } from '../consumer/status.js';
import { outboxBacklog } from '../outbox/upkeep.js';
import type { Runtime } from '../runtime.js';
import { checkKeys } from '../support/checks.js';
import type { Duration } from '../support/duration.js';
import type { TopicReader } from '../transport/transport.js';
import type { WebhookFeature } from '../webhooks/webhooks.js';
import { sumBacklogs, type WebhookTotals, webhookTotals } from './backlogs.js';
import { checkWindow, readSeries, type Series, withPresent } from './series.js';

/** The features that are looked at. */
export interface Inspected {
  readonly alerts: Reporting;
  readonly consumers: ConsumerRegistry;
  readonly webhooks: WebhookFeature | undefined;
}

export interface StatusOptions {
  /** How far back the series goes: up to 7 days. Default: 1 hour. */
  readonly window?: Duration | undefined;
}

export interface Status {
  readonly domain: string;
  readonly system: string;
  /** No component is degraded, and no consumer needs an operator. */
  readonly healthy: boolean;
  readonly health: Health;
  /** Events that are committed and not published, and the milliseconds that the oldest has waited. */
  readonly outbox: { readonly backlog: number; readonly lag: number };
  readonly consumers: readonly ConsumerStatus[];
  readonly deadLetters: number;
  /** The subscriptions on this system's topic, other systems' too. Empty where the broker cannot tell. */
  readonly readers: readonly TopicReader[];
  /** Null unless this instance hosts the registry. */
  readonly webhooks: WebhookTotals | null;
  readonly series: Series;
}

export async function readStatus(runtime: Runtime, features: Inspected, options: StatusOptions): Promise<Status> {
  checkKeys('status()', options, ['window']);
  const window = checkWindow(options.window);
  const [{ health }, outbox, consumers, readers, webhooks, series] = await Promise.all([
    features.alerts.readiness(),
    outboxBacklog(runtime),
    features.consumers.list(),
    readersOf(runtime),
    features.webhooks ? webhookTotals(runtime) : null,
    readSeries(runtime, window),
  ]);
  const deadLetters = consumers.reduce((total, consumer) => total + consumer.deadLetters, 0);
  const degraded = Object.values(health).some(({ status }) => status === 'degraded');
  return {
    domain: runtime.identity.domain,
    system: runtime.identity.system,
    healthy: !degraded && deadLetters === 0 && consumers.every(({ problem }) => problem === undefined),
    health,
    outbox: { backlog: outbox.messages, lag: Math.round(outbox.oldestAge) },
    consumers,
    deadLetters,
    readers,
    webhooks,
    series: withPresent(series, {
      outboxBacklog: outbox.messages,
      ...sumBacklogs(consumers),
      webhookBacklog: webhooks?.backlog ?? 0,
    }),
  };
}
