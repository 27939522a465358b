import { z } from '@hono/zod-openapi';
import { transactorOf } from '../db/transaction.js';
import type { Identity } from '../event/identity.js';
import { parseJson } from '../event/json.js';
import { cancelScheduled } from '../outbox/cancel.js';
import { type EncodedEmit, encodeEmit } from '../outbox/versions.js';
import { checkKeys } from '../support/checks.js';
import { isTracing, traceEmit } from '../telemetry/tracing.js';
import { MAX_BATCH, readPostedEvents } from './cloudevents.js';
import { requestOf } from './exchange.js';
import { locate, toEmits } from './posted-emits.js';
import { Problem } from './problem.js';
import type { AddRoute } from './routes.js';
import type { Services } from './services.js';
import { sharedCommit } from './shared-commit.js';

/** Above the largest `maxEventBytes`. */
const MAX_EVENTS_BODY_BYTES = 10 * 1024 * 1024;

export function addEventRoutes(add: AddRoute, { runtime, emitter }: Services): void {
  const { identity } = runtime;
  const transact = transactorOf(runtime.db);
  const commit = sharedCommit(runtime.db, emitter);
  const event = eventSchema(identity);
  add(
    {
      method: 'post',
      path: '/v1/events',
      operationId: 'publishEvents',
      summary: 'Store one CloudEvent or a batch, all or none',
      access: 'key',
      repeatable: true,
      maxBodyBytes: MAX_EVENTS_BODY_BYTES,
      body: {
        'application/cloudevents+json': event,
        'application/cloudevents-batch+json': z.array(event).max(MAX_BATCH),
        'application/json': z.looseObject({}).describe('Binary mode: the data, with the attributes in ce- headers.'),
      },
      status: 202,
      response: z.object({ ids: z.array(z.string()) }),
    },
    async (c, body) => {
      if (c.env?.bodyWasParsed) {
        const remedy = 'Mount the handler before express.json(), or send application/cloudevents+json';
        throw new Problem(
          415,
          'body_already_parsed',
          `A body parser read the event, and may have changed it. ${remedy}`,
        );
      }
      const posted = readPostedEvents(requestOf(c), body, emitter.maxEventBytes);
      const emits: EncodedEmit[] = [];
      for (const { index, definition, input } of toEmits(identity, emitter, posted)) {
        const encode = (traceparent?: string) => encodeEmit(emitter, { definition, input }, traceparent);
        try {
          emits.push(await (isTracing() ? traceEmit(definition.type, 1, encode) : encode()));
        } catch (error) {
          throw locate(error, index, posted.length);
        }
      }
      await commit(emits);
      return { ids: posted.map(({ attributes }) => (attributes as { id: string }).id) };
    },
  );
  const cancellation = z.strictObject({ scheduleKey: z.string() });
  add(
    {
      method: 'post',
      path: '/v1/events/cancel',
      operationId: 'cancelEvent',
      summary: 'Cancel the scheduled event that waits under a key',
      access: 'key',
      body: { 'application/json': cancellation },
      response: z.object({ cancelled: z.boolean() }),
    },
    async (_c, body) => {
      const request = parseJson('The body', body) as z.infer<typeof cancellation>;
      checkKeys('The body', request, ['scheduleKey']);
      return transact((tx) => cancelScheduled(identity, tx, request.scheduleKey));
    },
  );
}

function eventSchema({ source, namespace }: Identity): z.ZodType {
  return z
    .looseObject({
      specversion: z.literal('1.0'),
      id: z.string().describe('A repeat with the same id, type and organization is accepted and dropped.'),
      source: z.literal(source),
      type: z.string(),
      subject: z.string().optional(),
      time: z.string().optional().describe('Replaced by the time at which the event is committed or released.'),
      datacontenttype: z.literal('application/json').optional(),
      [`${namespace}organization`]: z.string().optional(),
      [`${namespace}writeseq`]: z.int().optional(),
      [`${namespace}versions`]: z
        .string()
        .optional()
        .describe('Links versions that stand side by side in a batch: "1:<id> 2:<id>".'),
      [`${namespace}deliverat`]: z.string().optional().describe('Holds the event back until this time.'),
      [`${namespace}delay`]: z
        .union([z.string(), z.int()])
        .optional()
        .describe('Holds the event back for this long, such as "3d".'),
      [`${namespace}schedulekey`]: z.string().optional().describe('Replaces the event that waits under this key.'),
      data: z.looseObject({}),
    })
    .meta({ id: 'CloudEvent' });
}
