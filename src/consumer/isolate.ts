import type { StoredDelivery } from '../delivery/queue/stored.js';
import { type Delivery, RELEASE } from '../delivery/source.js';
import type { Abortable } from '../support/async.js';
import { ReadWriteLock } from '../support/read-write-lock.js';
import type { Invocation } from './invocation.js';
import type { Result, Run } from './result.js';
import type { ConsumerSettings } from './settings.js';

/** One interruption is any deploy or outage. An event that was in hand at two may be their cause. */
const INTERRUPTIONS_BEFORE_ISOLATION = 2;

/** For all instances, since a crash ends them all. */
const wholeProcess = new ReadWriteLock();

/** A batch consumer isolates after three, as two outages would otherwise have a whole batch run singly. */
export function runsAlone({ batchSize }: ConsumerSettings, { interruptions }: Delivery): boolean {
  return interruptions >= INTERRUPTIONS_BEFORE_ISOLATION + Number(batchSize > 1);
}

/**
 * Runs an event that may kill the process while nothing else runs, and spends its attempt beforehand. A crash then
 * counts against that event like any failure, and against no other.
 */
export function isolatingCrashes(run: Run, { settings, feed }: Invocation): Run {
  const isolated = (delivery: Delivery): boolean => runsAlone(settings, delivery);

  async function runAlone(delivery: Delivery, stopped: Abortable): Promise<Result> {
    if (delivery.attempt > settings.maxAttempts) {
      const cause = new Error('the process died while handling this event');
      return { kind: 'failure', cause, permanent: true, unclaimed: true };
    }
    // Only the consumer's own queue counts more than one interruption.
    if (stopped.aborted || !(await feed.queue.spendAttempt(delivery as StoredDelivery))) return RELEASE;
    return (await run([delivery], stopped))[0] as Result;
  }

  return async (deliveries, stopped, makeWay) => {
    if (!deliveries.some(isolated)) return wholeProcess.shared(() => run(deliveries, stopped, makeWay));
    const others = deliveries.filter((delivery) => !isolated(delivery));
    const ofOthers = await wholeProcess.shared(() => run(others, stopped));
    const results: Result[] = [];
    for (const delivery of deliveries) {
      if (isolated(delivery)) results.push(await wholeProcess.exclusive(() => runAlone(delivery, stopped)));
      else results.push(ofOthers.shift() as Result);
    }
    return results;
  };
}
