import { expect, test, vi } from 'vitest';
import { testDatabase } from '../../test/support/database.js';
import { instance } from '../../test/support/instance.js';
import { RateLimit } from './rate-limit.js';

const HOUR = 3_600_000;

async function setUp(max, per = HOUR) {
  const database = await testDatabase();
  await instance(database).migrate();
  /** Uses one at a time until it is refused, and returns how many it got. */
  async function drain(limit, most = Infinity) {
    let used = 0;
    while (used < most && (await limit.use(database.db, 1)).room > 0) used++;
    return used;
  }
  return { database, drain, process: () => new RateLimit('limit', max, per) };
}

test('a limit that is far off costs few statements', async () => {
  const { database, drain, process } = await setUp(100_000);
  const query = vi.spyOn(database.db, 'query');
  expect(await drain(process(), 2000)).toBe(2000);
  expect(query.mock.calls.length).toBeLessThan(20);
});

test('busy processes together get all of a limit, and no more', async () => {
  const { drain, process } = await setUp(500);
  const [one, other] = [process(), process()];
  const used = await Promise.all([one, one, one, other, other].map((limit) => drain(limit)));
  expect(used.reduce((sum, count) => sum + count)).toBe(500);
});

test('what was granted ahead lapses, and is given back', async () => {
  const { drain, process } = await setUp(500);
  const limit = process();
  await drain(limit, 20);
  expect(limit.useSpare(1)).toBe(true);
  const now = vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 60_000);
  const lapsed = !limit.useSpare(1);
  const rest = await drain(limit);
  now.mockRestore();
  expect([lapsed, rest]).toEqual([true, 479]);
});

test('a window that was filled while the clock was fast does not last that much longer', async () => {
  const { database, drain, process } = await setUp(3, 60_000);
  await database.advance('1h');
  await drain(process());
  await database.resetClock();
  expect(await drain(process())).toBe(0);
  await database.advance('61s');
  expect(await drain(process())).toBe(3);
});
