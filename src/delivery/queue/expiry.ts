import sql, { join, raw, type Sql } from 'sql-template-tag';
import type { Database } from '../../db/database.js';
import { HOUR, MINUTE } from '../../support/duration.js';
import type { Chore } from '../chores.js';
import { type Visit, walkChores } from '../walk.js';
import { extendSpans } from './spans.js';
import { BLOCK, HOLDERS } from './sql/holding.js';

const NAME = 'message expiry';
/** A message is stored a moment before anything holds it, and must not be taken for garbage then. */
const OLD = sql`(select postrider.now()) - interval '1 hour'`;
const BLOCKS_PER_STRETCH = 16;

/** Expiry has looked at every message up to this id. */
export const EXPIRY_FRONTIER: Sql = sql`(select coalesce(max(frontier), 0) from postrider.walks where name = ${NAME})`;

interface Holder {
  readonly name: string;
  /** Its rows hold `message_ids`, not one `message_id`. */
  readonly many: boolean;
  /** It has a function `<table>_between`, which finds the rows that reach into a range of ids through an index. */
  readonly searchable: boolean;
}

/** A range of ids, the wider one that also has the other versions of its linked messages, and its last old message. */
type Stretch = Record<'first' | 'last' | 'size' | 'from' | 'to' | 'lastOld' | 'linked', number>;

/**
 * Deletes the messages that nothing holds any more. One snapshot judges all holders, and an id only ever passes
 * from one holder to the next while the first still has it, so a message that is in use is always seen to be.
 *
 * A walk passes each message once the topics have let go of it, or one could have. One that is still held then is looked at again when
 * a holder notes a release near it. The walk's lap finds the few that become free without such a note.
 */
export function messageExpiry(db: Database): Chore[] {
  const visit = async (after: number, length: number): Promise<Visit | undefined> => {
    const stretch = await stretchOf(db, sql`id > ${after} order by id limit ${length}`);
    if (!stretch) return undefined;
    // Past the shortest retention it goes on, or a topic with a longer one would hold up the others.
    const { offTopic, young } = await db.queryOne<{ offTopic: number; young: boolean }>(sql`
      select count(*) as "offTopic", (select stored_at from postrider.messages where id = ${stretch.last})
        > (select postrider.now()) - (select min(postrider.retention_of(t)) from postrider.topics t) as young
      from (
        ${idsIn(stretch.first, stretch.last)} except
        select unnest(message_ids) from postrider.log_between(${stretch.first}, ${stretch.last})) ids`);
    const removed = offTopic === 0 ? 0 : await deleteUnheld(db, stretch);
    const early = young && offTopic <= stretch.size / 10;
    return { last: stretch.lastOld, kept: stretch.size - removed, removed, early };
  };
  return [...walkChores(db, { name: NAME, stretch: BLOCK, visit }), releasedExpiry(db)];
}

/** Takes the released blocks in runs of neighbours. Those beyond the walk's frontier are left to it. */
function releasedExpiry(db: Database): Chore {
  return {
    name: 'released message expiry',
    every: HOUR,
    async run(from) {
      if (from === 0) await db.query(sql`select postrider.release_spans()`);
      const [run] = await db.query<{ first: number; last: number; frontier: number }>(sql`
        with recursive run(block, n) as (
          select min(block), 1 from postrider.released_blocks where block >= ${from}
          union all
          select block + 1, n + 1 from run
          where n < ${BLOCKS_PER_STRETCH} and exists (select from postrider.released_blocks where block = run.block + 1)),
        walk as (select ${EXPIRY_FRONTIER} as frontier),
        taken as (
          delete from postrider.released_blocks
          where block = any (array(select block from run)) or block > (select frontier / ${BLOCK} from walk))
        select min(block) as first, max(block) as last, frontier from run, walk where block <= frontier / ${BLOCK} group by frontier`);
      if (!run) return undefined;
      const through = Math.min(run.frontier, (run.last + 1) * BLOCK - 1);
      const stretch = await stretchOf(db, sql`id between ${run.first * BLOCK} and ${through}`);
      if (stretch) await deleteUnheld(db, stretch);
      return run.last + 1;
    },
  };
}

/** Nothing if none of these messages is old. */
async function stretchOf(db: Database, selection: Sql): Promise<Stretch | undefined> {
  const [stretch] = await db.query<Stretch>(sql`
    select min(m.id) as first, max(m.id) as last, count(*) as size, count(versions) as linked,
      max(m.id) filter (where stored_at < ${OLD}) as "lastOld", min(least(m.id, l.first)) as from, max(greatest(m.id, l.last)) as to
    from (select id, stored_at, source, versions from postrider.messages where ${selection}) m
      left join lateral (
        select min(id) as first, max(id) as last from postrider.linked_messages(m.source, m.versions) where m.versions is not null) l on true
    having bool_or(stored_at < ${OLD})`);
  return stretch;
}

/** The versions of one emit go together, as a reader of one may stand in for a holder of another. */
async function deleteUnheld(db: Database, { first, last, from, to, linked }: Stretch): Promise<number> {
  const held = (await db.query<Holder>(raw(HOLDERS))).map((holder) => heldBy(holder, from, to));
  await extendSpans(db);
  const { count } = await db.queryOne<{ count: number }>(sql`
    with free(id) as materialized (
      ${join([idsIn(from, to), ...held, sql`select * from postrider.queued_between(${from}, ${to})`], ' except ')}),
    -- No joins: without statistics each side seems to have one row, and they would be nested loops.
    kept as (
      select unnest(array_agg(id)) from postrider.messages
      where ${linked > 0} and id between ${from} and ${to} and versions is not null group by versions
      having bool_or(addressed_to is null and dead_letter is null and id not in (select unnest(array(select id from free))))),
    deleted as (
      delete from postrider.messages
      where id = any (array(select id from free where id between ${first} and ${last} except select * from kept))
        and stored_at < ${OLD} returning id)
    select count(*) from deleted`);
  if (count > 0) await db.query(sql`select postrider.drop_empty_spans(${first}, ${last})`);
  return count;
}

function idsIn(first: number, last: number): Sql {
  return sql`select id from postrider.messages where id between ${first} and ${last}`;
}

/** A query for the ids in a range that a table holds, and perhaps others. */
function heldBy({ name, many, searchable }: Holder, first: number, last: number): Sql {
  const table = raw(name);
  if (!many) return sql`select message_id from ${table} where message_id between ${first} and ${last}`;
  if (searchable) return sql`select unnest(message_ids) from ${table}_between(${first}, ${last})`;
  return sql`select unnest(message_ids) from ${table} where ${first} <= any (message_ids) and ${last} >= any (message_ids)`;
}

const WORTH_VACUUMING_BYTES = 256 * 1024;

/** PGlite has no autovacuum, so the space of deleted rows would never be used again. The cursor is a table's oid. */
export function embeddedVacuum(db: Database): Chore {
  return {
    name: 'vacuum',
    every: 10 * MINUTE,
    async run(after) {
      const [table] = await db.query<{ id: number; name: string }>(sql`
        select oid::bigint as id, format('postrider.%I', relname) as name from pg_class
        where case when relnamespace = 'postrider'::regnamespace and relkind = 'r' and oid::bigint > ${after}
          then pg_total_relation_size(oid) > ${WORTH_VACUUMING_BYTES} end
        order by oid limit 1`);
      if (table) await db.query(sql`vacuum (analyze) ${raw(table.name)}`);
      return table?.id;
    },
  };
}
