import assert from 'node:assert/strict';
import { storeHistory } from '../test/support/stored-history.js';
import { createFarm } from './farm.js';
import { execute, milliseconds } from './harness.js';

/** Events to a row of the log and of the attempts, as the relay and the sender write them under load. */
const PER_ROW = 25;

/** Seconds for two rounds of every chore, among handled events and an old ordered backlog a tenth as large. */
export function expiryAmong(events: number, expiring = 100_000) {
  return async (database: string): Promise<number[]> => {
    const { farm, event } = await createFarm(database, { webhook: true });
    farm.consume({ name: 'reader', events: [event] }, () => {});
    await farm.migrate();
    const query = (statement: string) => execute(database, statement);
    // The second round finds what the first has freed.
    const upkeep = async () => {
      for (let round = 0; round < 2; round++) {
        await query(`update postrider.chores set due_at = now()`);
        await farm.runDue({ budget: '10m' });
      }
    };
    const backlog = events / 10;
    const history = await storeHistory(query, { events, expiring, backlog, perRow: PER_ROW });
    // As it would have run while the store grew.
    await upkeep();
    await history.expire();
    await query('checkpoint');
    const time = await milliseconds(upkeep);
    const count = async (table: string) => (await query(`select count(*)::int from postrider.${table}`)).rows[0].count;
    const left = events - expiring;
    assert.deepEqual(
      [await count('messages'), await count('inbox'), await count('log'), await count('webhook_attempts')],
      [left + backlog, left, left / PER_ROW, left / PER_ROW],
    );
    return [time / 1000];
  };
}
