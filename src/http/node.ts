import type { IncomingMessage, ServerResponse } from 'node:http';
import type { OpenAPIHono } from '@hono/zod-openapi';
import { MAX_DEPTH } from '../event/json.js';
import { keptBytesOf } from '../receiver/request.js';
import { listenerFor } from './listener.js';
import { hasRoute, pathWithin, routedUrl, withoutQuery } from './paths.js';
import { Problem } from './problem.js';

type NodeHandler = (request: IncomingMessage, response: ServerResponse, next?: () => void) => Promise<void>;

/** What Express and its body parsers add. */
interface ExpressRequest extends IncomingMessage {
  readonly originalUrl?: string;
  readonly body?: unknown;
  rawBody?: unknown;
}

const BODY_IS_LOST =
  "The request's body was already read when it reached Postrider. Mount the handler before any body parser. " +
  'In Fastify, register postriderPlugin from postrider/fastify';

export function nodeHandler(app: OpenAPIHono, basePath: string): NodeHandler {
  const listener = listenerFor((request, { incoming, outgoing }) =>
    bodyIsLost(incoming)
      ? new Problem(500, 'body_already_read', BODY_IS_LOST).toResponse()
      : app.fetch(request, { incoming, outgoing, bodyWasParsed: restoreBody(incoming) }),
  );

  return async (request: ExpressRequest, response, next) => {
    const url = routedUrl(basePath, request);
    const path = pathWithin(basePath, withoutQuery(url));
    if (next && (path === undefined || !hasRoute(app, request.method ?? '', path))) return next();
    request.url = url;
    await listener(request, response);
  };
}

/** Going on would take the request for one with an empty body. */
function bodyIsLost({ headers, readableEnded, body, rawBody }: ExpressRequest): boolean {
  const hadBody = Number(headers['content-length']) > 0 || headers['transfer-encoding'] !== undefined;
  return hadBody && readableEnded && body === undefined && rawBody === undefined;
}

/** Puts a body that a parser has read where the listener looks for it. True if its exact bytes are gone. */
function restoreBody(incoming: ExpressRequest): boolean {
  if (!incoming.readableEnded) return false;
  const kept = keptBytesOf(incoming);
  try {
    incoming.rawBody = kept ? Buffer.from(kept) : Buffer.from(JSON.stringify(incoming.body) ?? '');
  } catch {
    throw new Error(`The body is nested more than ${MAX_DEPTH} levels deep`);
  }
  return !kept;
}
