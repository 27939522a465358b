import type { OpenAPIHono } from '@hono/zod-openapi';

const METHODS = ['GET', 'POST', 'PUT', 'PATCH', 'DELETE'];

/** What follows the base path, without a slash at its end. Nothing for a path that is not under it. */
export function pathWithin(basePath: string, path: string): string | undefined {
  if (!path.startsWith(basePath) || (path[basePath.length] ?? '/') !== '/') return undefined;
  return path.slice(basePath.length, path.endsWith('/') ? -1 : undefined) || '/';
}

export function withoutQuery(url: string): string {
  const end = url.indexOf('?');
  return end < 0 ? url : url.slice(0, end);
}

/** Express takes its mount path off the URL, and the base path may or may not include it. */
export function routedUrl(basePath: string, request: { url?: string | undefined; originalUrl?: string }): string {
  const { url = '', originalUrl = url } = request;
  return pathWithin(basePath, withoutQuery(url)) === undefined ? originalUrl : url;
}

/** Middleware for all methods does not make a route. */
export function hasRoute(app: OpenAPIHono, method: string, path: string): boolean {
  const routed = method === 'HEAD' ? 'GET' : method;
  return app.router.match(routed, path)[0].some(([[, route]]) => route.method === routed);
}

export function methodsAt(app: OpenAPIHono, path: string): string[] {
  return METHODS.filter((method) => hasRoute(app, method, path));
}
