/** One user's view of a `FairPool`. */
export interface Share {
  /** While this is set, it gets no more than its reserve, and all such users together leave a third of the pool. */
  restricted: boolean;
  /** The permit is given back when `work` ends, or earlier if it calls `release`. */
  run<T>(work: (release: () => void) => Promise<T>): Promise<T>;
}

interface Member {
  readonly share: Share;
  held: number;
  readonly waiting: (() => void)[];
}

/**
 * Shares a number of permits. Each user has a reserve that the others leave free, so that those whose work hangs
 * cannot take everything. A freed permit goes to the waiting user that holds the fewest.
 */
export class FairPool {
  readonly #size: number;
  readonly #members: Member[] = [];
  #free: number;
  #waiting = 0;

  constructor(size: number) {
    this.#size = size;
    this.#free = size;
  }

  join(): Share {
    const share: Share = {
      restricted: false,
      run: async (work) => {
        if (member.waiting.length === 0 && this.#mayTake(member)) this.#take(member);
        else await this.#wait(member);
        let holds = true;
        const release = (): void => {
          if (!holds) return;
          holds = false;
          member.held--;
          this.#free++;
          this.#handOn();
        };
        try {
          return await work(release);
        } finally {
          release();
        }
      },
    };
    const member: Member = { share, held: 0, waiting: [] };
    this.#members.push(member);
    return share;
  }

  #wait(member: Member): Promise<void> {
    this.#waiting++;
    return new Promise((resolve) => member.waiting.push(resolve));
  }

  #take(member: Member): void {
    member.held++;
    this.#free--;
  }

  #handOn(): void {
    while (this.#waiting > 0) {
      let next: Member | undefined;
      for (const member of this.#members) {
        if (member.waiting.length > 0 && member.held < (next?.held ?? Infinity) && this.#mayTake(member)) next = member;
      }
      if (!next) return;
      this.#take(next);
      this.#waiting--;
      // To the back, so that users who hold equally many take turns.
      this.#members.push(...this.#members.splice(this.#members.indexOf(next), 1));
      next.waiting.shift()?.();
    }
  }

  /** Beyond its reserve, a user must leave the others theirs, up to a third of the pool. */
  #mayTake(member: Member): boolean {
    if (this.#free === 0) return false;
    const reserve = Math.max(1, Math.floor(this.#size / (1.5 * this.#members.length)));
    const most = Math.floor(this.#size / 3);
    if (member.share.restricted) {
      const held = this.#members.reduce((sum, { share, held }) => sum + (share.restricted ? held : 0), 0);
      return member.held < reserve && held < this.#size - most;
    }
    if (member.held < reserve) return true;
    if (this.#free > most) return true;
    let unmet = 0;
    for (const { held } of this.#members) unmet += Math.max(0, reserve - held);
    return this.#free > Math.min(unmet, most);
  }
}
