import { InstanceAlerting } from './alerts/instance.js';
import type { Postrider, PostriderOptions } from './api.js';
import { auditSystem } from './audit.js';
import { createSurface } from './console/surface.js';
import { readersProbe } from './consumer/absent-readers.js';
import { type AnyHandler, Consumers } from './consumer/consumers.js';
import type { AnyConsumeOptions } from './consumer/options.js';
import { adaptedTransactor } from './db/adapter.js';
import { Database } from './db/database.js';
import { type Transaction, type Transactor, transactorOf } from './db/transaction.js';
import { Chores } from './delivery/chores.js';
import { messageExpiry } from './delivery/queue/expiry.js';
import { Scheduler } from './delivery/scheduler.js';
import { erasingOf } from './erasure/erasure.js';
import type { EmitInput, EventDefinition } from './event/definition.js';
import { createIdentity } from './event/identity.js';
import { createInspection } from './inspect/inspection.js';
import { Lifecycle } from './lifecycle.js';
import { cancelScheduled } from './outbox/cancel.js';
import { systemRegistration } from './outbox/catalog.js';
import { Outbox } from './outbox/outbox.js';
import type { Runtime } from './runtime.js';
import { Scheduling } from './schedule/scheduling.js';
import { SCHEMA } from './schema.js';
import { budgetOf } from './support/budget.js';
import { checkKeys } from './support/checks.js';
import { toMilliseconds } from './support/duration.js';
import { invalid, PostriderError } from './support/errors.js';
import { checkLogger, defaultLogger } from './support/logger.js';
import { Meters } from './telemetry/meters.js';
import { followingEarlierPlaces } from './transport/places.js';
import { postgresTransport } from './transport/postgres/transport.js';
import type { Transport, TransportContext, TransportFactory } from './transport/transport.js';
import { WebhookFeature } from './webhooks/webhooks.js';

const OPTIONS: readonly (keyof PostriderOptions)[] = [
  'domain',
  'system',
  'namespace',
  'database',
  'poolSize',
  'listenUrl',
  'adapter',
  'transport',
  'retention',
  'events',
  'maxEventBytes',
  'schedules',
  'webhooks',
  'deadLetterRetention',
  'alerts',
  'http',
  'logger',
];

/**
 * Checks the options and wires the parts together. It does no I/O.
 *
 * @example
 * const shop = createPostrider({
 *   domain: 'example.com',
 *   system: 'shop',
 *   database: process.env.DATABASE_URL,
 *   events: [orderPlaced],
 * });
 * await shop.start();
 */
export function createPostrider<Tx extends object = Transaction>(options: PostriderOptions<Tx>): Postrider<Tx> {
  checkKeys('createPostrider()', options, OPTIONS);
  const runtime = createRuntime(options);
  const outbox = new Outbox(runtime, options);
  // Without an adapter, Tx is our own Transaction.
  const transactor =
    options.adapter === undefined
      ? (transactorOf(runtime.db) as Transactor<object> as Transactor<Tx>)
      : adaptedTransactor(options.adapter, outbox.afterCommit);
  const consumers = new Consumers(runtime, transactor, options);
  if (options.events) runtime.probes.push(readersProbe(runtime));
  const webhooks = options.webhooks && new WebhookFeature(runtime, options.webhooks, outbox);
  const scheduling = new Scheduling(runtime, outbox, options);
  const alerting = new InstanceAlerting(runtime, options.alerts);
  const { alerts } = alerting;
  const inspection = createInspection(runtime, { alerts, consumers: consumers.operations.consumers, webhooks });
  const audit: Postrider['audit'] = (auditOptions = {}) => auditSystem(runtime, webhooks, auditOptions);
  const operations = {
    ...consumers.operations,
    ...inspection,
    ...scheduling.operations,
    ...erasingOf(runtime, consumers.refresh),
    audit,
  };
  const system = options.events && systemRegistration(runtime, options.maxEventBytes);
  const features = [alerting, system, outbox, scheduling, consumers, webhooks].filter(
    (feature) => feature !== undefined,
  );
  const lifecycle = new Lifecycle(runtime, features);
  const runDue: Postrider['runDue'] = (runOptions) => lifecycle.runDue(runOptions);

  async function emit(tx: object, definition: EventDefinition, input: EmitInput<unknown> | EmitInput<unknown>[]) {
    return Array.isArray(input) ? outbox.emit(tx, definition, input) : (await outbox.emit(tx, definition, [input]))[0];
  }

  return {
    ...createSurface({ ...operations, runtime, emitter: outbox, webhooks, alerts, runDue }, options),
    ...operations,
    alerts,
    transaction: (work) => transactor((tx) => work(tx)),
    emit: emit as Postrider['emit'],
    cancel: (tx, scheduleKey) => cancelScheduled(runtime.identity, tx, scheduleKey, options.adapter),
    consume: (consumer: AnyConsumeOptions, handler: AnyHandler) => consumers.add(consumer, handler, false),
    consumeBatch: (consumer: AnyConsumeOptions, handler: AnyHandler) => consumers.add(consumer, handler, true),
    get webhooks() {
      if (webhooks) return webhooks;
      throw new PostriderError('misuse', 'This instance hosts no webhook registry. Set the webhooks option');
    },
    migrate: () => lifecycle.migrate(),
    start: () => lifecycle.start(),
    stop: (stopOptions) => lifecycle.stop(stopOptions),
    flush: async (flushOptions = {}) => ({ done: await outbox.flush(budgetOf('flush()', flushOptions)) }),
    runDue,
  };
}

function createRuntime(options: Omit<PostriderOptions, 'adapter'>): Runtime {
  const { transport = postgresTransport(), retention = '7d' } = options;
  const logger = checkLogger(options.logger ?? defaultLogger);
  const identity = createIdentity(options);
  const db = new Database(options.database, { poolSize: options.poolSize, listenUrl: options.listenUrl, logger });
  const scheduler = new Scheduler(logger);
  const context = { identity, db, schema: SCHEMA, scheduler, logger, chores: new Chores(db, scheduler) };
  context.chores.add(...messageExpiry(db));
  return {
    ...context,
    transport: openTransport(transport, context),
    retention: toMilliseconds('retention', retention),
    probes: [],
    meters: new Meters(),
  };
}

function openTransport(factory: TransportFactory, context: TransportContext): Transport {
  const transport = typeof factory === 'function' ? factory(context) : undefined;
  if (typeof transport?.publish === 'function') return followingEarlierPlaces(transport, context);
  throw invalid('transport', 'must be what postgresTransport() or pubsubTransport() returns');
}
