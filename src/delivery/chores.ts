import sql, { raw, type Sql } from 'sql-template-tag';
import type { Database } from '../db/database.js';
import { MINUTE } from '../support/duration.js';
import type { Job, Step } from './job.js';
import type { Scheduler } from './scheduler.js';

/** A periodic task, such as expiry, that one of the processes on a database does for all of them. */
export interface Chore {
  /** Unique in the database. A chore that serves one system has that system's source in its name. */
  readonly name: string;
  /** Milliseconds from the end of one run to the start of the next. */
  readonly every: number;
  /** Does one short stretch, from 0 at first, and returns where the next begins or nothing at the end. */
  run(cursor: number): Promise<number | undefined>;
}

/** A run whose process vanished is taken up again after this long. */
const CLAIM = MINUTE;

/** Keeps the chores' schedule and progress in the database, so that they also get done by short `runDue()` calls. */
export class Chores implements Job {
  readonly name = 'chores';
  readonly pollInterval = MINUTE;
  readonly #db: Database;
  readonly #chores = new Map<string, Chore>();

  constructor(db: Database, scheduler: Scheduler) {
    this.#db = db;
    scheduler.add(this);
  }

  add(...chores: Chore[]): void {
    for (const chore of chores) this.#chores.set(chore.name, chore);
  }

  async step(): Promise<Step> {
    // One that fails keeps its claim for a while, so the others get their turn.
    const [claimed] = await this.#db.query<{ name: string; cursor: number }>(sql`
      insert into postrider.chores as c (name, due_at, progress)
      select name, postrider.now() + postrider.milliseconds(${CLAIM}), 0
      from unnest(${[...this.#chores.keys()]}::text[]) name left join postrider.chores using (name)
      where due_at is null or due_at <= postrider.now() order by due_at nulls first limit 1
      on conflict (name) do update set due_at = excluded.due_at where c.due_at <= postrider.now()
      returning name, progress as cursor`);
    const chore = claimed && this.#chores.get(claimed.name);
    if (!chore) return { worked: false };
    const next = await chore.run(claimed.cursor);
    await this.#db.query(sql`
      update postrider.chores
      set progress = ${next ?? 0}, due_at = postrider.now() + postrider.milliseconds(${next === undefined ? chore.every : 0})
      where name = ${chore.name}`);
    return { worked: false, nextIn: 0 };
  }
}

const ROWS_PER_STRETCH = 5000;

interface Sweep extends Pick<Chore, 'name' | 'every'> {
  readonly table: string;
  readonly expired: Sql;
  /** The indexed time that `expired` bounds. A table without one is read whole, so it must be a small one. */
  readonly by?: string;
}

/** Deletes a table's expired rows. */
export function sweep(db: Database, { name, every, table, expired, by }: Sweep): Chore {
  return {
    name,
    every,
    async run() {
      const { count } = await db.queryOne<{ count: number }>(sql`
        with gone as (
          delete from ${raw(table)} where ctid = any (array(
            select ctid from ${raw(table)} where ${expired} ${raw(by ? `order by ${by}` : '')} limit ${ROWS_PER_STRETCH}))
          returning true)
        select count(*) from gone`);
      return count < ROWS_PER_STRETCH ? undefined : 0;
    },
  };
}
