import { version } from 'uuid';
import { expect, onTestFinished, test, vi } from 'vitest';
import { newEventId } from './new-id.js';

test('ids are distinct UUIDv7s that rise, also when the clock stands still or goes back', () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  const ids = [5, 0, -60_000, 60_001].flatMap((step) => {
    vi.setSystemTime(Date.now() + step);
    return Array.from({ length: 600 }, newEventId);
  });
  expect(ids).toEqual(ids.toSorted());
  expect(new Set(ids.map((id) => id.slice(-10))).size).toBe(2400);
  expect(new Set(ids.map((id) => version(id)))).toEqual(new Set([7]));
});
