const MAX_TAKE = 1000;
/** Milliseconds of work to keep in hand, so that a handler never waits for the database. */
const LOOK_AHEAD = 250;
const MAX_HELD_CHARACTERS = 16 * 2 ** 20;
const SMOOTHING = 0.1;

/** How much a worker should take: large batches for fast handlers, and no more than it can start for slow ones. */
export class Prefetch {
  readonly #worker: { readonly concurrency: number; readonly groupSize: number };
  #duration: number | undefined;
  #heldCharacters = 0;
  #inRuns = false;

  constructor(worker: { readonly concurrency: number; readonly groupSize: number }) {
    this.#worker = worker;
  }

  get heldCharacters(): number {
    return this.#heldCharacters;
  }

  observe(milliseconds: number): void {
    const average = this.#duration ?? milliseconds;
    this.#duration = average + SMOOTHING * (milliseconds - average);
  }

  /** Whether the latest lease has several messages of one key. */
  observeRuns(inRuns: boolean): void {
    this.#inRuns = inRuns;
  }

  forget(): void {
    this.#duration = undefined;
  }

  hold(characters: number): void {
    this.#heldCharacters += characters;
  }

  /** Messages to take now, given the groups in hand; 0 until a take is worth its round trip. */
  room(running: number, waiting: number): number {
    if (waiting > 0 && this.#heldCharacters > MAX_HELD_CHARACTERS) return 0;
    const { concurrency, groupSize } = this.#worker;
    const maxAhead = Math.ceil((groupSize === 1 ? 2 * MAX_TAKE : MAX_TAKE) / groupSize);
    const paceAllows = this.#duration === undefined ? 0 : (concurrency * LOOK_AHEAD) / this.#duration;
    const ahead = Math.min(maxAhead, Math.floor(paceAllows));
    const groups = concurrency + ahead - running - waiting;
    if (groups < Math.max(1, ahead / 2)) return 0;
    const most = Math.max(MAX_TAKE, groupSize);
    // A lease of runs is one group after another. With half of the keys in each, two leases are worked on at once.
    return Math.min(groups * groupSize, this.#inRuns && concurrency > 1 ? Math.ceil(most / 2) : most);
  }
}
