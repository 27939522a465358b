import { Counter, Gauge, Registry } from 'prom-client';
import type { Health } from '../alerts/health.js';
import type { Reporting } from '../alerts/reporting.js';
import type { Runtime } from '../runtime.js';
import { type ScheduledCount, scheduledEvents } from '../schedule/waiting.js';
import { within } from '../support/async.js';
import { SECOND } from '../support/duration.js';
import { describeError } from '../support/errors.js';
import type { ConsumerMeter, Meters } from '../telemetry/meters.js';
import { STATES } from '../webhooks/types.js';
import type { Inspection } from './inspection.js';
import type { Status } from './status.js';

type Sample = readonly [value: number, labels?: Record<string, string>];
/** A name that ends in `_total` is a counter, and any other a gauge. */
type Metric = readonly [name: string, help: string, samples: readonly Sample[]];

/** Half of the time that Prometheus gives a scrape by default. */
const READ_TIMEOUT = 5 * SECOND;

/** Labels hold only names that are written in the service's code, so traffic adds no series. */
export async function renderMetrics(
  runtime: Runtime,
  inspection: Pick<Inspection, 'status'>,
  alerts: Reporting,
): Promise<{ readonly contentType: string; readonly text: string }> {
  const { identity, meters, logger } = runtime;
  // A scrape must still be answered while the database is down, since that is when it matters.
  const inTime = <T>(reading: Promise<T>): Promise<T | undefined> =>
    within(READ_TIMEOUT, reading).catch((error: unknown) => {
      logger.warn({ error: describeError(error) }, 'some metrics could not be read');
      return undefined;
    });
  const [status, readiness, scheduled] = await Promise.all([
    inTime(inspection.status({ window: '1m' })),
    inTime(alerts.readiness()),
    inTime(scheduledEvents(runtime).count()),
  ]);
  const metrics: Metric[] = [
    ['status_readable', 'Whether the backlogs could be read for this scrape.', [[status ? 1 : 0]]],
    ...ofProcess(meters),
    ...(readiness ? ofHealth(readiness.health) : []),
    ...(status ? ofSystem(status) : []),
    ...(scheduled ? ofScheduled(scheduled) : []),
  ];
  const registry = new Registry();
  registry.setDefaultLabels({ system: identity.system });
  for (const [name, help, samples] of metrics) {
    const labelNames = Object.keys(samples[0]?.[1] ?? {});
    const Kind = name.endsWith('_total') ? Counter : Gauge;
    const metric = new Kind({ name: `postrider_${name}`, help, labelNames, registers: [] });
    for (const [value, labels = {}] of samples) metric.inc(labels, value);
    if (samples.length > 0) registry.registerMetric(metric);
  }
  return { contentType: registry.contentType, text: await registry.metrics() };
}

function ofProcess(meters: Meters): Metric[] {
  const each = (field: keyof ConsumerMeter, unit = 1): Sample[] =>
    [...meters.consumers].map(([consumer, meter]) => [meter[field] / unit, { consumer }]);
  const attempts: Sample[] = [
    [meters.webhookSuccesses, { outcome: 'succeeded' }],
    [meters.webhookFailures, { outcome: 'failed' }],
  ];
  return [
    ['events_relayed_total', 'Events that this process took out of the outbox.', [[meters.relayed]]],
    ['events_handled_total', 'Events whose handling was committed.', each('handled')],
    ['events_repeated_total', 'Events that the inbox had seen already.', each('repeats')],
    ['events_dead_total', 'Events that became dead letters.', each('deadLetters')],
    ['handler_failures_total', 'Attempts that failed.', each('failures')],
    ['handler_calls_total', 'Calls of the handler.', each('calls')],
    ['handler_seconds_total', 'Time spent in the handler.', each('milliseconds', SECOND)],
    ['handler_postponements_total', 'Times that the handler threw RetryLater.', each('postponements')],
    ['rate_limit_waits_total', 'Times that the consumer found its rate limit used up.', each('rateWaits')],
    ['erasures_total', 'Erasures that this process finished.', [[meters.erasures]]],
    ['events_erased_total', 'Stored and scheduled events that they removed.', [[meters.erasedEvents]]],
    ['webhook_attempts_total', 'Webhook requests.', attempts],
    ['webhook_seconds_total', 'Time spent in webhook requests.', [[meters.webhookMilliseconds / SECOND]]],
  ];
}

function ofHealth(health: Health): Metric[] {
  const samples = Object.entries(health).map(
    ([component, { status }]): Sample => [status === 'degraded' ? 1 : 0, { component }],
  );
  return [['component_degraded', 'Whether the component is degraded.', samples]];
}

function ofScheduled({ waiting, due }: ScheduledCount): Metric[] {
  return [
    ['scheduled_events', 'Events that wait for their time.', [[waiting]]],
    ['scheduled_events_due', 'Those of them whose time has come.', [[due]]],
  ];
}

function ofSystem({ outbox, consumers, readers, webhooks }: Status): Metric[] {
  const each = (read: (consumer: Status['consumers'][number]) => number): Sample[] =>
    consumers.map((consumer) => [read(consumer), { consumer: consumer.name }]);
  const eachReader = (read: (reader: Status['readers'][number]) => number): Sample[] =>
    readers.map((reader) => [read(reader), { reader: reader.subscription }]);
  const total = (counts: Readonly<Record<string, number>>): number =>
    Object.values(counts).reduce((sum, n) => sum + n, 0);
  const subscriptions = webhooks ? STATES.map((state): Sample => [webhooks[state], { state }]) : [];
  return [
    ['outbox_backlog', 'Events that are committed and not published.', [[outbox.backlog]]],
    ['outbox_lag_seconds', 'How long the oldest of them has waited.', [[outbox.lag / SECOND]]],
    ['consumer_backlog', 'Events that wait for the consumer.', each(({ backlog }) => backlog)],
    ['consumer_lag_seconds', 'How long the oldest of them has waited.', each(({ lag }) => lag / SECOND)],
    ['consumer_backlog_unknown', 'Whether those two are only lower bounds.', each((c) => (c.backlogUnknown ? 1 : 0))],
    ['consumer_backlog_at_most', 'Whether they are only upper bounds.', each((c) => (c.backlogAtMost ? 1 : 0))],
    [
      'consumer_unreadable',
      'Waiting events that no running version reads.',
      each(({ unreadable }) => total(unreadable)),
    ],
    ['reader_unread_seconds', 'How long the reader has left events unread.', eachReader((r) => r.unreadFor / SECOND)],
    ['reader_held_bytes', 'Bytes that are kept for an absent reader.', eachReader(({ heldBytes }) => heldBytes)],
    ['consumer_troubled', 'Whether the consumer needs an operator.', each(({ problem }) => (problem ? 1 : 0))],
    ['dead_letters', 'Dead letters that wait for an operator.', each(({ deadLetters }) => deadLetters)],
    ['webhook_subscriptions', 'Webhook subscriptions.', subscriptions],
    ['webhook_backlog', "Events in the subscriptions' queues.", webhooks ? [[webhooks.backlog]] : []],
  ];
}
