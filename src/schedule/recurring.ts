import sql from 'sql-template-tag';
import { ago } from '../db/time.js';
import { transactorOf } from '../db/transaction.js';
import type { Chore } from '../delivery/chores.js';
import type { Job, Step } from '../delivery/job.js';
import type { EmitInput } from '../event/definition.js';
import type { Outbox } from '../outbox/outbox.js';
import type { Runtime } from '../runtime.js';
import { finishesWithin, untilAborted, withDeadline } from '../support/async.js';
import { DAY, SECOND } from '../support/duration.js';
import { describeError, invalid, PostriderError } from '../support/errors.js';
import { type CheckedSchedule, nextTick, type Rhythm } from './options.js';

/** It sleeps until the next tick, and polls for what other processes change. */
const POLL_INTERVAL = 2000;
const HEAD_START = 500;
const DATA_TIMEOUT = 30 * SECOND;
/** A schedule that no process has served for this long has been dropped. */
const FORGET_AFTER = 30 * DAY;

/** A recurring event, as the database knows it. */
export interface ScheduleStatus extends Rhythm {
  readonly name: string;
  readonly type: string;
  /** It stays in the past while no running process lists the schedule. Null if the expression has no further time. */
  readonly nextAt: Date | null;
  readonly lastEmittedAt: Date | null;
}

interface Upcoming extends Rhythm {
  readonly name: string;
  readonly dueAt: Date;
  readonly now: Date;
}

export function listSchedules({ db, identity }: Runtime): Promise<ScheduleStatus[]> {
  return db.query<ScheduleStatus>(sql`
    select name, cron, time_zone as "timeZone", type, next_at as "nextAt", last_emitted_at as "lastEmittedAt"
    from postrider.schedules where source = ${identity.source} order by name`);
}

/** A deploy deletes no schedule that it lacks, as other processes of the same system may list other schedules. */
export function scheduleExpiry({ db, identity }: Runtime, listed: readonly string[]): Chore {
  return {
    name: `schedule expiry ${identity.source}`,
    every: DAY,
    async run() {
      await db.query(sql`
        delete from postrider.schedules where source = ${identity.source} and name <> all (${listed}::text[])
          and coalesce(next_at, last_emitted_at) < ${ago(FORGET_AFTER)}`);
      return undefined;
    },
  };
}

/** Emits the events of `schedules`. A tick is taken in the transaction that emits its event, so it has exactly one. */
export class Recurring implements Job {
  readonly name = 'schedules';
  readonly pollInterval = POLL_INTERVAL;
  readonly #runtime: Runtime;
  readonly #outbox: Outbox;
  readonly #schedules: ReadonlyMap<string, CheckedSchedule>;

  constructor(runtime: Runtime, outbox: Outbox, schedules: ReadonlyMap<string, CheckedSchedule>) {
    this.#runtime = runtime;
    this.#outbox = outbox;
    this.#schedules = schedules;
  }

  /** A changed rhythm counts from now. A tick that is already due stays due. */
  async register(): Promise<void> {
    const { db, identity } = this.#runtime;
    const { now } = await db.queryOne<{ now: Date }>(sql`select postrider.now()`);
    for (const schedule of this.#schedules.values()) {
      const { name, cron, timeZone, event, data } = schedule;
      // Bad data should stop the deploy, and not a tick at night.
      if (typeof data !== 'function') {
        await this.#outbox.encode(event, [await inputOf(schedule, now)]).catch((error: unknown) => {
          throw invalid(`The schedule ${name}`, `cannot emit its event: ${describeError(error)}`);
        });
      }
      await db.query(sql`
        insert into postrider.schedules as s (source, name, cron, time_zone, type, next_at)
        values (${identity.source}, ${name}, ${cron}, ${timeZone}, ${event.type}, ${nextTick(schedule, now)})
        on conflict (source, name) do update
        set cron = excluded.cron, time_zone = excluded.time_zone, type = excluded.type, next_at = case
          when s.next_at <= postrider.now() or (s.cron, s.time_zone) = (excluded.cron, excluded.time_zone) then s.next_at
          else excluded.next_at end`);
    }
  }

  async step(): Promise<Step> {
    const { db, identity } = this.#runtime;
    const upcoming = await db.query<Upcoming>(sql`
      select name, cron, time_zone as "timeZone", next_at as "dueAt", postrider.now() from postrider.schedules
      where source = ${identity.source} and name = any (${[...this.#schedules.keys()]}::text[]) and next_at is not null
      order by next_at`);
    const due = upcoming.filter(({ dueAt, now }) => dueAt <= now);
    const [first] = upcoming;
    if (due.length === 0) return { worked: false, nextIn: first && first.dueAt.getTime() - first.now.getTime() };
    // They go in the order of their times, but one that fails or hangs must not keep the others from their ticks.
    let failure: PostriderError | undefined;
    const emits: Promise<void>[] = [];
    for (const tick of due) {
      const emit = this.#emit(tick).catch((cause: unknown) => {
        const message = `The schedule ${tick.name} could not emit its event: ${describeError(cause)}`;
        failure ??= new PostriderError(cause instanceof PostriderError ? cause.code : 'unavailable', message, {
          cause,
        });
      });
      emits.push(emit);
      await finishesWithin(HEAD_START, emit);
    }
    await Promise.all(emits);
    if (failure) throw failure;
    return { worked: true, nextIn: 0 };
  }

  /** The next tick counts from now, so all that were missed make one event. */
  async #emit(tick: Upcoming): Promise<void> {
    const { db, identity } = this.#runtime;
    const schedule = this.#schedules.get(tick.name) as CheckedSchedule;
    const input = await withDeadline(DATA_TIMEOUT, (signal) => untilAborted(inputOf(schedule, tick.dueAt), signal));
    const opening = sql`
      update postrider.schedules
      set next_at = nullif(${nextTick(tick, tick.now)?.toISOString() ?? ''}, '')::timestamptz, last_emitted_at = postrider.now()
      where (source, name, cron, time_zone) = (${identity.source}, ${tick.name}, ${tick.cron}, ${tick.timeZone})
        and next_at <= ${tick.dueAt.toISOString()}
      returning name`;
    const emit = async (tx: object, taken: readonly unknown[]): Promise<void> => {
      if (taken.length > 0) await this.#outbox.emit(tx, schedule.event, [input]);
    };
    await transactorOf(db)(emit, { opening, readCommitted: true });
  }
}

async function inputOf(
  { data = {}, subject, organization }: CheckedSchedule,
  dueAt: Date,
): Promise<EmitInput<unknown>> {
  return { data: typeof data === 'function' ? await data({ dueAt }) : data, subject, organization };
}
