import { fsyncSync } from 'node:fs';
import { PGlite, type PGliteOptions } from '@electric-sql/pglite';
import { NodeFS } from '@electric-sql/pglite/nodefs';

interface EmscriptenModule {
  NODEFS: { stream_ops: { fsync?: (stream: { nfd?: number }) => number } };
}

/** Emscripten's file system has no `fsync`, and reports success for it all the same. */
class SyncedFs extends NodeFS {
  override async init(...[pglite, options]: Parameters<NodeFS['init']>): ReturnType<NodeFS['init']> {
    const addFsync = (module: unknown): void => {
      (module as EmscriptenModule).NODEFS.stream_ops.fsync = ({ nfd }) => {
        if (nfd !== undefined) fsyncSync(nfd);
        return 0;
      };
    };
    return super.init(pglite, { ...options, preRun: [...(options.preRun ?? []), addFsync] });
  }
}

/** Options under which a commit is on disk when it returns. As shipped, PGlite never syncs. */
export function durableOptions(folder: string): PGliteOptions {
  const syncing = PGlite.defaultStartParams.filter((parameter) => parameter !== '-F');
  // Filling each new log file with zeros first would double the log's writes, on the application's own thread.
  const log = ['-c', 'wal_sync_method=fsync', '-c', 'wal_init_zero=off'];
  return { fs: new SyncedFs(folder), startParams: [...syncing, ...log] };
}
