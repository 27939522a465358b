import { setTimeout as sleep } from 'node:timers/promises';
import sql from 'sql-template-tag';
import { isSerializationFailure } from '../db/errors.js';
import { ConnectionLost } from '../db/transaction.js';
import { ACK, type Outcome, RELEASE } from '../delivery/source.js';
import type { MakeWay } from '../delivery/worker.js';
import type { Abortable } from '../support/async.js';
import { BudgetSpent } from '../support/budget.js';
import { describeError } from '../support/errors.js';
import { growBatches, shrinkBatches } from './batch-size.js';
import { type Called, callHandler, HandlerFailed, RateReached } from './call-handler.js';
import { RebuildIntervened } from './inbox.js';
import type { Invocation } from './invocation.js';
import { runsAlone } from './isolate.js';
import { isNonRetryable } from './non-retryable.js';
import { type Mixed, type Received, type Result, timeOf } from './result.js';
import { isRetryLater } from './retry-later.js';

const INTERRUPTED: Outcome = { kind: 'release', delay: 1000, interrupted: true };
/** So that the next run gives it all of its time. */
const TO_THE_FRONT: Outcome = { kind: 'release', delay: -1 };
/** Serialization failures and deadlocks in a row that spend no attempt. */
const FREE_CONFLICTS = 20;

/** Gives the handler those events that are new. It rejects only for trouble of our own. */
export async function invoke(
  invocation: Invocation,
  batch: readonly Received[],
  gapsClosed: number,
  stopped: Abortable,
  makeWay?: MakeWay,
): Promise<Result | Mixed> {
  const { settings, inbox, meter, connections } = invocation;
  let called: Called;
  try {
    called = await retryingConflicts(invocation, () =>
      callHandler(invocation, batch, settings.rebuild && gapsClosed, stopped, makeWay),
    );
  } catch (error) {
    return afterError(invocation, batch, error, stopped);
  }
  const { repeats, reported, milliseconds } = called;
  const results = new Map<string, Result>();
  for (const [key, cause] of reported) results.set(key, await resultOf(invocation, cause));
  if (results.size > 0 && settings.transaction) {
    return { kind: 'mixed', results, again: batch.filter(({ key }) => !results.has(key)) };
  }
  connections.restricted = false;
  meter.handled += batch.length - repeats.size - results.size;
  if (invocation.feed.state.batchLimit !== null)
    await growBatches(invocation, batch.length - repeats.size, milliseconds);
  if (repeats.size === 0) return results.size === 0 ? ACK : { kind: 'mixed', results, again: [] };
  const seen = batch.filter(({ key }) => repeats.has(key));
  const reopened = await inbox.reopen(seen.map((received) => ({ key: received.key, time: timeOf(received) })));
  meter.repeats += repeats.size - reopened.size;
  return { kind: 'mixed', results, again: seen.filter(({ key }) => reopened.has(key)) };
}

async function retryingConflicts({ calls }: Invocation, call: () => Promise<Called>): Promise<Called> {
  for (let conflicts = 0; ; conflicts++) {
    try {
      return await (conflicts === 0 ? calls.shared(call) : calls.exclusive(call));
    } catch (error) {
      const cause = error instanceof HandlerFailed ? error.cause : error;
      if (conflicts === FREE_CONFLICTS || !isSerializationFailure(cause)) throw error;
      // The other side is in another process.
      if (conflicts > 0) await sleep(Math.random() * 5 * conflicts);
    }
  }
}

async function afterError(
  invocation: Invocation,
  batch: readonly Received[],
  error: unknown,
  stopped: Abortable,
): Promise<Result> {
  const { runtime, settings, feed, connections } = invocation;
  if (error instanceof RateReached) return { kind: 'release', delay: error.wait };
  if (error instanceof RebuildIntervened) feed.refresh();
  if (stopped.reason instanceof BudgetSpent && error instanceof HandlerFailed) {
    return afterBudget(invocation, batch, error, stopped.reason);
  }
  if (stopped.aborted || error instanceof RebuildIntervened) return RELEASE;
  if (!(error instanceof HandlerFailed)) throw error;
  const { cause, timedOut } = error;
  if (timedOut) {
    connections.restricted = true;
    if (batch.length > 1) await shrinkBatches(invocation, batch.length, settings.timeout / 2);
    return { kind: 'failure', cause, permanent: false, timedOut };
  }
  if (!(cause instanceof ConnectionLost) || batch.some(({ delivery }) => runsAlone(settings, delivery))) {
    return resultOf(invocation, cause);
  }
  runtime.logger.warn({ consumer: settings.name, error: describeError(cause) }, 'a handler lost its connection');
  return INTERRUPTED;
}

/** A call that had most of a run to itself will not fit the next run either. */
async function afterBudget(
  invocation: Invocation,
  batch: readonly Received[],
  { milliseconds }: HandlerFailed,
  cause: BudgetSpent,
): Promise<Result> {
  if (milliseconds < cause.budget / 2) return TO_THE_FRONT;
  if (batch.length === 1) return { kind: 'failure', cause, permanent: false, timedOut: true };
  await shrinkBatches(invocation, batch.length, cause.budget / 3);
  return TO_THE_FRONT;
}

/** What an error means that the handler threw or reported. */
async function resultOf({ runtime, inbox, meter }: Invocation, cause: unknown): Promise<Result> {
  if (!isRetryLater(cause)) return { kind: 'failure', cause, permanent: isNonRetryable(cause) };
  const { delay } = cause;
  meter.postponements++;
  // Health allows for the wait.
  await runtime.db.query(sql`
    update postrider.consumers
    set postponed_until = greatest(postponed_until, postrider.now() + postrider.milliseconds(${delay})),
      longest_postponement = greatest(${delay}, case
        when postponed_until + postrider.milliseconds(patience) > postrider.now() then longest_postponement end)
    where id = ${inbox.consumerId}`);
  return { kind: 'release', delay };
}
