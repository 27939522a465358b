import { PostriderError } from './errors.js';

/** Remembers the first success; a failure is tried again by the next call. */
export function once<T>(work: () => Promise<T>): () => Promise<T> {
  let result: Promise<T> | undefined;
  return () => {
    result ??= work().catch((error: unknown) => {
      result = undefined;
      throw error;
    });
    return result;
  };
}

/** What we need of an `AbortSignal`. */
export interface Abortable {
  readonly aborted: boolean;
  readonly reason: unknown;
  throwIfAborted(): void;
  addEventListener(type: 'abort', listener: () => void): void;
  removeEventListener(type: 'abort', listener: () => void): void;
}

export function timedOut(milliseconds: number): PostriderError {
  return new PostriderError('timeout', `timed out after ${milliseconds} ms`);
}

/** Stops waiting when the signal aborts. The work itself is abandoned, not cancelled. */
export function untilAborted<T>(work: Promise<T>, signal: Abortable | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    work.then(resolve, reject).then(() => signal.removeEventListener('abort', abort));
  });
}

/** Unlike `AbortSignal.timeout`, this holds the process open while it waits and leaves no timer behind. */
export async function withDeadline<T>(
  milliseconds: number,
  work: (signal: AbortSignal) => Promise<T>,
  controller: AbortController = new AbortController(),
): Promise<T> {
  const timer = setTimeout(() => controller.abort(timedOut(milliseconds)), milliseconds);
  try {
    return await work(controller.signal);
  } finally {
    clearTimeout(timer);
  }
}

/** Rejects with the code `timeout` if the work takes longer. */
export function within<T>(milliseconds: number, work: Promise<T>): Promise<T> {
  return withDeadline(milliseconds, (signal) => untilAborted(work, signal));
}

/** Waits for the work, or for the time to pass, and reports whether the work finished. */
export function finishesWithin(milliseconds: number, work: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, milliseconds, false);
    work.then(() => resolve(true), reject).then(() => clearTimeout(timer));
  });
}
