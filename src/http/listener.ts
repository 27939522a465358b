import type { IncomingMessage, ServerResponse } from 'node:http';
import { getRequestListener, type HttpBindings } from '@hono/node-server';
import { Problem } from './problem.js';

/** Serves a web-standard handler on Node's `http`. */
export function listenerFor(
  fetch: (request: Request, node: HttpBindings) => Response | Promise<Response>,
): (request: IncomingMessage, response: ServerResponse) => Promise<void> {
  return getRequestListener((request, node) => fetch(request, node as HttpBindings), {
    overrideGlobalObjects: false,
    // For a health check in HTTP/1.0, which sends no Host.
    hostname: 'localhost',
    errorHandler: (error) => new Problem(400, 'invalid', (error as Error).message).toResponse(),
  });
}
