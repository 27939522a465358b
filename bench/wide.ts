import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { createServer, type RequestListener } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { defineEvent, NonRetryable } from 'postrider';
import { createAlerts } from 'postrider/alerts';
import { checkContracts, exportContract } from 'postrider/contract';
import { verifyDelivery } from 'postrider/receiver';
import { z } from 'zod';
import { listen } from '../test/support/ports.js';
import { ORGANIZATION, payloads } from './events.js';
import { API_KEY, createFarm, scratchFolder } from './farm.js';
import type { Trial } from './growth.js';
import { elsewhere, milliseconds, perSecond, withClient } from './harness.js';
import { clientOf, prepareIngest } from './http-client.js';
import { pages } from './pages.js';

type Farm = Awaited<ReturnType<typeof createFarm>>;
const LONG = { budget: '5m' };

/** A usual size and ten times that, with small events and with large ones. */
function bySize(title: string, rate: (database: string, count: number, bytes: number) => Promise<number>): Trial {
  const variant = (count: number, bytes: number) => async (database: string) => [await rate(database, count, bytes)];
  const variants = {
    '1,000 of 100 B': variant(1000, 100),
    '10,000 of 100 B': variant(10_000, 100),
    '100 of 64 KB': variant(100, 64_000),
    '1,000 of 64 KB': variant(1000, 64_000),
  };
  return { title, units: ['events/s'], variants, once: true };
}

async function commitAll({ farm, event }: Farm, count: number, bytes: number): Promise<void> {
  const inputs = payloads(count, { bytes }).map((data) => ({ data, organization: ORGANIZATION }));
  await farm.transaction((tx) => farm.emit(tx, event, inputs));
}

async function serve(handler: RequestListener): Promise<string> {
  return `http://127.0.0.1:${await listen(createServer(handler))}`;
}

async function postFromHere(origin: string, count: number, bytes: number): Promise<number> {
  return perSecond(count, await prepareIngest(origin, API_KEY, count, bytes));
}

async function postFromElsewhere(origin: string, count: number, bytes: number): Promise<number> {
  const { all } = await elsewhere('poster.ts', origin, API_KEY, count, bytes);
  return perSecond(count, () => all);
}

function ingest(post: typeof postFromHere) {
  return async (database: string, count: number, bytes: number) => {
    const { farm } = await createFarm(database);
    await farm.start();
    return post(await serve(farm.handler), count, bytes);
  };
}

/** What the client and Node's own server allow at most. */
function toEmptyHandler(post: typeof postFromHere) {
  return async () => {
    const origin = await serve((request, response) => request.resume().on('end', () => response.end('{}')));
    return [await post(origin, 10_000, 100)];
  };
}

/** What any durable handler allows at most: no checks, and one insert for all the requests that wait. */
function toBareInsert(post: typeof postFromHere) {
  return (database: string) =>
    withClient(database, async (client) => {
      await client.query('create table plain (id bigserial primary key, body text)');
      let waiting: string[] = [];
      let saved: Promise<unknown> = Promise.resolve();
      const saveWaiting = () => {
        const bodies = waiting;
        waiting = [];
        return client.query('insert into plain (body) select unnest($1::text[])', [bodies]);
      };
      const origin = await serve(async (request, response) => {
        const body = await text(request);
        if (waiting.push(body) === 1) saved = saved.then(saveWaiting);
        await saved;
        response.end('{}');
      });
      return [await post(origin, 10_000, 100)];
    });
}

const pull = bySize('Pull and acknowledge over HTTP, 100 at a time', async (database, count, bytes) => {
  const made = await createFarm(database, { webhook: true });
  const post = clientOf(await serve(made.farm.handler));
  const { name, credential } = await made.farm.webhooks
    .for(ORGANIZATION)
    .create({ mode: 'pull', types: [made.event.type] });
  await commitAll(made, count, bytes);
  await made.farm.runDue(LONG);
  await made.farm.fetch(new Request('http://localhost/health/live'));
  return perSecond(count, async () => {
    for (let left = count; left > 0; ) {
      const { receivedMessages } = await post(`/v1/${name}:pull`, credential, { maxMessages: 100 });
      await post(`/v1/${name}:acknowledge`, credential, { ackIds: receivedMessages.map(({ ackId }) => ackId) });
      left -= receivedMessages.length;
    }
  });
});

const receiver = bySize('verifyDelivery, one after another', async (database, count, bytes) => {
  const made = await createFarm(database, { webhook: true });
  const seen: RequestInit[] = [];
  const server = createServer(async (incoming, response) => {
    seen.push({ method: 'POST', headers: incoming.headers, body: await text(incoming) });
    response.end();
  });
  const url = `http://127.0.0.1:${await listen(server)}`;
  const { issuer, audience, email } = await made.farm.webhooks
    .for(ORGANIZATION)
    .create({ url, types: [made.event.type] });
  const expected = { issuer, audience, email, keys: await made.farm.webhooks.publicKeys() };
  await commitAll(made, count, bytes);
  await made.farm.runDue(LONG);
  assert.equal(seen.length, count);
  return perSecond(count, async () => {
    for (const init of seen) await verifyDelivery(new Request(url, init), expected);
  });
});

/** Events go through a consumer once, and are then timed on their second way through it. */
function secondPass(firstPassFails: boolean, again: (made: Farm) => Promise<unknown>) {
  return async (database: string, count: number, bytes: number) => {
    const made = await createFarm(database, { quiet: true });
    let handled = 0;
    let failing = firstPassFails;
    made.farm.consume({ name: 'bench', events: [made.event] }, () => {
      if (failing) throw new NonRetryable('not yet');
      handled++;
    });
    await commitAll(made, count, bytes);
    await made.farm.runDue(LONG);
    [handled, failing] = [0, false];
    const rate = await perSecond(count, () => again(made).then(() => made.farm.runDue(LONG)));
    assert.equal(handled, count);
    return rate;
  };
}

const pglite = bySize('PGlite on disk, from emit to a batch handler', async (_database, count, bytes) => {
  const made = await createFarm(`pglite:${scratchFolder()}`);
  let handled = 0;
  made.farm.consumeBatch({ name: 'bench', events: [made.event] }, (events) => {
    handled += events.length;
  });
  await made.farm.runDue();
  const rate = await perSecond(count, () => commitAll(made, count, bytes).then(() => made.farm.runDue(LONG)));
  assert.equal(handled, count);
  return rate;
});

function reports(count: number, inFile: boolean) {
  return async (database: string) => {
    const store = inFile ? `file:${scratchFolder()}/alerts.json` : database;
    const alerts = createAlerts({ url: false, source: 'bench', store, components: { anchor: {} } });
    await alerts.start();
    const repeat = (report: () => Promise<unknown>) =>
      perSecond(count, async () => {
        for (let n = 0; n < count; n++) await report();
      });
    return [
      await repeat(() => alerts.success('anchor')),
      await repeat(() => alerts.failure('anchor', new Error('down'))),
    ];
  };
}

function contractCheck(types: number) {
  return async () => {
    const data = z.object(Object.fromEntries(Array.from({ length: 20 }, (_, n) => [`field${n}`, z.string()])));
    const events = Array.from({ length: types }, (_, n) => defineEvent({ type: `entity${n}.changed.v1`, data }));
    const file = join(scratchFolder(), 'contract.json');
    writeFileSync(
      file,
      JSON.stringify(await exportContract({ domain: 'example.com', system: 'farm', events }), null, 2),
    );
    return [await milliseconds(() => checkContracts(file, file))];
  };
}

async function cliStart(): Promise<number[]> {
  const command = join(import.meta.dirname, '../dist/cli/main.js');
  return [await milliseconds(() => promisify(execFile)(process.execPath, [command, '--help']))];
}

export const wide: Record<string, Trial> = {
  ingest: bySize('HTTP ingest, one event a request', ingest(postFromHere)),
  remote: bySize('HTTP ingest with the client in another process', ingest(postFromElsewhere)),
  empty: {
    title: 'The same 10,000 requests of 100 B to an empty handler',
    units: ['requests/s'],
    variants: { 'in one process': toEmptyHandler(postFromHere), 'from another': toEmptyHandler(postFromElsewhere) },
    once: true,
  },
  insert: {
    title: 'The same to a handler that only inserts the bodies',
    units: ['requests/s'],
    variants: { 'in one process': toBareInsert(postFromHere), 'from another': toBareInsert(postFromElsewhere) },
    once: true,
  },
  pull,
  receiver,
  redelivery: bySize(
    'Bulk redelivery of dead letters',
    secondPass(true, ({ farm }) => farm.deadLetters.redeliver({ consumer: 'bench' })),
  ),
  replay: bySize(
    'Replay with reprocess',
    secondPass(false, ({ farm }) =>
      farm.replay({ consumer: 'bench', since: new Date(Date.now() - 3_600_000), reprocess: true }),
    ),
  ),
  refill: bySize('Replay that finds nothing missing', async (database, count, bytes) => {
    const made = await createFarm(database);
    made.farm.consume({ name: 'bench', events: [made.event] }, () => {});
    await commitAll(made, count, bytes);
    await made.farm.runDue(LONG);
    const since = new Date(Date.now() - 3_600_000);
    return perSecond(count, () => made.farm.replay({ consumer: 'bench', since }).then(() => made.farm.runDue(LONG)));
  }),
  pglite,
  pages,
  alerts: {
    title: 'Reports to alerts, one after another',
    units: ['successes/s', 'failures/s'],
    variants: {
      '300 to a file': reports(300, true),
      '3,000 to a file': reports(3000, true),
      '300 to Postgres': reports(300, false),
      '3,000 to Postgres': reports(3000, false),
    },
    once: true,
  },
  contract: {
    title: 'Contract check',
    units: ['ms'],
    variants: { '50 types': contractCheck(50), '500 types': contractCheck(500) },
    once: true,
  },
  cli: { title: 'The command line', units: ['ms'], variants: { '--help': cliStart } },
};
