import { setImmediate as nextTurn } from 'node:timers/promises';
import { writerFor } from '../db/caller.js';
import type { Database } from '../db/database.js';
import { transactorOf } from '../db/transaction.js';
import type { Outbox } from '../outbox/outbox.js';
import { statementsOf } from '../outbox/statements.js';
import type { EncodedEmit } from '../outbox/versions.js';
import { finishesWithin } from '../support/async.js';

/** Milliseconds. A commit that takes longer holds up no other. */
const LONGEST_WAIT = 5;

/**
 * Stores a request's events, all or none, and resolves once they are committed. Requests that arrive while a commit
 * is under way share the next transaction.
 */
export function sharedCommit(db: Database, outbox: Outbox): (emits: readonly EncodedEmit[]) => Promise<void> {
  const transact = transactorOf(db);
  let last = Promise.resolve();
  let gathering: { requests: (readonly EncodedEmit[])[]; stored: Promise<void> } | undefined;

  async function store(emits: readonly EncodedEmit[]): Promise<void> {
    await transact(async (tx) => {
      for (const [text, values] of statementsOf(outbox.identity.source, emits)) await writerFor(tx)(text, values);
    });
    await outbox.afterCommit();
  }

  function gather(): NonNullable<typeof gathering> {
    const requests: (readonly EncodedEmit[])[] = [];
    const stored = finishesWithin(LONGEST_WAIT, last)
      .then(() => nextTurn())
      .then(() => {
        gathering = undefined;
        return store(requests.flat());
      });
    last = stored.catch(() => {});
    return { requests, stored };
  }

  return (emits) => {
    // A schedule key can be locked by the application's transaction, which must hold up only this request.
    if (emits.some(({ timing }) => timing)) return store(emits);
    gathering ??= gather();
    const { requests, stored } = gathering;
    requests.push(emits);
    // Another request may be to blame. Posted events have ids, so one that was committed after all is dropped as a repeat.
    return stored.catch((error: unknown) => (requests.length > 1 ? store(emits) : Promise.reject(error)));
  };
}
