import sql from 'sql-template-tag';
import type { Database } from '../../db/database.js';

/** Notes which ids each stretch of a long queue holds, so that a search for a few of them reads only those stretches. */
export async function extendSpans(db: Database): Promise<void> {
  while ((await db.queryOne<{ more: boolean }>(sql`select postrider.extend_spans() as more`)).more);
}
