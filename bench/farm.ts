import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createPostrider, defineEvent } from 'postrider';
import { z } from 'zod';
import { TYPE } from './events.js';

export const API_KEY = 'a key for benchmarks only';

/** A migrated instance with one event type, and default settings. */
export async function createFarm(
  database: string,
  { webhook = false, keys = 0, quiet = false, adapter = undefined } = {},
) {
  const event = defineEvent({
    type: TYPE,
    data: z.object({ n: z.number(), note: z.string() }),
    webhook,
    ...(keys > 0 && { orderingKey: ({ data }) => `key${data.n % keys}` }),
  });
  const webhooks = {
    publicUrl: 'https://example.com',
    encryptionKey: 'k'.repeat(32),
    allowAddresses: ['127.0.0.1/32'],
  };
  const farm = createPostrider({
    domain: 'example.com',
    system: 'farm',
    database,
    events: [event],
    adapter,
    http: { apiKey: API_KEY },
    ...(quiet && { logger: { debug() {}, info() {}, warn() {}, error() {} } }),
    ...(webhook && { webhooks }),
  });
  await farm.migrate();
  return { farm, event };
}

export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'postrider-bench-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
