import { AsyncLocalStorage } from 'node:async_hooks';
import type pg from 'pg';
import type { Sql } from 'sql-template-tag';
import { Activity } from '../support/activity.js';
import { finishesWithin, once } from '../support/async.js';
import { checkInteger } from '../support/checks.js';
import { PostriderError } from '../support/errors.js';
import type { Logger } from '../support/logger.js';
import { columnTypes } from './column-types.js';
import { type Connections, type Connector, connectorFor, type DatabaseOption, listeningAt } from './connector.js';
import { explainMissingGrant, explainMissingSchema } from './errors.js';
import { type Statement, sendTogether } from './pipelined-query.js';
import { StatementLimit } from './statement-limit.js';
import { Wakeups } from './wakeups.js';

export interface DatabaseSettings {
  /** Connections in the pool that we open for a URL. */
  readonly poolSize?: number | undefined;
  /** A direct URL for wake-ups, where the database is reached through a transaction pooler. */
  readonly listenUrl?: string | undefined;
  readonly logger: Logger;
}

/** A connection on loan. Once discarded it is closed, which ends its transaction, and never reused. */
export interface Loan {
  readonly client: pg.PoolClient;
  discard(): void;
  /** Lends it to more work as well. It goes back to the pool when all have ended. */
  share<T>(work: (loan: Loan) => Promise<T>): Promise<T>;
}

const DEFAULT_POOL_SIZE = 20;
/** A statement of ours that takes this long is on a connection that died silently. */
const STATEMENT_TIMEOUT = 30_000;
const CLOSE_TIMEOUT = 1000;
// At a stricter level our statements would fail after waiting for a lock, and could make the application's fail.
const READ_COMMITTED: Statement = { text: "set transaction_isolation = 'read committed'", values: [] };

const ignore = (): void => {};

// Entered only with a pool of one, since an active AsyncLocalStorage slows every promise on Node 20.
const soleLoan = new AsyncLocalStorage<{ pool: pg.Pool | undefined }>();

/** The pool, opened on first use and again after `close()`. */
export class Database {
  readonly wakeups: Wakeups;
  /** The same for all who were handed one pool. */
  readonly poolKey: object;
  readonly #connector: Connector;
  readonly #activity = new Activity();
  readonly #loans = new Set<Loan>();
  #open = this.#opener();
  #connections: Connections | undefined;

  constructor(database: DatabaseOption | undefined, { poolSize, listenUrl, logger }: DatabaseSettings) {
    const size = checkInteger('poolSize', poolSize ?? DEFAULT_POOL_SIZE, 1, 1000);
    this.#connector = listeningAt(listenUrl, connectorFor(database, size));
    this.poolKey = typeof database === 'object' ? database : this;
    this.wakeups = new Wakeups(() => this.#open(), logger);
  }

  get poolSize(): number {
    return this.#connector.poolSize;
  }

  /** How many connections are on loan. */
  get lent(): number {
    return this.#loans.size;
  }

  get embedded(): boolean {
    return this.#connector.embedded;
  }

  /** Runs one statement in a transaction of its own, at read committed whatever the database's default. */
  query<Row>({ text, values }: Sql): Promise<Row[]> {
    const config = { text, values, types: columnTypes, query_timeout: STATEMENT_TIMEOUT };
    // PGlite has no other transaction to conflict with, and its VACUUM must be alone in one.
    const ahead = this.embedded ? [] : [READ_COMMITTED];
    const send = ({ client, discard }: Loan): Promise<Row[]> =>
      sendTogether(client, ahead, config).then(
        ({ rows }) => rows,
        (error: unknown) => {
          discard();
          throw explainMissingGrant(explainMissingSchema(error), client.user);
        },
      );
    return this.#activity.track(this.#withPool((pool) => StatementLimit.of(pool).run(() => this.#lend(pool, send))));
  }

  /** For a statement that always returns one row. */
  async queryOne<Row>(statement: Sql): Promise<Row> {
    return (await this.query<Row>(statement))[0] as Row;
  }

  borrow<T>(work: (loan: Loan) => Promise<T>): Promise<T> {
    return this.#activity.track(this.#withPool((pool) => this.#lend(pool, work)));
  }

  /** Like `once`, but forgets at `close()`: what the work made or found may be gone by the next use. */
  oncePerOpening<T>(work: () => Promise<T>): () => Promise<T> {
    let opening = this.#open;
    let remembered = once(work);
    return () => {
      if (opening !== this.#open) [opening, remembered] = [this.#open, once(work)];
      return remembered();
    };
  }

  /** Lets work under way finish for a moment, then cuts it off. A pool that was handed to us stays open. */
  async close(): Promise<void> {
    await this.wakeups.close();
    await finishesWithin(CLOSE_TIMEOUT, this.#activity.idle());
    for (const loan of this.#loans) loan.discard();
    const connections = this.#connections;
    if (!connections) return;
    this.#connections = undefined;
    this.#open = this.#opener();
    connections.pool.off('error', ignore);
    await connections.close();
  }

  #opener(): () => Promise<Connections> {
    return once(async () => {
      this.#connections = await this.#connector.open();
      this.#connections.pool.on('error', ignore);
      return this.#connections;
    });
  }

  #withPool<T>(use: (pool: pg.Pool) => Promise<T>): Promise<T> {
    const pool = this.#connections?.pool;
    if (!pool) return this.#open().then((connections) => use(connections.pool));
    if (soleLoan.getStore()?.pool !== pool) return use(pool);
    const message =
      'This database has one connection, and the surrounding transaction holds it. Use that transaction, or make this call after it';
    return Promise.reject(new PostriderError('misuse', message));
  }

  async #lend<T>(pool: pg.Pool, work: (loan: Loan) => Promise<T>): Promise<T> {
    const client = await pool.connect();
    const giveBack = (broken: boolean): void => {
      if (!this.#loans.delete(loan)) return;
      // A broken connection keeps its listener: its socket may still report an error.
      if (!broken) client.off('error', loan.discard);
      client.release(broken);
    };
    let users = 0;
    const use = async <Result>(more: (loan: Loan) => Promise<Result>): Promise<Result> => {
      users++;
      try {
        return await more(loan);
      } finally {
        if (--users === 0) giveBack(false);
      }
    };
    const loan: Loan = { client, discard: () => giveBack(true), share: (more) => this.#activity.track(use(more)) };
    this.#loans.add(loan);
    client.on('error', loan.discard);
    if (this.poolSize > 1) return use(work);
    const holder: { pool: pg.Pool | undefined } = { pool };
    return use(() =>
      soleLoan.run(holder, work, loan).finally(() => {
        holder.pool = undefined;
      }),
    );
  }
}
