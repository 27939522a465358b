import type pg from 'pg';
import type { Sql } from 'sql-template-tag';
import { type Abortable, untilAborted } from '../support/async.js';
import { codeOf, PostriderError } from '../support/errors.js';
import { ALLOW_COMMIT, EndedByHand, GUARD_COMMIT, isGuardGone } from './commit-guard.js';
import type { Database, Loan } from './database.js';
import { Handover, NotHandedOver } from './handover.js';
import { Pipeline } from './pipeline.js';
import { SCOPE, Scope } from './scope.js';
import { type ScriptResult, sendScript } from './script.js';

/** With fewer connections at work, few answers arrive in one turn of the event loop. */
const MANY_AT_ONCE = 4;
const IN_FAILED_TRANSACTION = '25P02';
export const READ_COMMITTED = 'set transaction isolation level read committed';

/** Our own transaction. `query` is pg's. */
export interface Transaction {
  query<Row extends pg.QueryResultRow = pg.QueryResultRow>(
    query: string | pg.QueryConfig,
    values?: unknown[],
  ): Promise<pg.QueryResult<Row>>;
}

export interface TransactionOptions {
  /**
   * The transaction's first statement: a SELECT whose parameters are text, integers or null, and whose columns are text. `work` receives its rows.
   * What it does is saved with all of the work or not at all, so a COMMIT that the work sends fails.
   */
  readonly opening?: Sql;
  /** For an `opening` that waits for others: a stricter default would take its snapshot before the wait. */
  readonly readCommitted?: boolean;
  /** Rolls back at once, however long `work` goes on. */
  readonly signal?: Abortable;
  /**
   * May be called when only the commit is left. A transaction with an `opening` and this option that begins in the same
   * turn then takes over the connection, and opens in the same round trip.
   */
  readonly committing?: (() => void) | undefined;
}

export type Work<Tx, T> = (tx: Tx, opened: readonly unknown[]) => T | Promise<T>;

/** A number of connections in one pool. */
export interface PoolShare {
  /** The same for all who use that pool. */
  readonly key: object;
  readonly size: number;
}

/** Runs transactions whose handle is a `Tx`: ours, or an ORM's. */
export interface Transactor<Tx> {
  <T>(work: Work<Tx, T>, options?: TransactionOptions): Promise<T>;
  /** Set when the connections are another library's. */
  readonly adapter?: { readonly pool?: PoolShare | undefined };
}

/** The transaction ended because its connection did, so the work in it is not to blame. */
export class ConnectionLost extends PostriderError {
  constructor(cause: unknown) {
    super('unavailable', `The database connection was lost during a transaction: ${(cause as Error)?.message}`, {
      cause,
    });
  }
}

export function transactorOf(db: Database): Transactor<Transaction> {
  // On the application's pool, a commit that nobody joins would hold a connection beyond the handlers' half.
  const handsOver = db.poolKey === db && db.poolSize > 1;
  const offered: Handover[] = [];

  async function offer(handover: Handover, committing: () => void, script: string): Promise<ScriptResult> {
    offered.push(handover);
    committing();
    // A tick comes after every promise that is ready, and before any I/O.
    await new Promise(process.nextTick);
    const index = offered.indexOf(handover);
    if (index >= 0) offered.splice(index, 1);
    return handover.commit(script);
  }

  return async (work, { opening, readCommitted, signal, committing } = {}) => {
    let pipeline: Pipeline;
    const scope: Scope = new Scope((text, values) =>
      scope.open ? pipeline.write(text, values) : Promise.reject(Scope.ended()),
    );
    const tx: Transaction & { [SCOPE]: Scope } = {
      [SCOPE]: scope,
      query: (query, values) => (scope.open ? pipeline.query(query, values) : Promise.reject(Scope.ended())),
    };
    const isolation = readCommitted ? `${READ_COMMITTED}; ` : '';
    const begin = opening && `begin; ${isolation}${GUARD_COMMIT}; ${withLiterals(opening)}`;

    const run = async (loan: Loan, joined: Handover | undefined) => {
      const handover = committing && handsOver ? (joined ?? new Handover(loan)) : undefined;
      const opened = begin ? await pipeline.open(() => joined?.join(begin) ?? sendScript(loan.client, begin)) : [];
      let value: Awaited<ReturnType<typeof work>>;
      try {
        value = await scope.run(() => work(tx, opened));
      } catch (error) {
        if (!begin || !scope.open) throw error;
        scope.end();
        throw (await pipeline.query(ALLOW_COMMIT).then(() => false, isGuardGone)) ? new EndedByHand(error) : error;
      }
      const send = (script: string): Promise<ScriptResult> =>
        committing && handover?.isFresh && !signal?.aborted
          ? offer(handover, committing, script)
          : sendScript(loan.client, script);
      if (!(await pipeline.commit(begin !== undefined, send).catch(explainFailedCommit))) throw swallowedFailure();
      return value;
    };

    const runOrRollBack = async (loan: Loan, joined?: Handover) => {
      pipeline = new Pipeline(loan, db.lent >= MANY_AT_ONCE);
      try {
        return await untilAborted(run(loan, joined), signal);
      } catch (error) {
        if (error instanceof NotHandedOver) throw error;
        scope.end();
        if (signal?.aborted) {
          loan.discard();
          throw error;
        }
        await untilAborted(pipeline.rollBack(), signal).catch(() => {
          loan.discard();
          throw new ConnectionLost(error);
        });
        throw error;
      }
    };

    // Postgres refuses the whole of a message that has a NUL, and with it the other transaction's commit.
    const joined = committing && begin && !signal?.aborted && !begin.includes('\0') ? offered.pop() : undefined;
    const result = await (joined
      ? joined.loan
          .share((loan) => runOrRollBack(loan, joined))
          .catch((error: unknown) =>
            error instanceof NotHandedOver ? db.borrow(runOrRollBack) : Promise.reject(error),
          )
      : db.borrow(runOrRollBack));
    await scope.committed();
    return result;
  };
}

/** Two statements share a simple query only without parameters, so the values go in as escaped literals. */
export function withLiterals({ strings, values }: Sql): string {
  return strings.reduce((text, part, index) => text + literalOf(values[index - 1]) + part);
}

/** pg's `escapeLiteral` goes by single characters, which is slow for a batch's keys. */
function literalOf(value: unknown): string {
  if (value === null || Number.isSafeInteger(value)) return String(value);
  return `E'${String(value).replace(/['\\]/g, '$&$&')}'`;
}

export function explainFailedCommit(error: unknown): never {
  if (isGuardGone(error)) throw new EndedByHand();
  throw codeOf(error) === IN_FAILED_TRANSACTION ? swallowedFailure() : error;
}

function swallowedFailure(): PostriderError {
  return new PostriderError(
    'rolled_back',
    'The transaction was rolled back, because a statement in it failed and the error was caught. Rethrow it, or use a savepoint',
  );
}
