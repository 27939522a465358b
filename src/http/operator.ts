import { z } from '@hono/zod-openapi';
import type { DeadLetterFilter } from '../consumer/dead-letters.js';
import { withExactEvent } from '../consumer/dead-letters.js';
import { rawJson } from '../event/json.js';
import { exactJson } from '../event/json-text.js';
import type { EventQuery } from '../inspect/search.js';
import { checkChoice, checkKeys } from '../support/checks.js';
import { codeOf, describeError, invalid, show } from '../support/errors.js';
import { parseObject } from './body.js';
import { CONSUMER_ROUTES } from './operator-consumers.js';
import { ERASURE_ROUTES } from './operator-erasure.js';
import type { OperatorRoute } from './operator-route.js';
import { SCHEDULE_ROUTES } from './operator-schedule.js';
import * as schemas from './operator-schemas.js';
import { Problem } from './problem.js';
import { queryOf } from './query.js';
import type { AddRoute } from './routes.js';
import type { Services } from './services.js';
import { pageOf } from './webhook-schemas.js';

const ROUTES: readonly OperatorRoute[] = [
  {
    method: 'get',
    path: '/v1/status',
    operationId: 'getStatus',
    summary: 'Health, backlogs, dead letters, and their course over time',
    query: z.object({ window: z.string().optional().describe('Up to "7d". Default: "1h".') }),
    response: schemas.STATUS,
    call: ({ status }, { c }) => status(queryOf(c)),
  },
  {
    method: 'get',
    path: '/v1/events',
    operationId: 'searchEvents',
    summary: 'Search events, newest first, or follow new ones',
    query: schemas.EVENT_QUERY,
    response: schemas.EVENTS,
    call({ events }, { c }) {
      const { follow = 'false', ...query } = queryOf<EventQuery & { follow?: string }>(c);
      return checkChoice('follow', follow, ['true', 'false']) === 'true' ? events.follow(query) : events.search(query);
    },
  },
  {
    method: 'get',
    path: '/v1/events/{id}',
    operationId: 'traceEvent',
    summary: "One event's journey, from its commit through every attempt",
    query: z.object({ source: z.string().optional().describe('Whose event, if several systems have the id.') }),
    response: schemas.TRACE,
    call: ({ events }, { id, c }) => events.trace(id, queryOf(c)),
  },
  {
    method: 'get',
    path: '/v1/dead-letters',
    operationId: 'listDeadLetters',
    summary: 'List dead letters, newest first',
    query: schemas.DEAD_LETTER_QUERY,
    response: pageOf(schemas.DEAD_LETTER),
    async call({ deadLetters }, { c }) {
      const { items, nextCursor = null } = await deadLetters.list(queryOf(c));
      return rawJson(exactJson({ items: items.map(withExactEvent), nextCursor }, 0));
    },
  },
  {
    method: 'post',
    path: '/v1/dead-letters/redeliveries',
    operationId: 'redeliverDeadLetters',
    summary: 'Hand dead letters back to their consumers',
    body: schemas.DEAD_LETTER_TARGET,
    status: 202,
    response: schemas.COUNT,
    call: ({ deadLetters }, { body }) => deadLetters.redeliver(targetIn(body)),
  },
  {
    method: 'post',
    path: '/v1/dead-letters/discards',
    operationId: 'discardDeadLetters',
    summary: 'Discard dead letters',
    body: schemas.DEAD_LETTER_TARGET,
    response: schemas.COUNT,
    call: ({ deadLetters }, { body }) => deadLetters.discard(targetIn(body)),
  },
  {
    method: 'get',
    path: '/v1/dead-letters/{id}',
    operationId: 'getDeadLetter',
    summary: 'Read a dead letter, with its failures',
    response: schemas.DEAD_LETTER_DETAILS,
    call: async ({ deadLetters }, { id }) => rawJson(exactJson(withExactEvent(await deadLetters.get(id)), 0)),
  },
  {
    method: 'delete',
    path: '/v1/dead-letters/{id}',
    operationId: 'discardDeadLetter',
    summary: 'Discard a dead letter',
    status: 204,
    repeatable: true,
    call: ({ deadLetters }, { id }) => deadLetters.discard(id).then(() => undefined),
  },
  {
    method: 'post',
    path: '/v1/alerts/test',
    operationId: 'testAlert',
    summary: 'Send a test alert',
    body: z.strictObject({ component: z.string().optional().describe('Default: "relay".') }),
    status: 204,
    call: ({ alerts }, { body }) => testAlert(alerts, body),
  },
];

/** What an operator looks at and does. These show every organization's data, so they need the platform's key. */
export function addOperatorRoutes(add: AddRoute, services: Services): void {
  for (const { call, ...route } of [...ROUTES, ...CONSUMER_ROUTES, ...SCHEDULE_ROUTES, ...ERASURE_ROUTES]) {
    add({ ...route, access: 'key' }, (c, body) => {
      const { name = '', id = '' } = c.req.param();
      return call(services, { name, id, body, c }).catch(refuseMisuse);
    });
  }
  const { webhooks } = services;
  if (!webhooks) return;
  add(
    {
      method: 'get',
      path: '/v1/webhooks',
      operationId: 'listAllWebhooks',
      summary: 'List the subscriptions of every organization, with their backlogs',
      access: 'key',
      query: schemas.OVERVIEW_QUERY,
      response: pageOf(schemas.OVERVIEW),
    },
    (c) => webhooks.overview(queryOf(c)),
  );
}

/** A body that went missing on its way must not select every dead letter. */
function targetIn(body: string): string | DeadLetterFilter {
  const target = parseObject<DeadLetterFilter & { id?: unknown; all?: unknown }>(body);
  checkKeys('The body', target, ['id', 'all', 'consumer', 'type', 'since', 'until']);
  const { id, all, ...filter } = target;
  const ways = [id !== undefined, all !== undefined, Object.keys(filter).length > 0];
  if (ways.filter(Boolean).length !== 1) {
    throw invalid('The body', 'must have either an id, or any of consumer, type, since and until, or "all": true');
  }
  if (all !== undefined) checkChoice('all', all, [true]);
  if (id !== undefined && typeof id !== 'string') throw invalid('id', `must be text; got ${show(id)}`);
  return id ?? filter;
}

async function testAlert(alerts: Services['alerts'], body: string): Promise<void> {
  const options = parseObject<{ component?: string }>(body);
  checkKeys('The body', options, ['component']);
  await alerts.test(options.component ?? 'relay');
}

/** What the system's state does not allow is the operator's to know, and no failure of ours. */
function refuseMisuse(error: unknown): never {
  throw codeOf(error) === 'misuse' ? new Problem(409, 'conflict', describeError(error)) : error;
}
