import { invalid, PostriderError, show } from '../support/errors.js';
import { DeliveryError } from './errors.js';

/** Node's `IncomingMessage`, and so Express's request, described without Node's types. */
interface NodeRequest extends AsyncIterable<unknown> {
  readonly headers: Readonly<Record<string, string | readonly string[] | undefined>>;
  readonly readableEnded: boolean;
  /** Left by a body parser. */
  readonly body?: unknown;
  readonly rawBody?: unknown;
}

export type AnyRequest = Request | NodeRequest;

/** Fastify's request, which holds Node's. Hono's holds a web `Request` in the same place. */
export interface WrappedRequest {
  readonly raw: AnyRequest;
  readonly body?: unknown;
  readonly rawBody?: unknown;
}

/** The request inside a framework's own, with what the framework's body parser left. */
export function unwrap(request: AnyRequest | WrappedRequest): AnyRequest {
  const { raw, body, rawBody } = (request ?? {}) as Partial<WrappedRequest>;
  const inner = raw ?? (request as AnyRequest);
  if (!inner?.headers || !(isWeb(inner) || Symbol.asyncIterator in inner)) {
    throw invalid('request', `must be a web Request, or a request of Node, Express or Fastify; got ${show(request)}`);
  }
  if (!raw || isWeb(raw)) return inner;
  const { headers, readableEnded } = raw;
  return { headers, readableEnded, body, rawBody, [Symbol.asyncIterator]: () => raw[Symbol.asyncIterator]() };
}

function isWeb(request: AnyRequest): request is Request {
  return typeof request.headers.get === 'function';
}

export function headerOf(request: AnyRequest, name: string): string | undefined {
  return (isWeb(request) ? request.headers.get(name) : request.headers[name]?.toString()) ?? undefined;
}

export function bearerOf(request: AnyRequest): string | undefined {
  return /^bearer +(\S.*)$/i.exec(headerOf(request, 'authorization') ?? '')?.[1];
}

/** The body as it was sent. Reading stops at the limit. */
export async function readBody(request: AnyRequest, maxBytes: number): Promise<Uint8Array> {
  const tooLarge = (): Error => new DeliveryError(413, `The body is larger than the limit of ${maxBytes} bytes`);
  if (Number(headerOf(request, 'content-length')) > maxBytes) throw tooLarge();
  const source = chunksOf(request);
  const chunks: Uint8Array[] = [];
  let size = 0;
  const brokenOff = (cause: unknown): never => {
    throw new DeliveryError(400, 'The connection ended before the body did', { cause });
  };
  // Not `for await`: leaving that loop destroys the connection, and the refusal could not be sent.
  for (let next = await source().catch(brokenOff); !next.done; next = await source().catch(brokenOff)) {
    const chunk = next.value as Uint8Array;
    size += chunk.length;
    if (size > maxBytes) throw tooLarge();
    chunks.push(chunk);
  }
  return chunks.length === 1 ? (chunks[0] as Uint8Array) : concat(chunks);
}

export function concat(chunks: readonly Uint8Array[]): Uint8Array<ArrayBuffer> {
  const whole = new Uint8Array(chunks.reduce((size, chunk) => size + chunk.length, 0));
  let offset = 0;
  for (const chunk of chunks) {
    whole.set(chunk, offset);
    offset += chunk.length;
  }
  return whole;
}

/** What a JSON parser made of the body, if one ran before us and kept no bytes. */
export function parsedBodyOf(request: AnyRequest): unknown {
  return isWeb(request) || !request.readableEnded || keptBytesOf(request) ? undefined : request.body;
}

/** The bytes that a body parser kept, as `express.raw()` and `express.text()` do. */
export function keptBytesOf(request: NodeRequest): Uint8Array | undefined {
  const kept = request.rawBody ?? request.body;
  if (typeof kept === 'string') return new TextEncoder().encode(kept);
  return ArrayBuffer.isView(kept) ? (kept as Uint8Array) : undefined;
}

function chunksOf(request: AnyRequest): () => Promise<{ done?: boolean | undefined; value?: unknown }> {
  if (isWeb(request)) {
    if (request.bodyUsed) throw alreadyRead('Pass the request before reading it, or pass request.clone()');
    const reader = request.body?.getReader();
    return async () => reader?.read() ?? { done: true };
  }
  const kept = request.readableEnded ? keptBytesOf(request) : undefined;
  if (request.readableEnded && !kept) {
    throw alreadyRead(
      "Put this route before express.json(), or give it express.raw({ type: '*/*' }). " +
        "In Fastify, give it a content type parser with { parseAs: 'buffer' }. In NestJS, set rawBody: true",
    );
  }
  const iterator = kept ? [kept].values() : request[Symbol.asyncIterator]();
  return async () => iterator.next();
}

function alreadyRead(remedy: string): PostriderError {
  return new PostriderError('misuse', `The request's body was already read, and its exact bytes are needed. ${remedy}`);
}
