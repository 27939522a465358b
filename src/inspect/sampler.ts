import sql from 'sql-template-tag';
import { ago } from '../db/time.js';
import { type Chore, sweep } from '../delivery/chores.js';
import type { Job, Step } from '../delivery/job.js';
import type { Runtime } from '../runtime.js';
import { untilAborted } from '../support/async.js';
import { DAY, MINUTE, SECOND } from '../support/duration.js';
import { describeError } from '../support/errors.js';
import type { Throughput } from '../telemetry/meters.js';
import { type Backlogs, readBacklogs } from './backlogs.js';
import { LONGEST_WINDOW } from './series.js';

/** A backlog can also change through another system, while this one does nothing. */
const LOOK_WHILE_IDLE = MINUTE;

/** Saves this process's counts and the system's backlogs for the charts. It writes only when one has changed. */
export class Sampler implements Job {
  readonly name = 'activity';
  readonly pollInterval = 10 * SECOND;
  readonly #runtime: Runtime;
  #saved: Throughput;
  #backlogs: Backlogs = { outboxBacklog: 0, consumerBacklog: 0, consumerBacklogUnknown: false, webhookBacklog: 0 };
  #nextLook = 0;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#saved = runtime.meters.throughput();
  }

  async step(): Promise<Step> {
    const counted = this.#hasCounted();
    if (!counted && performance.now() < this.#nextLook) return { worked: false };
    // Work is counted a moment before it leaves its queue, so one more look follows the last of it.
    this.#nextLook = counted ? 0 : performance.now() + LOOK_WHILE_IDLE;
    this.#backlogs = await readBacklogs(this.#runtime).catch((error: unknown) => this.#excuse(error, this.#backlogs));
    await this.#save();
    return { worked: false };
  }

  async finish(deadline: AbortSignal): Promise<void> {
    if (!this.#hasCounted()) return;
    this.#nextLook = 0;
    await untilAborted(this.#save(), deadline).catch(() => {});
  }

  #hasCounted(): boolean {
    return JSON.stringify(this.#runtime.meters.throughput()) !== JSON.stringify(this.#saved);
  }

  async #save(): Promise<void> {
    const { db, identity, meters } = this.#runtime;
    const { outboxBacklog, consumerBacklog, consumerBacklogUnknown: unknown, webhookBacklog } = this.#backlogs;
    const counted = this.#hasCounted();
    const [before, now] = [this.#saved, meters.throughput()];
    const added = (name: keyof Throughput): number => now[name] - before[name];
    const backlogs = sql`${outboxBacklog}::bigint, ${consumerBacklog}::bigint, ${webhookBacklog}::bigint`;
    const saving = db.query(sql`
      insert into postrider.activity as a
      select ${identity.source}, date_trunc('minute', postrider.now()), ${added('relayed')}, ${added('handled')},
        ${added('handlerFailures')}, ${added('delivered')}, ${added('deliveryFailures')}, ${backlogs}, 0, 0, 0, ${unknown}
      where ${counted} or array[${backlogs}, ${Number(unknown)}] <> coalesce((
        select array[outbox_backlog, consumer_backlog, webhook_backlog, consumer_unknown::int] from postrider.activity
        where source = ${identity.source} order by minute desc limit 1), '{0,0,0,0}')
      on conflict (source, minute) do update
      set relayed = a.relayed + excluded.relayed, handled = a.handled + excluded.handled,
        handler_failures = a.handler_failures + excluded.handler_failures, delivered = a.delivered + excluded.delivered,
        delivery_failures = a.delivery_failures + excluded.delivery_failures, outbox_backlog = excluded.outbox_backlog,
        consumer_backlog = excluded.consumer_backlog, webhook_backlog = excluded.webhook_backlog,
        consumer_unknown = excluded.consumer_unknown,
        outbox_peak = greatest(a.outbox_peak, a.outbox_backlog), consumer_peak = greatest(a.consumer_peak, a.consumer_backlog),
        webhook_peak = greatest(a.webhook_peak, a.webhook_backlog)`);
    this.#saved = await saving.then(
      () => now,
      (error: unknown) => this.#excuse(error, before),
    );
  }

  /** A chart is no reason for `runDue()` to fail. The jobs that carry events report the same trouble. */
  #excuse<T>(error: unknown, previous: T): T {
    this.#runtime.logger.debug({ error: describeError(error) }, 'could not sample the activity');
    return previous;
  }
}

export function activityExpiry({ db }: Runtime): Chore {
  return sweep(db, {
    name: 'activity expiry',
    every: DAY,
    table: 'postrider.activity',
    expired: sql`minute < ${ago(LONGEST_WINDOW + DAY)}`,
  });
}
