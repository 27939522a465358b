// On Node 20, a web Request and Response cost more than all the rest of a small request. So the busy routes read
// Node's own request, and write Node's own response, where there is one.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import type { Context } from 'hono';
import type { AnyRequest } from '../receiver/request.js';

export interface Answer {
  readonly status: number;
  /** JSON text, or empty. */
  readonly body: string;
  readonly replayed?: boolean;
}

/** The request from which to read headers. */
export function requestOf(c: Context): AnyRequest {
  return c.env?.incoming ?? c.req.raw;
}

/** The request from which to read the body. One of no stated length may have to be drained, which the web one does. */
export function bodySourceOf(c: Context): AnyRequest {
  const incoming: IncomingMessage | undefined = c.env?.incoming;
  return incoming?.headers['content-length'] ? incoming : c.req.raw;
}

export function respond(c: Context, { status, body, replayed }: Answer): Response {
  const headers: Record<string, string> = { 'cache-control': 'no-store' };
  if (body) {
    headers['content-type'] = 'application/json';
    headers['content-length'] = String(Buffer.byteLength(body));
  }
  if (replayed) headers['idempotent-replayed'] = 'true';
  const outgoing: ServerResponse | undefined = c.env?.outgoing;
  if (!outgoing) return new Response(body || null, { status, headers });
  outgoing.writeHead(status, headers).end(body);
  return RESPONSE_ALREADY_SENT;
}
