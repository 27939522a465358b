import { onTestFinished, vi } from 'vitest';
import { Database } from '../../src/db/database.js';

/** Stops the process's timers, so that only statements and notifications lead to more statements, and counts those. */
export function stoppedTimers() {
  const spies = [vi.spyOn(Database.prototype, 'query'), vi.spyOn(Database.prototype, 'borrow')];
  const [query] = spies;
  const { setTimeout: realTimeout } = globalThis;
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] });
  onTestFinished(() => {
    vi.useRealTimers();
    for (const spy of spies) spy.mockRestore();
  });
  async function statementsOf(work) {
    for (const spy of spies) spy.mockClear();
    await work();
    const results = () => spies.flatMap(({ mock }) => mock.results.map(({ value }) => value));
    for (let seen = -1; seen < results().length; ) {
      seen = results().length;
      await Promise.allSettled(results());
      await new Promise((resolve) => realTimeout(resolve, 20));
    }
    return query.mock.calls.length;
  }
  async function during(milliseconds, step) {
    let statements = 0;
    for (let passed = 0; passed < milliseconds; passed += step)
      statements += await statementsOf(() => vi.advanceTimersByTime(step));
    return statements;
  }
  return { statementsOf, during };
}
