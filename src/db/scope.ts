import { Activity } from '../support/activity.js';
import { PostriderError } from '../support/errors.js';

/** Writes in a transaction. It may resolve before the statement has run; a failure then fails a later one, or the commit. */
export type Write = (text: string, values: string[]) => Promise<unknown>;

export class TransactionEnded extends PostriderError {
  constructor() {
    super('misuse', 'This transaction has ended; use tx only inside its callback');
  }
}

const scopes = new WeakMap<object, Scope>();

/** Our own handles carry their scope, as a WeakMap would keep each through a young collection. */
export const SCOPE: unique symbol = Symbol('scope');

/** What we know of a transaction whose commit is ours. */
export class Scope {
  readonly write: Write;
  #open = true;
  #writes: Activity | undefined;
  /** Of the writes that failed after the work had returned, and that it therefore cannot have dealt with. */
  #lateErrors: unknown[] | undefined;
  #afterCommit: Set<() => Promise<void> | void> | undefined;

  constructor(write: Write) {
    this.write = write;
  }

  static of(tx: object): Scope | undefined {
    return (tx as { [SCOPE]?: Scope } | undefined)?.[SCOPE] ?? scopes.get(tx);
  }

  static ended(): PostriderError {
    return new TransactionEnded();
  }

  get open(): boolean {
    return this.#open;
  }

  get hasWrites(): boolean {
    return this.#writes !== undefined;
  }

  assertOpen(): void {
    if (!this.#open) throw Scope.ended();
  }

  adopt<Tx extends object>(tx: Tx): Tx {
    scopes.set(tx, this);
    return tx;
  }

  /** Runs the caller's work, waits for writes that it forgot to await, and ends the scope. */
  async run<T>(work: () => T | Promise<T>): Promise<T> {
    const value = await work();
    if (this.#writes?.size) {
      this.#lateErrors = [];
      await this.#writes.idle();
      if (this.#lateErrors.length > 0) throw this.#lateErrors[0];
    }
    this.end();
    return value;
  }

  end(): void {
    this.#open = false;
  }

  /** Holds the commit back until the write is done, and calls `afterCommit` once however many writes name it. */
  include<T>(write: Promise<T>, afterCommit: () => Promise<void> | void): Promise<T> {
    this.#writes ??= new Activity();
    this.#afterCommit ??= new Set();
    this.#afterCommit.add(afterCommit);
    write.catch((error: unknown) => this.#lateErrors?.push(error));
    return this.#writes.track(write);
  }

  async committed(): Promise<void> {
    for (const callback of this.#afterCommit ?? []) await callback();
  }
}
