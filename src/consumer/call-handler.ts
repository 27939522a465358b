import type { MakeWay } from '../delivery/worker.js';
import { type Abortable, timedOut, untilAborted } from '../support/async.js';
import { invalid } from '../support/errors.js';
import { LazySignal } from '../support/lazy-signal.js';
import { isTracing, traceHandler } from '../telemetry/tracing.js';
import { HandlerContext } from './handler-context.js';
import { NO_REPEATS } from './inbox.js';
import type { Invocation } from './invocation.js';
import type { Received } from './result.js';

export interface Called {
  /** The keys that the inbox had already. */
  readonly repeats: ReadonlySet<string>;
  /** What the handler passed to `fail`, by key. If there is any, its transaction was rolled back. */
  readonly reported: ReadonlyMap<string, unknown>;
  /** The handler's own time. */
  readonly milliseconds: number;
}

/** The handler is to blame. Any other error is our own trouble, and spends no attempt. */
export class HandlerFailed extends Error {
  readonly milliseconds: number;
  readonly timedOut: boolean;

  constructor(cause: unknown, milliseconds: number, timedOut: boolean) {
    super('The handler failed', { cause });
    this.milliseconds = milliseconds;
    this.timedOut = timedOut;
  }
}

export class RateReached extends Error {
  readonly wait: number;

  constructor(wait: number) {
    super('The rate limit is reached');
    this.wait = wait;
  }
}

const NONE_REPORTED = new Map<string, unknown>();
const ROLL_BACK = new Error('The handler reported failed events');

/** Calls the handler once, with those events that the inbox has not seen, and records them there. */
export async function callHandler(
  invocation: Invocation,
  batch: readonly Received[],
  gapsClosed: number | undefined,
  stopped: Abortable,
  makeWay?: MakeWay,
): Promise<Called> {
  const { runtime, transactor, connections, settings, handler, meter, inbox } = invocation;
  const attempt = batch.reduce((highest, received) => Math.max(highest, received.delivery.attempt), 1);
  const signal = new LazySignal();
  const stop = (): void => signal.abort(stopped.reason);
  const called = { repeats: NO_REPEATS, reported: NONE_REPORTED, milliseconds: 0 };
  let began: number | undefined;
  let keyOf: Map<object, string> | undefined;

  const fail = (event: object, error: unknown): void => {
    keyOf ??= new Map(batch.map((received) => [received.event, received.key]));
    const key = keyOf.get(event);
    if (key === undefined) throw invalid('fail()', 'takes one of the very events that the handler was given');
    if (called.reported === NONE_REPORTED) called.reported = new Map();
    called.reported.set(key, error);
  };

  // The deadline begins here, as waiting for a connection or for another process's inbox row is not the handler's time.
  const call = async (tx: unknown, repeats: ReadonlySet<string>): Promise<void> => {
    called.repeats = repeats;
    const events = (repeats.size > 0 ? batch.filter(({ key }) => !repeats.has(key)) : batch).map(({ event }) => event);
    if (events.length === 0) return;
    signal.throwIfAborted();
    const context = new HandlerContext(tx, attempt, signal, fail);
    const bounded = (): Promise<unknown> => untilAborted(Promise.resolve(handler(events, context)), signal);
    const deadline = setTimeout(() => signal.abort(timedOut(settings.timeout)), settings.timeout);
    began = performance.now();
    try {
      await (isTracing() ? traceHandler(settings.name, events, attempt, bounded) : bounded());
    } finally {
      clearTimeout(deadline);
      called.milliseconds = performance.now() - began;
      meter.calls++;
      meter.milliseconds += called.milliseconds;
    }
    if (settings.transaction && called.reported.size > 0) throw ROLL_BACK;
  };

  const look = (): Promise<ReadonlySet<string>> =>
    inbox.handledAmong(
      batch.map(({ key }) => key),
      gapsClosed,
    );

  stopped.throwIfAborted();
  stopped.addEventListener('abort', stop);
  try {
    if (settings.transaction) {
      const opening = inbox.claim(batch, attempt, settings.timeout, gapsClosed);
      await connections.run(async (release) => {
        if (settings.rateLimit?.useSpare(batch.length) === false) {
          await useAllowance(invocation, batch.length - (await look()).size);
        }
        // The next event's claim travels with this commit. A repeat keeps its place, as a replay may yet run it.
        const committing = makeWay && (() => void (began !== undefined && makeWay() && release()));
        await transactor((tx, rows) => call(tx, inbox.repeatsIn(rows)), { opening, signal, committing });
      });
      return called;
    }
    const repeats = await look();
    if (settings.rateLimit) await useAllowance(invocation, batch.length - repeats.size);
    await call(undefined, repeats);
    began = undefined;
    const done = batch.filter(({ key }) => !repeats.has(key) && !called.reported.has(key));
    if (done.length > 0) await runtime.db.query(inbox.claim(done, attempt, settings.timeout));
    return called;
  } catch (error) {
    if (error === ROLL_BACK) return called;
    if (began === undefined) throw error;
    throw new HandlerFailed(error, performance.now() - began, signal.aborted && !stopped.aborted);
  } finally {
    stopped.removeEventListener('abort', stop);
  }
}

/** As late as can be, so that calls begin no closer together than they were allowed. */
async function useAllowance({ runtime, settings, meter }: Invocation, events: number): Promise<void> {
  if (!settings.rateLimit || events === 0) return;
  const { room, wait } = await settings.rateLimit.use(runtime.db, events);
  if (room >= events) return;
  meter.rateWaits++;
  throw new RateReached(wait);
}
