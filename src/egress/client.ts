import { StringDecoder } from 'node:string_decoder';
// Bun replaces the bare name with a stub that cannot send.
import { Agent, type Dispatcher } from 'undici/index.js';
import { afterThisTurn } from '../support/turn.js';
import { type DialOptions, guardedDialer } from './dialer.js';
import { EgressError, type FailureCause, toEgressError } from './failure.js';

export interface EgressRequest {
  readonly origin: string;
  readonly path: string;
  /** Names and values in turn. */
  readonly headers: string[];
  readonly body: string;
}

export interface Reply {
  /** 0 when there was no answer. */
  readonly status: number;
  readonly failure?: FailureCause | undefined;
  /** The start of the reply's body, or what went wrong. */
  readonly excerpt: string;
  readonly retryAfter?: string | undefined;
  readonly milliseconds: number;
}

const EXCERPT_BYTES = 512;
/** A reply up to this size is read to its end, so that the connection can be used again. */
const MAX_REPLY_BYTES = 64 * 1024;

/** However long a server offers to keep it, an idle socket is closed after this. */
const MAX_IDLE = 30_000;

/** The one outbound HTTP client. It follows no redirect and takes no proxy from the environment. */
export class EgressClient {
  readonly #agent: Agent;
  readonly #timeout: number;

  constructor(options: DialOptions) {
    this.#timeout = options.timeout;
    this.#agent = new Agent({
      connect: guardedDialer(options),
      headersTimeout: 0,
      bodyTimeout: 0,
      keepAliveMaxTimeout: MAX_IDLE,
    });
  }

  /** Never rejects: a failure is a reply with status 0. */
  post({ origin, path, headers, body }: EgressRequest): Promise<Reply> {
    return new Promise((resolve) => {
      // undici frees the connection in an immediate of its own. Ours comes after it, or the next request would open another.
      const answer = (reply: Reply): void => process.nextTick(afterThisTurn, () => resolve(reply));
      this.#agent.dispatch({ method: 'POST', origin, path, headers, body }, new Exchange(this.#timeout, answer));
    });
  }

  /** Ends every exchange under way, and every later one, as `stopped`. */
  close(): Promise<void> {
    return this.#agent.destroy();
  }
}

class Exchange implements Dispatcher.DispatchHandler {
  readonly #began = performance.now();
  readonly #timer: NodeJS.Timeout;
  readonly #resolve: (reply: Reply) => void;
  #controller: Dispatcher.DispatchController | undefined;
  #cutBy: Error | undefined;
  #status = 0;
  #retryAfter: string | undefined;
  #excerpt = '';
  /** It holds back a character that a chunk, or the excerpt's end, cuts in two. */
  #decoder: StringDecoder | undefined;
  #received = 0;

  constructor(timeout: number, resolve: (reply: Reply) => void) {
    this.#resolve = resolve;
    this.#timer = setTimeout(() => this.#cut(new EgressError('timeout', `no answer within ${timeout} ms`)), timeout);
  }

  #cut(reason: Error): void {
    this.#cutBy = reason;
    this.#end(reason);
    this.#controller?.abort(reason);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    // There is nothing to abort until the connection stands.
    if (this.#cutBy) controller.abort(this.#cutBy);
  }

  onResponseStart(_controller: unknown, status: number, headers: Record<string, unknown>): void {
    if (status < 200) return;
    this.#status = status;
    this.#retryAfter = headers['retry-after']?.toString();
  }

  onResponseData(_controller: unknown, chunk: Buffer): void {
    if (this.#received < EXCERPT_BYTES) {
      this.#decoder ??= new StringDecoder();
      this.#excerpt += this.#decoder.write(chunk.subarray(0, EXCERPT_BYTES - this.#received));
    }
    this.#received += chunk.length;
    if (this.#received > MAX_REPLY_BYTES) this.#cut(new Error('the reply is too long'));
  }

  onResponseEnd(): void {
    this.#end(undefined);
  }

  onResponseError(_controller: unknown, error: Error): void {
    this.#end(error);
  }

  /** Once a status has arrived it decides, whatever becomes of the body. */
  #end(error: Error | undefined): void {
    clearTimeout(this.#timer);
    const failed = error && this.#status === 0 ? toEgressError(error) : undefined;
    this.#resolve({
      status: this.#status,
      failure: failed?.failure,
      excerpt: failed?.message ?? this.#excerpt.replaceAll('\0', '\ufffd'),
      retryAfter: this.#retryAfter,
      milliseconds: Math.round(performance.now() - this.#began),
    });
  }
}
