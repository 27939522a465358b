import { type OpenAPIHono, z } from '@hono/zod-openapi';
import type { Context } from 'hono';
import { bearerOf } from '../receiver/request.js';
import type { Runtime } from '../runtime.js';
import { checkInteger, checkKeys } from '../support/checks.js';
import { SECOND } from '../support/duration.js';
import type { PullSubscription } from '../webhooks/pull.js';
import type { Webhooks } from '../webhooks/webhooks.js';
import { parseObject, readText } from './body.js';
import { respond } from './exchange.js';
import { describeRoute } from './openapi.js';
import { Problem, reportProblem } from './problem.js';

interface PullRequest {
  readonly maxMessages: number;
  readonly returnImmediately?: boolean;
  readonly waitSeconds?: number;
  readonly ackIds: string[];
  readonly ackDeadlineSeconds?: number;
}

interface Verb {
  readonly summary: string;
  readonly body: z.ZodObject;
  readonly response: z.ZodType;
  call(subscription: PullSubscription, request: PullRequest, signal: AbortSignal): Promise<object>;
}

/** Clients pull in a loop with no pause of their own, since Google holds an empty answer back too. */
const DEFAULT_WAIT_SECONDS = 1;
const ACK_IDS = z.array(z.string());

const RECEIVED = z.object({
  ackId: z.string(),
  message: z.object({
    data: z.string().describe('The CloudEvent, in base64.'),
    attributes: z.record(z.string(), z.string()),
    messageId: z.string(),
    publishTime: z.iso.datetime(),
    orderingKey: z.string().optional(),
  }),
  deliveryAttempt: z.int(),
});

const VERBS: Readonly<Record<string, Verb>> = {
  pull: {
    summary: "Take messages, as with Pub/Sub's pull",
    body: z.object({
      maxMessages: z.int().min(1),
      returnImmediately: z.boolean().optional(),
      waitSeconds: z.int().min(0).max(60).optional().describe('How long to wait for a message. Default: 1.'),
    }),
    response: z.object({ receivedMessages: z.array(RECEIVED) }),
    call(subscription, { maxMessages, returnImmediately, waitSeconds = DEFAULT_WAIT_SECONDS }, signal) {
      const wait = returnImmediately ? 0 : checkInteger('waitSeconds', waitSeconds, 0, 60) * SECOND;
      return subscription.pull({ maxMessages, wait, signal });
    },
  },
  acknowledge: {
    summary: 'Settle pulled messages',
    body: z.object({ ackIds: ACK_IDS }),
    response: z.object({}),
    call: (subscription, { ackIds }) => subscription.acknowledge(ackIds).then(() => ({})),
  },
  modifyAckDeadline: {
    summary: 'Keep pulled messages longer, or with 0 give them back',
    body: z.object({ ackIds: ACK_IDS, ackDeadlineSeconds: z.int().min(0).max(600).optional() }),
    response: z.object({}),
    // Protocol buffers leave a zero out.
    call: (subscription, { ackIds, ackDeadlineSeconds = 0 }) =>
      subscription.modifyAckDeadline(ackIds, ackDeadlineSeconds).then(() => ({})),
  },
};

const GOOGLE_STATUS: Readonly<Record<number, string>> = {
  400: 'INVALID_ARGUMENT',
  401: 'UNAUTHENTICATED',
  404: 'NOT_FOUND',
  413: 'INVALID_ARGUMENT',
  503: 'UNAVAILABLE',
};

/** Pub/Sub's REST routes. Only the subscription's own credential opens them, and the library checks it. */
export function addPullRoutes(app: OpenAPIHono, { identity, logger }: Runtime, webhooks: Webhooks): void {
  function subscriptionOf(c: Context): PullSubscription {
    const credential = bearerOf(c.req.raw);
    if (!credential) throw new Problem(401, 'unauthorized', "Send the subscription's credential as a bearer token");
    const { project, call = '' } = c.req.param();
    const id = /^webhook-(.+):/.exec(call)?.[1];
    if (project === identity.namespace && id) return webhooks.pull(id, credential);
    throw new Problem(
      404,
      'not_found',
      `Subscriptions are named projects/${identity.namespace}/subscriptions/webhook-<id>`,
    );
  }

  for (const [name, { call, ...verb }] of Object.entries(VERBS)) {
    const path = `/v1/projects/{project}/subscriptions/{subscription}:${name}`;
    describeRoute(app, { ...verb, method: 'post', path, operationId: name });
    app.post(`/v1/projects/:project/subscriptions/:call{[^/]+:${name}}`, async (c) => {
      try {
        const subscription = subscriptionOf(c);
        const request = parseObject(await readText(c.req.raw));
        checkKeys('The body', request, [...Object.keys(verb.body.shape), 'subscription']);
        const answer = await call(subscription, request as object as PullRequest, c.req.raw.signal);
        return respond(c, { status: 200, body: JSON.stringify(answer) });
      } catch (error) {
        // Google's clients read `error`.
        const problem = reportProblem(logger, c, error);
        const { status, message } = problem;
        return problem.toResponse({ error: { code: status, message, status: GOOGLE_STATUS[status] ?? 'INTERNAL' } });
      }
    });
  }
}
