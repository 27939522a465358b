import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import pg from 'pg';
import type { Contender, Payload } from './contenders/contender.js';
import { now, PRODUCERS, payloads } from './events.js';

export interface Elsewhere<Ready> {
  ready: Ready;
  /** When each event arrived there. */
  all: Promise<Float64Array>;
}

/** Starts a script that reports twice: when it is ready, and when every event has arrived. */
export async function elsewhere<Ready>(script: string, ...args: unknown[]): Promise<Elsewhere<Ready>> {
  const child = fork(new URL(script, import.meta.url), args.map(String), { serialization: 'advanced' });
  const [ready] = await once(child, 'message');
  return { ready, all: once(child, 'message').then(([times]) => times) };
}

export function startReceiver(count: number): Promise<Elsewhere<string>> {
  return elsewhere('receiver.ts', count);
}

export async function milliseconds(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

export async function perSecond(count: number, work: () => Promise<unknown>): Promise<number> {
  return (count * 1000) / (await milliseconds(work));
}

export function percentile(numbers: Iterable<number>, share: number): number {
  const sorted = Float64Array.from(numbers).sort();
  return sorted[Math.floor(sorted.length * share)] as number;
}

export async function withClient<T>(database: string, work: (client: pg.PoolClient) => Promise<T>): Promise<T> {
  const pool = new pg.Pool({ connectionString: database });
  const client = await pool.connect();
  try {
    return await work(client);
  } finally {
    client.release();
    await pool.end();
  }
}

export function execute(database: string, statement: string): Promise<pg.QueryResult> {
  return withClient(database, (client) => client.query(statement));
}

export function storeBacklog(database: string, count: number, store: Contender['store']): Promise<void> {
  return withClient(database, async (client) => {
    for (let from = 0; from < count; from += 1000) {
      await client.query('begin');
      await store(client, payloads(Math.min(1000, count - from), { from }));
      await client.query('commit');
    }
    // Fresh statistics for everyone's planner, and no checkpoint owed from the loading.
    await client.query('analyze');
    await client.query('checkpoint');
  });
}

export async function inParallel<T>(items: IterableIterator<T>, work: (item: T) => Promise<unknown>): Promise<void> {
  const lane = async (): Promise<void> => {
    for (const item of items) await work(item);
  };
  await Promise.all(Array.from({ length: PRODUCERS }, lane));
}

/** Commits 100 events a second, and returns when each commit ended. */
export async function trickle(count: number, commit: (payload: Payload) => Promise<unknown>): Promise<number[]> {
  const began = now();
  const times: number[] = [];
  for (const payload of payloads(count)) {
    await setTimeout(Math.max(0, began + payload.n * 10 - now()));
    await commit(payload);
    times.push(now());
  }
  return times;
}

const WARM_UP = 100;

export function latencies(committed: number[], arrived: Float64Array): number[] {
  return committed.map((time, n) => (arrived[n] as number) - time).slice(WARM_UP);
}
