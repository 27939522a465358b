import { readFile, rm, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { dirname } from 'node:path';
import { codeOf, PostriderError } from './errors.js';

const STALE_AFTER = 4000;
const WAIT_FOR_STALE = { retries: 24, factor: 1, minTimeout: 250 };

/** Locks `<path>.lock` for this process. The lock of a killed process is taken over within a few seconds. */
export async function lockPath(path: string, remedy: string, guarded = dirname(path)): Promise<() => Promise<void>> {
  const holderFile = `${path}.pid`;
  const inUse = (holder: string): PostriderError =>
    new PostriderError('unavailable', `${guarded} is in use by ${holder}. ${remedy}`);

  // A suspended or busy holder stops refreshing its lock, so staleness alone would let a second process in.
  const [host, pid] = (await readFile(holderFile, 'utf8').catch(() => '')).split(' ');
  if (host === hostname() && isAnotherLiveProcess(Number(pid))) {
    throw inUse(`process ${pid} (if that is now some other program, delete ${holderFile})`);
  }
  const { default: lockfile } = await import('proper-lockfile');
  const options = { realpath: false, stale: STALE_AFTER, retries: WAIT_FOR_STALE, onCompromised() {} };
  const unlock = await lockfile.lock(path, options).catch((error: unknown) => {
    throw codeOf(error) === 'ELOCKED' ? inUse('another process') : error;
  });
  await writeFile(holderFile, `${hostname()} ${process.pid}`);
  return async () => {
    await rm(holderFile, { force: true });
    await unlock().catch(() => {});
  };
}

function isAnotherLiveProcess(pid: number): boolean {
  try {
    return pid > 0 && pid !== process.pid && process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}
