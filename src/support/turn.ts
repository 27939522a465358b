import { scheduler } from 'node:timers/promises';

/**
 * Calls back once the event loop has dealt with all input that is ready. Unlike `setImmediate`, this is left alone by
 * the fake timers of an application's tests, under which a held write would never be sent.
 */
export function afterThisTurn(callback: () => void): void {
  void scheduler.yield().then(callback);
}
