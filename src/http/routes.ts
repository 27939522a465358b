import { type OpenAPIHono, z } from '@hono/zod-openapi';
import type { Context } from 'hono';
import { rawTextOf } from '../event/json.js';
import { headerOf } from '../receiver/request.js';
import { invalid, show } from '../support/errors.js';
import { type Access, admit } from './auth.js';
import { readText } from './body.js';
import { attributeHeadersOf } from './cloudevents.js';
import { type Answer, bodySourceOf, requestOf, respond } from './exchange.js';
import { IdempotencyKeys } from './idempotency.js';
import { describeRoute, type RouteDescription } from './openapi.js';
import type { HttpSettings } from './options.js';
import type { Services } from './services.js';

export interface Route extends RouteDescription {
  readonly access: Access;
  /** Doing it twice has the effect of doing it once. */
  readonly repeatable?: boolean;
  /** Its answer can hold a secret. */
  readonly secret?: boolean;
  readonly maxBodyBytes?: number;
}

/** Returns what is sent as JSON, which may be `rawJson`, or nothing for 204. `body` is the request's body as text. */
type RouteHandler = (c: Context, body: string) => Promise<unknown>;

export type AddRoute = (route: Route, handler: RouteHandler) => void;

const IDEMPOTENCY_HEADER = z.object({
  'Idempotency-Key': z.string().max(255).optional().describe('A repeat within 24 hours gets the first answer.'),
});

/** Adds routes that are guarded, limited in size, described in OpenAPI and open to an `Idempotency-Key`. */
export function routesOf(app: OpenAPIHono, { runtime, webhooks }: Services, settings: HttpSettings): AddRoute {
  const keys = new IdempotencyKeys(runtime, webhooks?.vault);
  return (route, handler) => {
    const { method, status = 200, repeatable = false, secret = false } = route;
    const writes = method !== 'get';
    describeRoute(app, { ...route, ...(writes && { headers: IDEMPOTENCY_HEADER }) });
    app.on(method, route.path.replace(/\{(\w+)\}/g, ':$1'), async (c) => {
      const caller = await admit(runtime, settings, route.access, c);
      checkQuery(c, route.query);
      // For any other caller, the `authorize` hook may have had the web request.
      const source = caller.role === 'key' ? bodySourceOf(c) : c.req.raw;
      const body = writes ? await readText(source, route.maxBodyBytes) : '';
      const work = async (): Promise<Answer> => ({ status, body: textOf(await handler(c, body)) });
      const key = writes ? headerOf(requestOf(c), 'idempotency-key') : undefined;
      if (key === undefined) return respond(c, await work());
      // In binary mode, headers are part of an event. A retry may renew its time and its trace.
      const attributes = attributeHeadersOf(requestOf(c)).filter(
        ([name]) => !/^ce-(time|traceparent|tracestate)$/.test(name),
      );
      const parts = [method, c.req.path, ...attributes.flat(), body];
      return respond(c, await keys.run({ key, caller, parts, repeatable, secret }, work));
    });
  };
}

/** A misspelt filter would otherwise silently select everything. */
function checkQuery(c: Context, query: Route['query']): void {
  if (!query) return;
  const known = Object.keys(query.shape);
  const unknown = Object.keys(c.req.query()).find((name) => !known.includes(name));
  if (unknown)
    throw invalid('The query', `has an unknown key ${show(unknown)}; the known ones are ${known.join(', ')}`);
}

function textOf(result: unknown): string {
  return rawTextOf(result) ?? JSON.stringify(result) ?? '';
}
