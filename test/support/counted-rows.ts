import pg from 'pg';
import { onTestFinished } from 'vitest';

const EXPLAIN = {
  log_min_duration: 0,
  log_analyze: 'on',
  log_nested_statements: 'on',
  log_level: 'notice',
  log_format: 'json',
};
const OPTIONS = Object.entries(EXPLAIN).map(([name, value]) => `-c auto_explain.${name}=${value}`);

function rowsIn(step) {
  const rows = step['Actual Rows'] + (step['Rows Removed by Filter'] ?? 0) + (step['Rows Removed by Join Filter'] ?? 0);
  return (step.Plans ?? []).reduce((sum, below) => sum + rowsIn(below), rows * step['Actual Loops']);
}

/** A pool of one connection. `rowsFor(work)` counts the rows that go through the steps of its plans, in functions too. */
export function countingPool(url) {
  const pool = new pg.Pool({
    connectionString: url,
    max: 1,
    options: `-c session_preload_libraries=auto_explain ${OPTIONS.join(' ')}`,
  });
  pool.on('error', () => {});
  onTestFinished(() => pool.end());
  let rows = 0;
  pool.on('connect', (client) =>
    client.on('notice', ({ message = '' }) => {
      if (message.startsWith('duration:')) rows += rowsIn(JSON.parse(message.slice(message.indexOf('{'))).Plan);
    }),
  );
  async function rowsFor(work) {
    const before = rows;
    await (typeof work === 'string' ? pool.query(work) : work());
    return rows - before;
  }
  return { pool, rowsFor };
}
