import type pg from 'pg';
import { afterThisTurn } from '../support/turn.js';
import { ALLOW_COMMIT, EndedByHand } from './commit-guard.js';
import type { Loan } from './database.js';
import { explainMissingSchema, isFromServer } from './errors.js';
import { type Statement, sendTogether } from './pipelined-query.js';
import type { ScriptResult } from './script.js';

const BEGIN: Statement = { text: 'begin', values: [] };
const GUARDED_COMMIT = `${ALLOW_COMMIT}; commit`;
const FAIL = `do $$ begin raise 'a statement of this transaction failed in the client'; end $$`;
const MAX_WAITING_CHARACTERS = 64 * 1024;

const ignore = (): void => {};

/**
 * Sends a transaction's statements in their order. BEGIN and the writes of `emit` wait, and travel with the next one.
 * A transaction with one change and one event thus takes two round trips, not four.
 */
export class Pipeline {
  readonly #loan: Loan;
  readonly #amongMany: boolean;
  #waiting: Statement[] = [BEGIN];
  #characters = 0;
  #last: Promise<unknown> | undefined;
  #discarded = false;

  /** `amongMany`: other transactions are under way, and all gain if they send together. */
  constructor(loan: Loan, amongMany: boolean) {
    this.#amongMany = amongMany;
    this.#loan = loan;
  }

  /** Begins the transaction with a script that has a BEGIN, and returns its rows. */
  async open(send: () => Promise<ScriptResult>): Promise<unknown[]> {
    this.#waiting = [];
    const { rows, error } = await this.#inTurn(send, ignore);
    if (error) throw error;
    return rows;
  }

  query(query: string | pg.QueryConfig, values?: unknown[]): Promise<pg.QueryResult> {
    const alone = (): Promise<pg.QueryResult> => this.#loan.client.query(query, values);
    if (this.#waiting.length === 0) return this.#inTurn(alone);
    if (typeof query === 'string' && Array.isArray(values) && values.length > 0) return this.#send(query, values);
    // Text without parameters may hold several statements, which a shared packet does not allow.
    const flushed = this.#flush();
    // It is sent after a failed write too, as it may be the ROLLBACK TO that undoes it. Postgres refuses any other.
    const result = this.#inTurn(alone).catch((error: unknown) => flushed.then(() => Promise.reject(error)));
    for (const promise of [flushed, result]) promise.catch(ignore);
    return result;
  }

  /** If the write fails, so does the statement that it travels with. */
  async write(text: string, values: string[]): Promise<void> {
    this.#waiting.push({ text, values });
    for (const value of values) this.#characters += value.length;
    if (this.#characters > MAX_WAITING_CHARACTERS) await this.#flush();
  }

  /**
   * False if Postgres rolled back instead, as it does after a failed statement. `send` is used unless writes are
   * waiting, and is called only once every earlier statement has ended.
   */
  async commit(guarded: boolean, send: (script: string) => Promise<ScriptResult>): Promise<boolean> {
    if (!this.#last && this.#waiting.length === 1) return true;
    if (this.#waiting.length === 0) {
      const { committed, error } = await this.#inTurn(() => send(guarded ? GUARDED_COMMIT : 'commit'), ignore);
      if (error && !committed) throw error;
      return committed;
    }
    if (guarded) this.#waiting.unshift({ text: ALLOW_COMMIT, values: [] });
    return (await this.#inTurn(this.#withWaiting('commit', []), ignore)).command === 'COMMIT';
  }

  async rollBack(): Promise<void> {
    this.#waiting = [];
    await this.#last?.then(() => this.#loan.client.query('rollback'));
  }

  #flush(): Promise<unknown> {
    const { text, values } = this.#waiting.pop() as Statement;
    const send = this.#withWaiting(text, values);
    return this.#inTurn(() =>
      send().catch((error: unknown) => {
        if (text === BEGIN.text) this.#discard();
        throw explainMissingSchema(error);
      }),
    );
  }

  #send(text: string, values: unknown[]): Promise<pg.QueryResult> {
    return this.#inTurn(this.#withWaiting(text, values));
  }

  /** Takes all that waits, and returns the call that sends it ahead of this statement. */
  #withWaiting(text: string, values: unknown[]): () => Promise<pg.QueryResult> {
    const ahead = this.#waiting.splice(0);
    this.#characters = 0;
    return () =>
      sendTogether(this.#loan.client, ahead, { text, values }).catch((error: Error) => {
        // Whatever came next would run outside a transaction.
        if (ahead[0] === BEGIN && isFromServer(error)) this.#discard();
        throw ahead.length > 0 ? explainMissingSchema(error) : error;
      });
  }

  #inTurn<T>(send: () => Promise<T>, afterFailure: (error: unknown) => unknown = this.#failOnServer): Promise<T> {
    const begin = (): Promise<T> => {
      if (this.#amongMany) this.#holdWrites();
      return send();
    };
    const sent = this.#last
      ? this.#last.then(() => (this.#hasEnded() ? Promise.reject(new EndedByHand()) : begin()))
      : begin();
    this.#last = sent.then(ignore, afterFailure);
    return sent;
  }

  /** Each write wakes a server process that can take our core and its caches, so all answers are dealt with first. */
  #holdWrites(): void {
    const { stream } = this.#loan.client.connection;
    stream.cork?.();
    afterThisTurn(() => stream.uncork?.());
  }

  /** An application's older pg does not tell. */
  #hasEnded(): boolean {
    return !this.#discarded && this.#loan.client.getTransactionStatus?.() === 'I';
  }

  /**
   * Postgres knows nothing of a statement that pg could not serialise or gave up on, and would commit without it and
   * the writes that it carried. Of its own errors it knows, but pg reports them before the transaction's new status.
   */
  readonly #failOnServer = async (error: unknown): Promise<void> => {
    const { client } = this.#loan;
    const known = isFromServer(error);
    if (known && client.getTransactionStatus?.() === 'E') return;
    await client.query(known ? '' : FAIL).catch((failure: unknown) => {
      if (known || !isFromServer(failure)) this.#discard();
    });
  };

  #discard(): void {
    this.#discarded = true;
    this.#loan.discard();
  }
}
