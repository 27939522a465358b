import { migrate } from './db/migrate.js';
import type { Feature, Runtime } from './runtime.js';
import { Activity } from './support/activity.js';
import { finishesWithin, once, untilAborted, withDeadline } from './support/async.js';
import { type BudgetOptions, budgetOf, type RunResult, type StopOptions, stopTimeoutOf } from './support/budget.js';

// For confirming and alerting an outage of a database that hangs.
const ALERT_BUDGET = 30_000;

/** Takes an instance from its first migration to its last closed connection. */
export class Lifecycle {
  readonly #runtime: Runtime;
  readonly #features: readonly Feature[];
  readonly #migrating = new Activity();
  /** Each `stop()` replaces it, and aborts it if the stop runs out of time. */
  #life = new AbortController();
  #migrated = once(() => this.#migrateOrAlert());
  #transition: Promise<unknown> = Promise.resolve();

  constructor(runtime: Runtime, features: readonly Feature[]) {
    this.#runtime = runtime;
    this.#features = features;
  }

  async migrate(): Promise<void> {
    await migrate(this.#runtime.db, this.#runtime.schema);
    for (const feature of this.#features) await feature.register?.();
  }

  start(): Promise<void> {
    const overdue = this.#life.signal;
    return this.#inTurn(async () => {
      await untilAborted(this.#migrateOrAlert(), overdue);
      this.#runtime.scheduler.start();
    });
  }

  async stop(options: StopOptions = {}): Promise<void> {
    const timeout = stopTimeoutOf(options);
    const { scheduler, transport, db } = this.#runtime;
    const end = performance.now() + timeout;
    const life = this.#life;
    this.#life = new AbortController();
    const close = async (): Promise<void> => {
      const migrated = untilAborted(this.#migrating.idle(), life.signal).catch(() => {});
      await Promise.all([migrated, scheduler.stop(Math.max(1, end - performance.now()))]);
      for (const feature of this.#features) await feature.close?.(end - performance.now());
      await transport.close().finally(() => db.close());
      this.#migrated = once(() => this.#migrateOrAlert());
    };
    await withDeadline(timeout, () => this.#inTurn(close), life);
  }

  async runDue(options: BudgetOptions = {}): Promise<RunResult> {
    const { scheduler } = this.#runtime;
    const budget = budgetOf('runDue()', options);
    const end = performance.now() + budget;
    const life = this.#life;
    const migrated = this.#transition
      .then(() => (scheduler.started || life !== this.#life ? undefined : this.#migrating.track(this.#migrated())))
      .catch((error: unknown) => (life === this.#life ? Promise.reject(error) : undefined));
    if (!(await finishesWithin(budget, migrated)) || life !== this.#life) return { done: false };
    return { done: await scheduler.runDue(Math.max(1, end - performance.now())) };
  }

  /** No job runs after a failed migration, so nothing else would report a database that is down. */
  async #migrateOrAlert(): Promise<void> {
    const life = this.#life;
    try {
      await this.migrate();
    } catch (error) {
      if (life === this.#life) for (const feature of this.#features) await feature.migrationFailed?.(ALERT_BUDGET);
      throw error;
    }
  }

  /** A stop that comes during a start, as on an early Ctrl-C, waits for it until its own timeout. */
  #inTurn(transition: () => Promise<void>): Promise<void> {
    const result = this.#transition.then(transition);
    this.#transition = result.catch(() => {});
    return result;
  }
}
