import { ACK, type Delivery, type Outcome } from '../delivery/source.js';
import type { MakeWay } from '../delivery/worker.js';
import type { Abortable } from '../support/async.js';
import { decide } from './decide.js';
import { decode } from './decode.js';
import type { Invocation } from './invocation.js';
import { invoke } from './invoke.js';
import { isolatingCrashes } from './isolate.js';
import { narrow } from './narrow.js';
import type { Received, Result, Run } from './result.js';
import { screen } from './screen.js';

/** An erasure waits longer than this for events in a lease, so none of them begins after it has returned. */
const STATE_MAX_AGE = 500;

/** Takes deliveries through decoding, isolation, the handler and the decision on failures. */
export function dispatcher(
  invocation: Invocation,
): (deliveries: readonly Delivery[], stopped: Abortable, makeWay?: MakeWay) => Promise<Outcome[]> {
  const { settings, feed } = invocation;
  // A batch gains nothing from a round trip less, and with a concurrency of 1 each event waits for the last commit.
  const overlaps = settings.batchSize === 1 && settings.concurrency > 1;
  const decodeAndCall: Run = async (deliveries, stopped, makeWay) => {
    const state = await feed.current(STATE_MAX_AGE);
    const decoded = await decode(invocation, deliveries, state.skipThrough);
    const byKey = new Map<string, Received>();
    // Of an emit's versions the newest comes last, and so is the one that stays.
    for (const item of decoded) if (item.kind === 'received') byKey.set(item.key, item);
    const batch = await screen(invocation, [...byKey.values()], state);
    const results = new Map<string, Result>();
    await narrow(
      batch,
      (events) => invoke(invocation, events, state.gapsClosed, stopped, overlaps ? makeWay : undefined),
      !settings.transaction,
      results,
    );
    return decoded.map((item) => (item.kind === 'received' ? (results.get(item.key) ?? ACK) : item));
  };
  const run = isolatingCrashes(decodeAndCall, invocation);
  return async (deliveries, stopped, makeWay) =>
    decide(invocation, deliveries, await run(deliveries, stopped, makeWay));
}
