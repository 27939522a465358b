import type { Loan } from './database.js';
import { type ScriptResult, sendScript } from './script.js';

/** The transaction before did not commit, so the one that joined it has not begun. */
export class NotHandedOver extends Error {}

/** A chain keeps its connection from everyone else, also in a pooler, and slow work would gain nothing from one. */
const LONGEST_CHAIN = 200;

/**
 * A connection whose transaction is about to commit. The next transaction can send its opening in the same message,
 * which saves one round trip of three. Each still learns its own outcome, as Postgres answers every statement.
 */
export class Handover {
  readonly loan: Loan;
  readonly #since = performance.now();
  #next: { readonly opening: string; resolve(result: ScriptResult): void; reject(error: Error): void } | undefined;

  constructor(loan: Loan) {
    this.loan = loan;
  }

  get isFresh(): boolean {
    return performance.now() - this.#since < LONGEST_CHAIN;
  }

  join(opening: string): Promise<ScriptResult> {
    return new Promise((resolve, reject) => {
      this.#next = { opening, resolve, reject };
    });
  }

  async commit(commit: string): Promise<ScriptResult> {
    const next = this.#next;
    this.#next = undefined;
    if (!next) return sendScript(this.loan.client, commit);
    const result = await sendScript(this.loan.client, `${commit}; ${next.opening}`);
    if (!result.committed) {
      next.reject(new NotHandedOver());
      return result;
    }
    next.resolve(result);
    return { rows: [], committed: true, error: undefined };
  }
}
