import { timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { type AnyRequest, bearerOf } from '../receiver/request.js';
import { checkFunction, checkKeys, checkPattern } from '../support/checks.js';
import { invalid } from '../support/errors.js';

/** What a caller may reach: one organization's webhooks, or every organization's. */
export type Grant = { readonly organization: string } | { readonly platform: true };

type Verdict = Grant | undefined | null | false;

/** `incoming` is Node's own request when it came through `handler`, with whatever middleware has put on it. */
export type Authorize = (
  request: Request,
  context: { readonly incoming: IncomingMessage | undefined },
) => Verdict | Promise<Verdict>;

export interface HttpOptions {
  /** The platform's key, sent as a bearer token. It may do everything. */
  readonly apiKey?: string | undefined;
  /** A key for health details and metrics only. */
  readonly readKey?: string | undefined;
  /** The path that every route is under, such as `/hooks`. */
  readonly basePath?: string | undefined;
  /** Decides on a request that carries no key or token of ours, for example from the application's session. */
  readonly authorize?: Authorize | undefined;
}

export interface HttpSettings {
  /** Empty, or a path without a slash at its end. */
  readonly basePath: string;
  readonly authorize: Authorize | undefined;
  /** The platform's key, with which operators sign in to the console. */
  readonly apiKey: string | undefined;
  /** Which of the two keys a request carries as its bearer token, if any. */
  keyOf(request: AnyRequest): 'platform' | 'read' | undefined;
}

const MIN_KEY_LENGTH = 16;

export function resolveHttp(options: HttpOptions): HttpSettings {
  checkKeys('http', options, ['apiKey', 'readKey', 'basePath', 'authorize']);
  const { apiKey, readKey, authorize } = options;
  const isApiKey = matcherFor('http.apiKey', apiKey);
  const isReadKey = matcherFor('http.readKey', readKey);
  if (readKey !== undefined && isApiKey(readKey)) throw invalid('http.readKey', 'must differ from http.apiKey');
  if (authorize !== undefined) checkFunction('http.authorize', authorize);
  const path = checkPattern('http.basePath', options.basePath ?? '', /^[\w.~/-]*$/, 'a path such as /hooks');
  return {
    basePath: path.replace(/\/*([^/]*)/g, (_match, segment) => segment && `/${segment}`),
    authorize,
    apiKey: apiKey?.trim(),
    keyOf(request) {
      const token = bearerOf(request) ?? '';
      return isApiKey(token) ? 'platform' : isReadKey(token) ? 'read' : undefined;
    },
  };
}

function matcherFor(field: string, key: string | undefined): (token: string) => boolean {
  if (key === undefined) return () => false;
  if (typeof key !== 'string' || key.trim().length < MIN_KEY_LENGTH) {
    throw invalid(field, `must be text of ${MIN_KEY_LENGTH} characters or more`);
  }
  const expected = Buffer.from(key.trim());
  // Every token is cut or padded to the key's length, so the time tells nothing of the key or its length.
  const given = Buffer.alloc(expected.length);
  return (token) => {
    const text = token.trim();
    given.fill(0).write(text);
    return timingSafeEqual(given, expected) && Buffer.byteLength(text) === expected.length;
  };
}
