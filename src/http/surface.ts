import type { IncomingMessage, ServerResponse } from 'node:http';
import type { OpenAPIHono } from '@hono/zod-openapi';
import type { Organization } from '../event/fields.js';
import { once } from '../support/async.js';
import { expiryOf } from './expiry.js';
import { type HttpOptions, type HttpSettings, resolveHttp } from './options.js';
import { pathWithin, routedUrl, withoutQuery } from './paths.js';
import type { AddRoute } from './routes.js';
import type { Services } from './services.js';
import { mintToken, type OrganizationToken, revokeToken, revokeTokens, type TokenOptions } from './tokens.js';

export interface HttpSurface {
  /**
   * Every route, for web-standard servers.
   *
   * @example const POST = (request: Request) => shop.fetch(request);
   */
  readonly fetch: (request: Request) => Promise<Response>;
  /**
   * Every route, for Node's `http` and for Express. It calls `next`, if given, for a request that is not ours.
   *
   * @example app.use('/postrider', shop.handler);
   */
  readonly handler: (request: IncomingMessage, response: ServerResponse, next?: () => void) => Promise<void>;
  /**
   * A short-lived bearer token that reaches one organization's webhooks and nothing else.
   *
   * @example const { token } = await shop.createToken(organization, { expiresIn: '15m' });
   */
  readonly createToken: (organization: Organization, options?: TokenOptions) => Promise<OrganizationToken>;
  /**
   * Ends one token or portal link, and the portal sessions that it opened. It takes the token, its `id` or the link.
   *
   * @example await shop.revokeToken(link.url);
   */
  readonly revokeToken: (token: string) => Promise<{ readonly revoked: number }>;
  /**
   * Ends all of an organization's tokens, portal links and portal sessions.
   *
   * @example const { revoked } = await shop.revokeTokens(organization);
   */
  readonly revokeTokens: (organization: Organization) => Promise<{ readonly revoked: number }>;
}

/** Pages for browsers, served beside the API by an app of their own. */
export interface Pages {
  /** The paths, within the base path, that they are under. */
  readonly roots: readonly string[];
  createApp(settings: HttpSettings): Promise<OpenAPIHono>;
  /** Adds their routes to the API. */
  addRoutes(add: AddRoute): Promise<void>;
}

/** The routes load on the first request, so a service that serves none does not pay for them. */
export function createHttpSurface(services: Services, pages: Pages, options: HttpOptions = {}): HttpSurface {
  const { runtime } = services;
  const settings = resolveHttp(options);
  for (const table of ['http_tokens', 'idempotency_keys']) runtime.chores.add(expiryOf(runtime, table));
  const api = served(settings, async () => {
    const app = (await import('./app.js')).createApp(services, settings);
    await pages.addRoutes((await import('./routes.js')).routesOf(app, services, settings));
    return app;
  });
  const site = served(settings, () => pages.createApp(settings));
  const serverOf = (path: string): Server =>
    pages.roots.some((root) => pathWithin(settings.basePath + root, path) !== undefined) ? site : api;
  return {
    fetch: (request) => serverOf(new URL(request.url).pathname).fetch(request),
    handler: (request, response, next) =>
      serverOf(withoutQuery(routedUrl(settings.basePath, request))).handler(request, response, next),
    createToken: (organization, tokenOptions) => mintToken(runtime, organization, tokenOptions),
    revokeToken: (token) => revokeToken(runtime, token),
    revokeTokens: (organization) => revokeTokens(runtime, organization),
  };
}

type Server = Pick<HttpSurface, 'fetch' | 'handler'>;

function served({ basePath }: HttpSettings, load: () => Promise<OpenAPIHono>): Server {
  const app = once(load);
  const handler = once(async () => (await import('./node.js')).nodeHandler(await app(), basePath));
  return {
    fetch: async (request) => (await app()).fetch(request),
    handler: async (request, response, next) => (await handler())(request, response, next),
  };
}
