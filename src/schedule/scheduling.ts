import sql from 'sql-template-tag';
import type { Outbox } from '../outbox/outbox.js';
import { type Feature, type Probe, type Runtime, STALLED_AFTER } from '../runtime.js';
import { SECOND } from '../support/duration.js';
import { checkSchedules, type ScheduleOptions } from './options.js';
import { listSchedules, Recurring, type ScheduleStatus, scheduleExpiry } from './recurring.js';
import { Release } from './release.js';
import { type ScheduledEvents, scheduledEvents } from './waiting.js';

export interface SchedulingOptions {
  /**
   * Events to emit by a cron expression, once for each tick however many processes run.
   *
   * @example schedules: [{ name: 'nightly', cron: '0 3 * * *', timeZone: 'Europe/Berlin', event: dayClosed, data: {} }]
   */
  readonly schedules?: readonly ScheduleOptions[] | undefined;
}

export interface ScheduleOperations {
  readonly scheduled: ScheduledEvents;
  readonly schedules: {
    /**
     * This system's recurring events, by name.
     *
     * @example const [{ name, nextAt }] = await shop.schedules.list();
     */
    list(): Promise<ScheduleStatus[]>;
  };
}

/** Releases scheduled events, and emits recurring ones. */
export class Scheduling implements Feature {
  readonly operations: ScheduleOperations;
  readonly #recurring: Recurring | undefined;

  constructor(runtime: Runtime, outbox: Outbox, { schedules = [] }: SchedulingOptions) {
    const { scheduler, chores, probes } = runtime;
    const checked = checkSchedules(schedules, outbox.events);
    const names = [...checked.keys()];
    this.operations = { scheduled: scheduledEvents(runtime), schedules: { list: () => listSchedules(runtime) } };
    // Even an instance without events releases, as it may be the worker for one that has them.
    const release = new Release(runtime, outbox.wakeRelay);
    const loop = scheduler.add(release);
    outbox.onScheduled((dueIn) => {
      if (release.wouldMiss(dueIn)) loop.wake();
    });
    this.#recurring = checked.size > 0 ? new Recurring(runtime, outbox, checked) : undefined;
    if (this.#recurring) scheduler.add(this.#recurring);
    chores.add(scheduleExpiry(runtime, names));
    probes.push(scheduleProbe(runtime, names));
  }

  async register(): Promise<void> {
    await this.#recurring?.register();
  }
}

/** Unwell while a scheduled event, or a tick of a schedule that this instance lists, is long past its time. */
function scheduleProbe({ db, identity }: Runtime, names: readonly string[]): Probe {
  return {
    component: 'schedule',
    async check() {
      const due = await db.query<{ what: string; count: number; late: number }>(sql`
        select what, count, -postrider.milliseconds_until(since) as late from (
          select 'the oldest scheduled event' as what, count(*), min(greatest(due_at, scheduled_at)) as since
          from postrider.scheduled_events
          where source = ${identity.source} and due_at <= (select postrider.now())
          union all
          select 'the schedule ' || name, 1, next_at from postrider.schedules
          where source = ${identity.source} and name = any (${names}::text[]) and next_at <= (select postrider.now())) due
        where count > 0 order by since`);
      const pending = due.reduce((sum, { count }) => sum + count, 0);
      const [worst] = due;
      if (!worst || worst.late < STALLED_AFTER) return { pending };
      return {
        pending,
        problem: `${worst.what} was due ${Math.round(worst.late / SECOND)} s ago, and has not been released`,
      };
    },
  };
}
