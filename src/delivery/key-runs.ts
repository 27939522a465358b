import type { Delivery } from './source.js';

/** After this many milliseconds, the rest of a run goes back to its queue, so that other keys get their turn. */
export const LONGEST_RUN = 1000;

/** The messages of a lease that share an ordering key, and so must be handled one after another. */
export class KeyRuns {
  /** Those that follow no other. */
  readonly first: Delivery[] = [];
  readonly #followers = new Map<Delivery, Delivery>();
  readonly #since = performance.now();

  /** Undefined if no two share a key. */
  static of(deliveries: readonly Delivery[]): KeyRuns | undefined {
    if (!deliveries.some(({ message }) => message.orderingKey)) return undefined;
    const runs = new KeyRuns();
    const lastOf = new Map<string | undefined, Delivery>();
    for (const delivery of deliveries) {
      const { orderingKey } = delivery.message;
      const last = lastOf.get(orderingKey);
      if (last) runs.#followers.set(last, delivery);
      else runs.first.push(delivery);
      if (orderingKey) lastOf.set(orderingKey, delivery);
    }
    return runs.#followers.size > 0 ? runs : undefined;
  }

  get goOn(): boolean {
    return performance.now() - this.#since < LONGEST_RUN;
  }

  after(delivery: Delivery): Delivery | undefined {
    return this.#followers.get(delivery);
  }
}
