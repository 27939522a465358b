import { PrismaPg } from '@prisma/adapter-pg';
import { sql as drizzleSql } from 'drizzle-orm';
import { drizzle as drizzleOnPg } from 'drizzle-orm/node-postgres';
import { drizzle as drizzleOnPostgresJs } from 'drizzle-orm/postgres-js';
import { sql as nextSql } from 'drizzle-orm-next';
import { drizzle as nextOnPg } from 'drizzle-orm-next/node-postgres';
import { drizzle as nextOnPostgresJs } from 'drizzle-orm-next/postgres-js';
import createKnex from 'knex';
import { CamelCasePlugin, Kysely, sql as kyselySql, PostgresDialect } from 'kysely';
import pg from 'pg';
import postgres from 'postgres';
import { drizzleAdapter } from 'postrider/drizzle';
import { knexAdapter } from 'postrider/knex';
import { kyselyAdapter } from 'postrider/kysely';
import { postgresAdapter } from 'postrider/postgres';
import { prismaAdapter } from 'postrider/prisma';
import { sequelizeAdapter } from 'postrider/sequelize';
import { typeormAdapter } from 'postrider/typeorm';
import { onTestFinished } from 'vitest';
import { once } from '../../src/support/async.js';
import { temporaryFolder } from './database.js';
import { generatePrismaClient } from './prisma-client.js';

/** The size of each library's pool, which is no library's default. */
export const POOL_SIZE = 6;

function poolFor(url) {
  const pool = new pg.Pool({ connectionString: url, max: POOL_SIZE }).on('error', () => {});
  onTestFinished(() => pool.end());
  return pool;
}

function postgresJsFor(url, options = {}) {
  const sql = postgres(url, { max: POOL_SIZE, onnotice() {}, ...options });
  onTestFinished(() => sql.end({ timeout: 0 }));
  return sql;
}

const prismaClient = once(() => generatePrismaClient(temporaryFolder()));

function drizzleLibrary(db, { raw } = drizzleSql) {
  return {
    root: db,
    rootName: 'the Drizzle database',
    adapter: drizzleAdapter(db),
    begin: (work) => db.transaction(work),
    nest: (tx, work) => tx.transaction(work),
    run: (tx, text) => tx.execute(raw(text)),
  };
}

/**
 * Each library behind the same few calls. `begin` and `nest` are its own transaction and savepoint, and `run`
 * also takes its `root`. Those that can rewrite results are set to do so.
 */
export const LIBRARIES = {
  'postgres.js': (url) => {
    const sql = postgresJsFor(url, { transform: { ...postgres.pascal, row: (row) => ({ row }) } });
    return {
      root: sql,
      rootName: 'the postgres.js pool',
      adapter: postgresAdapter(sql),
      begin: (work) => sql.begin(work),
      nest: (tx, work) => tx.savepoint(work),
      run: (tx, text) => tx`${tx.unsafe(text)}`,
    };
  },
  'Drizzle on pg': (url) => drizzleLibrary(drizzleOnPg(poolFor(url))),
  'Drizzle on postgres.js': (url) => drizzleLibrary(drizzleOnPostgresJs(postgresJsFor(url))),
  'Drizzle 1.0 on pg': (url) => drizzleLibrary(nextOnPg({ client: poolFor(url) }), nextSql),
  'Drizzle 1.0 on postgres.js': (url) => drizzleLibrary(nextOnPostgresJs({ client: postgresJsFor(url) }), nextSql),
  Kysely: (url) => {
    const pool = poolFor(url);
    pool.options.types = { getTypeParser: () => (text) => ({ upper: text.toUpperCase() }) };
    const db = new Kysely({ dialect: new PostgresDialect({ pool }), plugins: [new CamelCasePlugin()] });
    const run = (tx, text) => kyselySql.raw(text).execute(tx);
    return {
      root: db,
      rootName: 'the Kysely database',
      adapter: kyselyAdapter(db, { pool }),
      begin: (work) => db.transaction().execute(work),
      async nest(tx, work) {
        await run(tx, 'savepoint nested');
        await work(tx.withSchema('public')).catch(async (error) => {
          await run(tx, 'rollback to nested');
          throw error;
        });
      },
      run,
    };
  },
  Prisma: async (url) => {
    const prisma = new (await prismaClient()).PrismaClient({ adapter: new PrismaPg(poolFor(url)) });
    return {
      root: prisma,
      rootName: 'the Prisma client',
      adapter: prismaAdapter(prisma),
      begin: (work) => prisma.$transaction(work, { maxWait: 30_000, timeout: 30_000 }),
      nest: (tx, work) => tx.$transaction(work),
      run: (tx, text) => tx.$executeRawUnsafe(text),
    };
  },
  Knex: (url) => {
    const knex = createKnex({
      client: 'pg',
      connection: url,
      pool: { min: 0, max: POOL_SIZE },
      postProcessResponse: () => 'rewritten',
      log: { warn() {} },
    });
    onTestFinished(() => knex.destroy());
    return {
      root: knex,
      rootName: 'the Knex instance',
      adapter: knexAdapter(knex),
      begin: (work) => knex.transaction(work),
      nest: (tx, work) => tx.transaction(work),
      run: (tx, text) => tx.raw(text),
    };
  },
  Sequelize: async (url) => {
    const { Sequelize } = await import('sequelize');
    const sequelize = new Sequelize(url, { logging: false, pool: { max: POOL_SIZE } });
    onTestFinished(() => sequelize.close());
    return {
      root: sequelize,
      rootName: 'the Sequelize instance',
      adapter: sequelizeAdapter(sequelize),
      begin: (work) => sequelize.transaction(work),
      nest: (tx, work) => sequelize.transaction({ transaction: tx }, work),
      run: (tx, text) => sequelize.query(text, { transaction: tx === sequelize ? null : tx }),
    };
  },
  TypeORM: async (url) => {
    const { DataSource } = await import('typeorm');
    const dataSource = await new DataSource({ type: 'postgres', url, poolSize: POOL_SIZE }).initialize();
    onTestFinished(() => dataSource.destroy());
    return {
      root: dataSource.manager,
      rootName: 'TypeORM outside a transaction',
      adapter: typeormAdapter(dataSource),
      begin: (work) => dataSource.transaction(work),
      nest: (tx, work) => tx.transaction(work),
      run: (tx, text) => tx.query(text),
    };
  },
};
