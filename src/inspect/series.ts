import sql, { raw, type Sql } from 'sql-template-tag';
import type { Runtime } from '../runtime.js';
import { DAY, type Duration, MINUTE, toMilliseconds } from '../support/duration.js';
import { invalid, show } from '../support/errors.js';
import type { Throughput } from '../telemetry/meters.js';
import type { Backlogs } from './backlogs.js';

/** What the system's processes did in one step, and the largest that each backlog was in it. */
export interface SeriesPoint extends Throughput, Backlogs {
  /** The start of the step. */
  readonly at: Date;
}

export interface Series {
  /** Milliseconds from one point to the next: a whole number of minutes. */
  readonly step: number;
  /** At most 60, oldest first and without holes. The last step is under way. */
  readonly points: readonly SeriesPoint[];
}

export const LONGEST_WINDOW = 7 * DAY;
const POINTS = 60;

export function checkWindow(window: Duration = '1h'): number {
  const milliseconds = toMilliseconds('window', window);
  if (milliseconds >= MINUTE && milliseconds <= LONGEST_WINDOW) return milliseconds;
  throw invalid('window', `must be from a minute to 7 days, such as '1h'; got ${show(window)}`);
}

/** A step begins with the backlog that the last sample before it found. */
function peakOf(stage: string): Sql {
  return raw(`greatest(0, earlier.${stage}_backlog, max(greatest(a.${stage}_peak, a.${stage}_backlog)))`);
}

export async function readSeries({ db, identity }: Runtime, window: number): Promise<Series> {
  const step = Math.ceil(window / POINTS / MINUTE) * MINUTE;
  const length = sql`postrider.milliseconds(${step})`;
  const points = await db.query<SeriesPoint>(sql`
    select at, samples.* from (
      select (select date_bin(${length}, postrider.now(), 'epoch')) - n * ${length} as at
      from generate_series(0, ${Math.ceil(window / step) - 1}::int) n) steps
    left join lateral (
      select * from postrider.activity
      where source = ${identity.source} and minute < at order by minute desc limit 1) earlier on true
    cross join lateral (
      select coalesce(sum(relayed), 0) as relayed, coalesce(sum(handled), 0) as handled,
        coalesce(sum(handler_failures), 0) as "handlerFailures", coalesce(sum(delivered), 0) as delivered,
        coalesce(sum(delivery_failures), 0) as "deliveryFailures", ${peakOf('outbox')} as "outboxBacklog",
        ${peakOf('consumer')} as "consumerBacklog", ${peakOf('webhook')} as "webhookBacklog",
        coalesce(earlier.consumer_unknown or bool_or(a.consumer_unknown), false) as "consumerBacklogUnknown"
      from postrider.activity a where source = ${identity.source} and minute >= at and minute < at + ${length}) samples
    order by at`);
  return { step, points };
}

/** What waits now belongs to the step under way, also where no process runs to sample it. */
export function withPresent({ step, points }: Series, { consumerBacklogUnknown, ...now }: Backlogs): Series {
  const current = { ...(points.at(-1) as SeriesPoint) };
  for (const name of Object.keys(now) as (keyof typeof now)[]) current[name] = Math.max(current[name], now[name]);
  current.consumerBacklogUnknown ||= consumerBacklogUnknown;
  return { step, points: [...points.slice(0, -1), current] };
}
