import type { Duplex } from 'node:stream';
import { setImmediate } from 'node:timers';
import type pg from 'pg';

let held: Duplex[] = [];

/**
 * Holds what is written to a connection until this turn of the event loop ends. Each write wakes a server process,
 * which can take over our core and its caches. So it is cheaper to deal with every answer first, and then write to all.
 */
export function writeAtEndOfTurn({ connection }: pg.PoolClient): void {
  const { stream } = connection;
  stream.cork?.();
  if (held.push(stream) === 1) setImmediate(writeHeld);
}

function writeHeld(): void {
  const streams = held;
  held = [];
  for (const stream of streams) stream.uncork?.();
}
