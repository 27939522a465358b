import type { Database } from '../db/database.js';
import { survivors } from '../db/writers.js';
import { messageWriters } from '../delivery/queue/stored.js';

const LOOK_INTERVAL = 250;
const FULL_SWEEP_INTERVAL = 60_000;

/**
 * Where the relay's scan may begin. Removed rows stay in the index until vacuum, and an old snapshot holds vacuum
 * off, so a scan from zero gets ever slower. But a position below the last one relayed may belong to a transaction
 * that has not committed yet. The floor therefore passes a position only when all that were writing messages
 * after it was drawn have ended.
 */
export class ScanFloor {
  readonly #db: Database;
  #floor = 0;
  #highest = 0;
  /** No position up to this one can still appear. */
  #final = 0;
  #candidate: { readonly position: number; readonly writers: readonly string[] } | undefined;
  #lookedAt = 0;
  #sweptAt = performance.now();

  constructor(db: Database) {
    this.#db = db;
  }

  get position(): number {
    // In case the database was replaced under us, by a restore or a failover.
    if (performance.now() - this.#sweptAt > FULL_SWEEP_INTERVAL) this.reset();
    return this.#floor;
  }

  reset(): void {
    this.#floor = this.#highest = this.#final = 0;
    this.#candidate = undefined;
    this.#sweptAt = performance.now();
  }

  /** After a round that removed every visible row up to `last`; with `more`, it stopped there. */
  async advance(last: number | null, more: boolean): Promise<void> {
    this.#floor = Math.max(this.#floor, Math.min(this.#final, more ? (last ?? 0) : this.#final) + 1);
    this.#highest = Math.max(this.#highest, last ?? 0);
    if (this.#final < this.#highest && (more || performance.now() - this.#lookedAt > LOOK_INTERVAL)) {
      await this.#lookAtWriters();
    }
  }

  async #lookAtWriters(): Promise<void> {
    const writers = await messageWriters(this.#db);
    this.#lookedAt = performance.now();
    if (survivors(this.#candidate?.writers ?? [], writers).length > 0) return;
    this.#final = writers.length === 0 ? this.#highest : (this.#candidate?.position ?? this.#final);
    this.#candidate = { position: this.#highest, writers };
  }
}
