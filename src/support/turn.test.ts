import timers from 'node:timers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';

async function load() {
  vi.resetModules();
  const { afterThisTurn } = await import('./turn.js');
  await nextTurn();
  return afterThisTurn;
}

const stopTimers = () => vi.spyOn(timers, 'setImmediate').mockImplementation(() => {});

test('a callback waits for the end of the turn, even if a test has stopped the timers since', async () => {
  const afterThisTurn = await load();
  const stopped = stopTimers();
  const callback = vi.fn();
  afterThisTurn(callback);
  stopped.mockRestore();
  expect(callback).not.toHaveBeenCalled();
  await nextTurn();
  expect(callback).toHaveBeenCalledOnce();
});

test('a callback runs at once if the timers were stopped when the package was loaded', async () => {
  const stopped = stopTimers();
  const afterThisTurn = await load();
  stopped.mockRestore();
  const callback = vi.fn();
  afterThisTurn(callback);
  expect(callback).toHaveBeenCalledOnce();
});
