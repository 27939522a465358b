import type { LazySignal } from '../support/lazy-signal.js';
import type { BatchHandlerContext } from './options.js';

type Context = BatchHandlerContext<unknown>;

/** A handler's second argument. `signal` is its own property, so that spreading the context keeps it. */
export class HandlerContext implements Context {
  static readonly #SIGNAL: PropertyDescriptor = {
    enumerable: true,
    get(this: HandlerContext): AbortSignal {
      return this.#signal.signal;
    },
  };

  readonly tx: unknown;
  readonly attempt: number;
  readonly fail: Context['fail'];
  declare readonly signal: AbortSignal;
  readonly #signal: LazySignal;

  constructor(tx: unknown, attempt: number, signal: LazySignal, fail: Context['fail']) {
    this.tx = tx;
    this.attempt = attempt;
    this.fail = fail;
    this.#signal = signal;
    Object.defineProperty(this, 'signal', HandlerContext.#SIGNAL);
  }
}
