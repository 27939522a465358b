import { z } from '@hono/zod-openapi';
import { CONSUMER_STEP_STATES } from '../inspect/consumer-steps.js';
import { PUBLICATION_STATES } from '../inspect/trace.js';
import { WEBHOOK_STEP_STATES } from '../inspect/webhook-steps.js';
import { STATES } from '../webhooks/types.js';
import { SKIP_REASONS } from '../webhooks/whereabouts.js';
import { DELIVERY, PAGING, TIME, WEBHOOK_STATUS } from './webhook-schemas.js';

export const MOMENT = z.string().describe('An ISO 8601 time with its zone, or a day.');
const LAG = z.number().describe('Milliseconds that the oldest event has waited.');
const FAILURES = z.array(z.object({ attempt: z.int(), error: z.string(), failedAt: TIME }));

const NOTE = z.string().nullable().describe('A sentence on what the state leaves unsaid.');

export const COUNT = z.object({ count: z.int() });

export const EVENT_QUERY = PAGING.extend({
  id: z.string(),
  subject: z.string(),
  type: z.string(),
  organization: z.string(),
  since: MOMENT,
  until: MOMENT,
  follow: z.boolean().describe('List what was committed since the cursor, oldest first. Without a cursor, begin now.'),
}).partial();

const STORED_EVENT = z.object({
  id: z.string(),
  source: z.string(),
  type: z.string(),
  subject: z.string().nullable(),
  organization: z.string().nullable(),
  orderingKey: z.string().nullable(),
  time: TIME,
  envelope: z.string().describe('The CloudEvent, byte for byte, or "erased" with its quotes.'),
  erased: z.boolean().describe('Only its id, source and type are left.'),
});

export const EVENTS = z.object({
  items: z.array(STORED_EVENT),
  nextCursor: z.string().nullable(),
  more: z.boolean().optional().describe('With follow: more is waiting already.'),
});

export const TRACE = z
  .object({
    id: z.string(),
    event: STORED_EVENT.nullable().describe('Null if only an inbox remembers it.'),
    publication: z.object({ state: z.enum(PUBLICATION_STATES), publishedAt: TIME.nullable() }),
    consumers: z.array(
      z.object({
        system: z.string(),
        consumer: z.string(),
        state: z.enum(CONSUMER_STEP_STATES),
        note: NOTE,
        handledAt: TIME.nullable(),
        attempt: z.int().nullable(),
        earlierHandlings: z.array(z.object({ handledAt: TIME, attempt: z.int() })).describe('Before a replay.'),
        failures: FAILURES,
        nextAttemptAt: TIME.nullable(),
        deadLetterId: z.string().nullable(),
      }),
    ),
    webhooks: z.array(
      z.object({
        subscriptionId: z.uuid(),
        organization: z.string(),
        url: z.string().nullable(),
        subscriptionState: z.enum([...STATES, 'deleted']),
        state: z.enum(WEBHOOK_STEP_STATES),
        note: NOTE,
        attempts: z.array(DELIVERY),
      }),
    ),
    skippedWebhooks: z
      .array(
        z.object({
          subscriptionId: z.uuid(),
          url: z.string().nullable(),
          reason: z.enum(Object.keys(SKIP_REASONS)),
          note: z.string(),
        }),
      )
      .describe("The organization's subscriptions that were not owed the event."),
    webhookHistoryExpired: z.boolean().describe('Some deliveries may be missing.'),
    otherSources: z.array(z.string()),
    derivedIds: z.array(z.string()).describe('Events that were given this id too, for another type or organization.'),
  })
  .meta({ id: 'EventTrace' });

export const CONSUMER = z
  .object({
    name: z.string(),
    topic: z.string(),
    types: z.array(z.string()),
    state: z.string().describe('ok, stalled, gap, rebuilding or unpublished.'),
    problem: z.string().optional().describe('Present while it needs an operator.'),
    backlog: z.int(),
    backlogAtMost: z
      .boolean()
      .describe('The backlog is so long that it may count types which the consumer does not take.'),
    backlogUnknown: z.string().optional().describe("Present if a broker's share could not be learned."),
    lag: LAG,
    deadLetters: z.int(),
    unreadable: z.record(z.string(), z.int()).describe('By type, waiting events that no running version reads.'),
    outOfOrder: z.int().describe("Earlier events of added types that were left out to keep their keys' order."),
  })
  .meta({ id: 'Consumer' });

const integers = (...names: string[]): Record<string, z.ZodType> =>
  Object.fromEntries(names.map((name) => [name, z.int()]));

export const STATUS = z
  .object({
    domain: z.string(),
    system: z.string(),
    healthy: z.boolean(),
    health: z.record(z.string(), z.looseObject({ status: z.string() })).describe('As /health shows it.'),
    outbox: z.object({ backlog: z.int(), lag: LAG }),
    consumers: z.array(CONSUMER),
    deadLetters: z.int(),
    readers: z.array(
      z.object({
        subscription: z.string(),
        waiting: z.int(),
        unreadFor: z.number(),
        heldBytes: z.int(),
        hasGap: z.boolean(),
      }),
    ),
    webhooks: z.object(integers(...STATES, 'backlog')).nullable(),
    series: z.object({
      step: z.int().describe('Milliseconds between points.'),
      points: z.array(
        z.object({
          at: TIME,
          ...integers('relayed', 'handled', 'handlerFailures', 'delivered', 'deliveryFailures'),
          ...integers('outboxBacklog', 'consumerBacklog', 'webhookBacklog'),
          consumerBacklogUnknown: z.boolean().describe('`consumerBacklog` is only a lower bound.'),
        }),
      ),
    }),
  })
  .meta({ id: 'Status' });

export const DEAD_LETTER = z
  .object({
    id: z.string(),
    consumer: z.string(),
    eventId: z.string(),
    type: z.string(),
    source: z.string(),
    attempts: z.int(),
    error: z.string(),
    deadAt: TIME,
    expiresAt: TIME.nullable().describe('Null unless deadLetterRetention is set.'),
    waiting: z.int().describe('Later events of its ordering key that wait behind it.'),
    subject: z.string().optional(),
    organization: z.string().optional(),
    event: z.looseObject({}).optional().describe('Missing if the body is not a CloudEvent.'),
  })
  .meta({ id: 'DeadLetter' });

export const DEAD_LETTER_DETAILS = z.object({
  ...DEAD_LETTER.shape,
  body: z.string().describe('The envelope, byte for byte.'),
  failures: FAILURES,
});

const DEAD_LETTER_FILTER = { consumer: z.string(), type: z.string(), since: MOMENT, until: MOMENT };

export const DEAD_LETTER_QUERY = PAGING.extend({ ...DEAD_LETTER_FILTER, limit: z.int().min(1).max(200) }).partial();

export const DEAD_LETTER_TARGET = z.union([
  z.strictObject({ id: z.string() }),
  z.strictObject(DEAD_LETTER_FILTER).partial().describe('Those that match, by at least one of these.'),
  z.strictObject({ all: z.literal(true) }),
]);

export const OVERVIEW_QUERY = PAGING.extend({ organization: z.string(), state: z.enum(STATES) }).partial();

export const OVERVIEW = WEBHOOK_STATUS;
