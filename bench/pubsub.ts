// The relay's publish rate against the bare client's, on Google's emulator: npx tsx bench/pubsub.ts [events] [rounds] [events a transaction]
import { randomUUID } from 'node:crypto';
import { PubSub } from '@google-cloud/pubsub';
import pg from 'pg';
import { createPostrider, defineEvent } from 'postrider';
import { pubsubTransport } from 'postrider/pubsub';
import { newProjectId, startEmulator } from '../test/support/emulator.js';
import { startPostgres } from '../test/support/postgres-server.js';
import { ORGANIZATION, payloads, TYPE } from './events.js';
import { perSecond } from './harness.js';

const [count = 50_000, rounds = 5, perTransaction = count] = process.argv.slice(2).map(Number);
const TOPIC = 'farm.events.v1';
const SOURCE = '//example.com/farm';
const reading = defineEvent({ type: TYPE });

/** The same envelopes and attributes from memory, in the largest batches that Pub/Sub takes. */
async function bareClient(): Promise<number> {
  const pubsub = new PubSub({ projectId: newProjectId() });
  await pubsub.createTopic({ name: TOPIC, messageRetentionDuration: { seconds: 7 * 86_400 } });
  const topic = pubsub.topic(TOPIC, { batching: { maxMessages: 1000, maxBytes: 9_000_000, maxMilliseconds: 10 } });
  const messages = payloads(count).map((data) => {
    const head = { specversion: '1.0', id: randomUUID(), source: SOURCE, type: TYPE, time: new Date() };
    const event = { ...head, datacontenttype: 'application/json', exampleorganization: ORGANIZATION, data };
    const attributes = {
      'content-type': 'application/cloudevents+json',
      'ce-type': TYPE,
      'ce-source': SOURCE,
      'ce-id': event.id,
      'example-organization': ORGANIZATION,
    };
    return { data: Buffer.from(JSON.stringify(event)), attributes };
  });
  const rate = await perSecond(count, () => Promise.all(messages.map((message) => topic.publishMessage(message))));
  await pubsub.close();
  return rate;
}

/** From committed outbox rows until Pub/Sub has accepted them all and the database has recorded that. */
async function relay(database: string): Promise<number> {
  const transport = pubsubTransport({ projectId: newProjectId() });
  const farm = createPostrider({ domain: 'example.com', system: 'farm', database, events: [reading], transport });
  await farm.migrate();
  // A transaction of the caller's own publishes nothing until the flush.
  const client = new pg.Client(database);
  await client.connect();
  const inputs = payloads(count).map((data) => ({ organization: ORGANIZATION, data: { ...data } }));
  for (let start = 0; start < count; start += perTransaction) {
    await client.query('begin');
    await farm.emit(client, reading, inputs.slice(start, start + perTransaction));
    await client.query('commit');
  }
  const rate = await perSecond(count, () => farm.flush({ budget: '10m' }));
  const left = await client.query('select from postrider.outbox union all select from postrider.batches');
  await Promise.all([client.end(), farm.stop()]);
  if (left.rowCount !== 0) throw new Error('The relay left events unpublished');
  return rate;
}

const postgres = await startPostgres();
const results: { bare: number; relay: number; share: number }[] = [];
try {
  // The emulator keeps every message in memory, so each round has its own. The first pass warms both sides.
  for (let round = 0; round < rounds; round++) {
    const emulator = await startEmulator([]);
    try {
      await bareClient();
      await relay(postgres.url);
      // It also slows down as it fills, so the two take turns at going first.
      const first = round % 2 === 1 ? await relay(postgres.url) : undefined;
      const rates = { bare: await bareClient(), relay: first ?? (await relay(postgres.url)) };
      results.push({ ...rates, share: Math.round((100 * rates.relay) / rates.bare) });
    } finally {
      await emulator.stop();
    }
  }
} finally {
  await postgres.remove();
}
console.table(results);
const median = results.map(({ share }) => share).sort((a, b) => a - b)[results.length >> 1];
console.log(`Events a second, ${count} events. The relay's median is ${median}% of the bare client's rate.`);
