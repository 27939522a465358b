import type { IncomingMessage } from 'node:http';
import type { Context, MiddlewareHandler } from 'hono';
import { checkOrganization } from '../event/fields.js';
import { bearerOf } from '../receiver/request.js';
import type { Runtime } from '../runtime.js';
import { isObject } from '../support/checks.js';
import { show } from '../support/errors.js';
import { requestOf } from './exchange.js';
import type { HttpSettings } from './options.js';
import { Problem } from './problem.js';
import { organizationOfToken, TOKEN_PREFIX } from './tokens.js';

export type Caller =
  /** `key` holds the platform's key, `read` the read key, and `platform` was granted by the `authorize` hook. */
  { readonly role: 'key' | 'platform' | 'read' } | { readonly role: 'organization'; readonly organization: string };

const ADMITTED = {
  key: ['key'],
  platform: ['key', 'platform'],
  read: ['key', 'platform', 'read'],
  /** An organization is held to the route's `:organization`, where it has one. */
  organization: ['key', 'platform', 'organization'],
} satisfies Record<string, Caller['role'][]>;

export type Access = keyof typeof ADMITTED;

/** Says who the caller is, and refuses any but those of `access`. */
export async function admit(runtime: Runtime, settings: HttpSettings, access: Access, c: Context): Promise<Caller> {
  const key = settings.keyOf(requestOf(c));
  const caller: Caller = key ? { role: key === 'platform' ? 'key' : 'read' } : await identify(runtime, settings, c);
  const admitted: readonly string[] = ADMITTED[access];
  if (!admitted.includes(caller.role)) {
    const needed = access === 'key' ? "the platform's API key" : 'other credentials';
    throw new Problem(403, 'forbidden', `This route needs ${needed}`);
  }
  if (caller.role !== 'organization') return caller;
  const named = c.req.param('organization');
  if (named === undefined || checkOrganization(named) === caller.organization) return caller;
  throw new Problem(403, 'forbidden', 'These credentials are for another organization');
}

/** `admit` as middleware. */
export function guard(runtime: Runtime, settings: HttpSettings, access: Access): MiddlewareHandler {
  return (c, next) => admit(runtime, settings, access, c).then(() => next());
}

/** For a caller that has neither key. */
async function identify(runtime: Runtime, settings: HttpSettings, c: Context): Promise<Caller> {
  const token = bearerOf(requestOf(c));
  if (token?.startsWith(TOKEN_PREFIX)) {
    const organization = await organizationOfToken(runtime, token);
    if (organization) return { role: 'organization', organization };
    throw new Problem(401, 'unauthorized', 'The token is unknown or has expired, or it was revoked');
  }

  const request = c.req.raw;
  const incoming: IncomingMessage | undefined = c.env?.incoming;
  const grant = await settings.authorize?.(request, { incoming });
  if (!grant) throw new Problem(401, 'unauthorized', 'Send a valid key or token as "Authorization: Bearer …"');
  refuseForgery(request);
  return callerFrom(grant);
}

function callerFrom(grant: unknown): Caller {
  if (isObject(grant) && 'organization' in grant) {
    // As for a user who belongs to none.
    if (!grant.organization) throw new Problem(403, 'forbidden', 'These credentials are for no organization');
    return { role: 'organization', organization: checkOrganization(grant.organization) };
  }
  if (isObject(grant) && 'platform' in grant) {
    if (grant.platform === true) return { role: 'platform' };
    throw new Problem(403, 'forbidden', 'These credentials are not for the platform');
  }
  throw new TypeError(`http.authorize must return { organization }, { platform: true } or nothing; got ${show(grant)}`);
}

/** The hook may trust a cookie, which a browser also sends with another site's form. A form cannot send JSON. */
function refuseForgery({ method, headers }: Request): void {
  if (method !== 'POST' || !headers.has('origin') || headers.get('sec-fetch-site') === 'same-origin') return;
  if (/^application\/json\b/i.test(headers.get('content-type') ?? '')) return;
  throw new Problem(403, 'forbidden', 'A POST from another origin must have "Content-Type: application/json"');
}
