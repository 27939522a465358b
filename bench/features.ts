import assert from 'node:assert/strict';
import { connect, createServer, type Socket } from 'node:net';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { drizzleAdapter } from 'postrider/drizzle';
import { prismaAdapter } from 'postrider/prisma';
import { listen } from '../test/support/ports.js';
import { generatePrismaClient } from '../test/support/prisma-client.js';
import { create } from './contenders/postrider.js';
import { arrivals, ORGANIZATION } from './events.js';
import { createFarm, scratchFolder } from './farm.js';
import type { Trial } from './growth.js';
import { execute, milliseconds, perSecond, startReceiver, storeBacklog } from './harness.js';
import { addReading, READINGS } from './workloads.js';

type Farm = Awaited<ReturnType<typeof createFarm>>;
const LONG = { budget: '10m' };

function atSizes(
  title: string,
  unit: string,
  sizes: number[],
  measure: (database: string, count: number) => Promise<number>,
): Trial {
  const variants = sizes.map((count) => [
    count.toLocaleString('en'),
    async (database: string) => [await measure(database, count)],
  ]);
  return { title, units: [unit], variants: Object.fromEntries(variants), once: true };
}

function store({ farm, event }: Farm, database: string, count: number, extra = {}): Promise<void> {
  return storeBacklog(database, count, async (client, batch) => {
    const inputs = batch.map((data) => ({ data, organization: ORGANIZATION, ...extra }));
    await farm.emit(client, event, inputs);
  });
}

async function handled(database: string, count: number): Promise<Farm> {
  const made = await createFarm(database);
  made.farm.consumeBatch({ name: 'bench', events: [made.event] }, () => {});
  await store(made, database, count);
  await made.farm.runDue(LONG);
  return made;
}

/** The URL of a proxy that adds a millisecond each way. */
async function distant(database: string): Promise<string> {
  const url = new URL(database);
  const port = Number(url.port);
  const pass = (from: Socket, to: Socket) =>
    from.on('data', (data) => setTimeout(() => to.write(data), 1)).on('error', () => {});
  const proxy = createServer({ noDelay: true }, (client) => {
    const server = connect({ port, host: '127.0.0.1', noDelay: true });
    pass(client, server);
    pass(server, client);
  });
  url.port = String(await listen(proxy));
  return url.href;
}

function exactlyOnce({ keys = 0, far = false }) {
  return async (database: string) => {
    const count = 10_000;
    await execute(database, READINGS);
    const { store, consumeOnce } = await create({ database: far ? await distant(database) : database, keys });
    const { see, all } = arrivals(count);
    await storeBacklog(database, count, store);
    return [
      await perSecond(count, () =>
        Promise.all([all, consumeOnce((tx, { n }) => addReading(tx, n).then(() => see(n)))]),
      ),
    ];
  };
}

/** `open` gives an ORM's adapter, and the way to add a reading through that ORM. */
function through(
  open: (database: string) => Promise<{ adapter: unknown; add(tx: never, n: number): Promise<unknown> }>,
) {
  return async (database: string) => {
    const count = 10_000;
    await execute(database, READINGS);
    const { adapter, add } = await open(database);
    const made = await createFarm(database, { adapter });
    const { see, all } = arrivals(count);
    await store(made, database, count);
    made.farm.consume({ name: 'bench', events: [made.event] }, async ({ data }, { tx }) => {
      await add(tx, data.n);
      see(data.n);
    });
    return [await perSecond(count, () => Promise.all([all, made.farm.start()]))];
  };
}

const throughDrizzle = through(async (database) => ({
  adapter: drizzleAdapter(drizzle(database)),
  add: (tx, n) => tx.execute(sql`insert into readings values (${n}, now())`),
}));

const throughPrisma = through(async (connectionString) => {
  const [{ PrismaClient }, { PrismaPg }] = [
    await generatePrismaClient(scratchFolder()),
    await import('@prisma/adapter-pg'),
  ];
  return {
    adapter: prismaAdapter(new PrismaClient({ adapter: new PrismaPg({ connectionString }) })),
    add: (tx, n) => tx.$executeRaw`insert into readings values (${n}, now())`,
  };
});

/** Events a second until an endpoint in another process has them all. */
async function toWebhook(database: string, count: number, { backfill = false, filtered = false }): Promise<number> {
  const made = await createFarm(database, { webhook: true });
  const { ready: url, all } = await startReceiver(count);
  const hooks = made.farm.webhooks.for(ORGANIZATION);
  const subscribe = (fields = {}) => hooks.create({ url, types: [made.event.type], ...fields });
  if (filtered)
    await subscribe({ filter: { subject: ['wanted'] } }).then(() => subscribe({ filter: { 'data.n': [-1] } }));
  await store(made, database, count, { subject: 'wanted' });
  if (!backfill) return perSecond(count, () => Promise.all([all, made.farm.start()]));
  await made.farm.runDue(LONG);
  const { id } = await subscribe();
  await made.farm.start();
  return perSecond(count, () => Promise.all([all, hooks.backfill(id, { since: new Date(Date.now() - 3_600_000) })]));
}

export const features: Record<string, Trial> = {
  consume: {
    title: 'A handler that writes a row',
    units: ['events/s'],
    variants: {
      'as it comes': exactlyOnce({}),
      'on one hot key': exactlyOnce({ keys: 1 }),
      '2 ms from Postgres': exactlyOnce({ far: true }),
      'through Drizzle': throughDrizzle,
      'through Prisma': throughPrisma,
    },
    once: true,
  },
  audit: atSizes('An audit of handled events', 's', [100_000, 1_000_000], async (database, count) => {
    const { farm } = await handled(database, count);
    return (await milliseconds(async () => assert.equal((await farm.audit()).consumers[0]?.handled, count))) / 1000;
  }),
  erase: atSizes("Erasing an organization's handled events", 'events/s', [5000, 50_000], async (database, count) => {
    const { farm } = await handled(database, count);
    return perSecond(count, async () => assert.equal((await farm.erase({ organization: ORGANIZATION })).events, count));
  }),
  scheduled: atSizes(
    'Scheduled events that are due at once, to a batch handler',
    'events/s',
    [5000, 50_000],
    async (database, count) => {
      const made = await createFarm(database);
      const { see, all } = arrivals(count);
      await store(made, database, count, { delay: '1h' });
      await execute(
        database,
        `create or replace function postrider.now() returns timestamptz language sql as $$ select clock_timestamp() + interval '2h' $$`,
      );
      made.farm.consumeBatch({ name: 'bench', events: [made.event] }, (events) => {
        for (const { data } of events) see(data.n);
      });
      return perSecond(count, () => Promise.all([all, made.farm.start()]));
    },
  ),
  backfill: atSizes('A backfill of a new webhook subscription', 'events/s', [5000, 50_000], (database, count) =>
    toWebhook(database, count, { backfill: true }),
  ),
  filter: atSizes(
    'Webhooks through a filter on the subject that passes all, beside one on the data that passes none',
    'events/s',
    [5000, 50_000],
    (database, count) => toWebhook(database, count, { filtered: true }),
  ),
  rate: atSizes('A consumer whose rate limit is not reached', 'events/s', [500, 5000], async (database, count) => {
    const made = await createFarm(database);
    const { see, all } = arrivals(count);
    await store(made, database, count);
    made.farm.consume({ name: 'bench', events: [made.event], rateLimit: { max: 100_000, per: '1s' } }, ({ data }) =>
      see(data.n),
    );
    return perSecond(count, () => Promise.all([all, made.farm.start()]));
  }),
};
