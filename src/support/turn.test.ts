import { mock } from 'node:test';
import { expect, test, vi } from 'vitest';

const FAKES = {
  'node:test': { start: () => mock.timers.enable(), stop: () => mock.timers.reset() },
  vitest: { start: () => vi.useFakeTimers(), stop: () => vi.useRealTimers() },
};

test.each(Object.keys(FAKES))('a callback waits for the end of the turn, under the fake timers of %s', async (name) => {
  const order = [];
  FAKES[name].start();
  try {
    vi.resetModules();
    const { afterThisTurn } = await import('./turn.js');
    const called = new Promise((resolve) => afterThisTurn(() => resolve(order.push('callback'))));
    process.nextTick(() => order.push('tick'));
    await called;
  } finally {
    FAKES[name].stop();
  }
  expect(order).toEqual(['tick', 'callback']);
});
