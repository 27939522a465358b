import timers from 'node:timers';

// An application's tests may replace the timers with ones that never run, before or after this file is loaded.
const { setImmediate } = timers;
let immediatesRun = false;
setImmediate(() => {
  immediatesRun = true;
});

/** Calls back once the event loop has dealt with all input that is ready, or at once if that may never be reported. */
export function afterThisTurn(callback: () => void): void {
  if (immediatesRun) setImmediate(callback);
  else callback();
}
