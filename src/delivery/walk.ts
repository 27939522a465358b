import sql from 'sql-template-tag';
import type { Database } from '../db/database.js';
import { HOUR } from '../support/duration.js';
import type { Chore } from './chores.js';

/** What became of a stretch of rows. */
export interface Visit {
  readonly last: number;
  readonly kept: number;
  readonly removed: number;
  /** It is too early for this stretch, and so for all that follow. */
  readonly early?: boolean;
}

/** Removes rows, by rising id, of which most become free in that order and some much later. */
export interface Walk {
  readonly name: string;
  /** The fewest rows that are worth a statement. */
  readonly stretch: number;
  /** Removes what it can of the next so many rows. Nothing if there are none. */
  visit(after: number, length: number): Promise<Visit | undefined>;
}

const LONGEST = 16;
/** A lap pauses once it has read this many stretches in vain. Each row that it removes pays for `CREDIT` of those rows. */
const PATIENCE = 2;
const CREDIT = 4;

/**
 * One chore moves a frontier over the rows, and so reads each once. The other goes round what that has left behind, and
 * pauses when it finds little. Rows that stay, such as an old backlog's, therefore add nothing to the cost of a round.
 */
export function walkChores(db: Database, { name, stretch, visit }: Walk): Chore[] {
  const place = () =>
    db.queryOne<{ frontier: number; lap_at: number; lap_end: number }>(sql`
      insert into postrider.walks (name) values (${name}) on conflict (name) do update set name = excluded.name returning *`);
  const advance: Chore = {
    name,
    every: HOUR,
    async run(stretches) {
      const visited = await visit((await place()).frontier, stretch * (stretches || 1));
      if (!visited) return undefined;
      // The first part of a long stretch may be ready.
      if (visited.early) return stretches > 1 ? 1 : undefined;
      await db.query(sql`update postrider.walks set frontier = ${visited.last} where name = ${name}`);
      return Math.min(LONGEST, 2 * (stretches || 1));
    },
  };
  const lap: Chore = {
    name: `${name} lap`,
    every: HOUR,
    async run(wasted) {
      const { lap_at: after, lap_end: end } = await place();
      const visited = after < end ? await visit(after, stretch) : undefined;
      const next = visited ? sql`lap_at = ${visited.last}` : sql`lap_at = 0, lap_end = frontier`;
      await db.query(sql`update postrider.walks set ${next} where name = ${name}`);
      const waste = Math.max(0, wasted + (visited ? visited.kept - CREDIT * visited.removed : stretch));
      return waste < PATIENCE * stretch ? waste : undefined;
    },
  };
  return [advance, lap];
}
