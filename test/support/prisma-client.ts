import { execFileSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';

const ROOT = join(import.meta.dirname, '../..');

/** Imports a client that it generates in an empty folder. Outside Vitest, the client needs the folder until its first query. */
export async function generatePrismaClient(folder: string) {
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
  const schema = join(ROOT, 'test/fixtures/prisma/schema.prisma');
  execFileSync(process.execPath, [join(ROOT, 'node_modules/prisma/build/index.js'), 'generate', '--schema', schema], {
    stdio: 'pipe',
    // Generating needs no schema engine, and naming one keeps Prisma from downloading it.
    env: {
      ...process.env,
      PRISMA_CLIENT_FOLDER: join(folder, 'client'),
      PRISMA_SCHEMA_ENGINE_BINARY: process.execPath,
      CHECKPOINT_DISABLE: '1',
    },
  });
  return import(join(folder, 'client/client.ts'));
}
