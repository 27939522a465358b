import { execFile } from 'node:child_process';
import { createRequire } from 'node:module';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import pg from 'pg';
import type { Payload } from './contenders/contender.js';
import { create } from './contenders/postrider.js';
import { arrivals, payloads } from './events.js';
import { expiryAmong } from './expiry.js';
import { createFarm } from './farm.js';
import {
  execute,
  inParallel,
  latencies,
  percentile,
  perSecond,
  startReceiver,
  storeBacklog,
  trickle,
  withClient,
} from './harness.js';
import { storedBytes } from './storage.js';
import { addReading, READINGS } from './workloads.js';

/** Postrider against itself. Each variant runs in a fresh process and database, and gives one figure a unit. */
export interface Trial {
  title: string;
  units: string[];
  variants: Record<string, (database: string) => Promise<number[]>>;
  /** For a trial too long to repeat. */
  once?: boolean;
}

const ACTIVE = 100;
const organizationOf = (n: number): string => `organization${n}`;

/** The first 100 organizations have one subscription each, which gets traffic. The others share the rest. */
async function withSubscriptions(database: string, total: number, urlOf: (n: number) => string) {
  const { farm, event } = await createFarm(database, { webhook: true });
  await inParallel(Array(total).keys(), (n) =>
    farm.webhooks
      .for(organizationOf(n < ACTIVE ? n : ACTIVE + (n % 1900)))
      .create({ url: urlOf(n), types: [event.type] }),
  );
  return { farm, event };
}

function manySubscriptions(total: number) {
  return async (database: string) => {
    const count = 50_000;
    const receiver = await startReceiver(count);
    const { farm, event } = await withSubscriptions(database, total, () => receiver.ready);
    const spread = (batch: Payload[]) => batch.map((data) => ({ data, organization: organizationOf(data.n % ACTIVE) }));
    await storeBacklog(database, count, async (client, batch) => void (await farm.emit(client, event, spread(batch))));
    return [await perSecond(count, () => Promise.all([receiver.all, farm.start()]))];
  };
}

/** Every commit has an event for one of 90 healthy endpoints, and one for one of the other 10. */
function hangingEndpoints(path: string) {
  return async (database: string) => {
    const count = 1100;
    const receiver = await startReceiver(count);
    const urlOf = (n: number) => (n < 90 ? receiver.ready : new URL(path, receiver.ready).href);
    const { farm, event } = await withSubscriptions(database, ACTIVE, urlOf);
    await farm.start();
    const committed = await trickle(count, (data) =>
      farm.transaction((tx) =>
        farm.emit(tx, event, [
          { data, organization: organizationOf(data.n % 90) },
          { data: { ...data, n: count + data.n }, organization: organizationOf(90 + (data.n % 10)) },
        ]),
      ),
    );
    return [percentile(latencies(committed, await receiver.all), 0.99)];
  };
}

function backlog(count: number) {
  return async (database: string) => {
    const { store, consume } = await create({ database });
    const { see, all } = arrivals(count);
    await storeBacklog(database, count, store);
    const rate = await perSecond(count, () => Promise.all([all, consume(({ n }) => see(n))]));
    return [rate, process.resourceUsage().maxRSS / 1024];
  };
}

/** The rate at which events are handled in the last 20 seconds, with 16 producers going flat out. */
function underLoad(seconds: number, holdSnapshot: boolean) {
  return async (database: string) => {
    const { commit, consume } = await create({ database });
    await execute(database, READINGS);
    const holder = new pg.Client(database);
    await holder.connect();
    if (holdSnapshot) await holder.query('begin isolation level repeatable read; select txid_current()');
    let [sent, handled, running] = [0, 0, true];
    await consume(() => handled++);
    function* endless(): Generator<Payload> {
      while (running) yield* payloads(1, { from: sent++ });
    }
    const producing = inParallel(endless(), (payload) => commit((tx) => addReading(tx, payload.n), payload));
    await setTimeout((seconds - 20) * 1000);
    const before = handled;
    await setTimeout(20_000);
    const rate = (handled - before) / 20;
    running = false;
    await producing;
    while (handled < sent) await setTimeout(10);
    return [rate];
  };
}

/** One connection, and nothing else running, so that this is the cost that a request pays. */
function transactionWith(emit: boolean) {
  return async (database: string) => {
    const count = 8000;
    const { farm, event } = await createFarm(database);
    await execute(database, `${READINGS}; create table plain (id bigserial primary key, body text)`);
    const batch = payloads(count);
    const rate = await withClient(database, (client) =>
      perSecond(count, async () => {
        for (const data of batch) {
          await client.query('begin');
          await addReading(client, data.n);
          if (emit) await farm.emit(client, event, { data });
          else await client.query('insert into plain (body) values ($1)', [JSON.stringify(data)]);
          await client.query('commit');
        }
      }),
    );
    return [rate];
  };
}

async function idle(database: string): Promise<number[]> {
  const { farm, event } = await withSubscriptions(database, 10_000, () => 'http://127.0.0.1:9/unused');
  farm.consume({ name: 'idle', events: [event] }, () => {});
  await farm.start();
  await setTimeout(3000);
  let queries = 0;
  // The package's own copy of pg, which is not the one that the peers brought here.
  const { prototype } = createRequire(new URL('../package.json', import.meta.url))('pg').Client;
  const { query } = prototype;
  prototype.query = function counted(...args: never[]) {
    queries++;
    return Reflect.apply(query, this, args);
  };
  await setTimeout(30_000);
  return [queries / 30];
}

async function firstEmit(database: string): Promise<number[]> {
  await createFarm(database);
  const script = new URL('first-emit.js', import.meta.url).pathname;
  return [Number((await promisify(execFile)(process.execPath, [script, database])).stdout)];
}

export const growth: Record<string, Trial> = {
  subscriptions: {
    title: 'Traffic on 100 webhooks',
    units: ['events/s'],
    variants: { 'only those': manySubscriptions(ACTIVE), 'among 10,000': manySubscriptions(10_000) },
  },
  hanging: {
    title: 'p99 of 90 healthy endpoints',
    units: ['ms'],
    variants: { 'the other 10 answer': hangingEndpoints('/hooks'), 'they hang': hangingEndpoints('/hang') },
    once: true,
  },
  million: {
    title: 'A backlog to a batch handler',
    units: ['events/s', 'MB resident'],
    variants: { '100,000': backlog(100_000), 'a million': backlog(1_000_000) },
    once: true,
  },
  snapshot: {
    title: 'After five minutes under full load',
    units: ['events/s'],
    variants: { 'no old snapshot': underLoad(300, false), 'one held throughout': underLoad(300, true) },
    once: true,
  },
  expiry: {
    title: 'Expiring 100,000 handled events',
    units: ['s'],
    variants: { 'among a million': expiryAmong(1_000_000), 'among ten million': expiryAmong(10_000_000) },
    once: true,
  },
  storage: {
    title: 'An event that is emitted singly, with one consumer and one webhook',
    units: ['bytes long', 'bytes stored'],
    variants: { 'at 100 a second': storedBytes },
    once: true,
  },
  emit: {
    title: 'A transaction with a business row',
    units: ['commits/s'],
    variants: { 'and a plain insert': transactionWith(false), 'and an emit': transactionWith(true) },
  },
  idle: { title: 'Idle', units: ['queries/s'], variants: { '10,000 subscriptions and a consumer': idle }, once: true },
  start: { title: 'Import, create and first emit', units: ['ms'], variants: { 'in a new process': firstEmit } },
};
