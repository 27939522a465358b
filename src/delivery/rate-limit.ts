import sql from 'sql-template-tag';
import { call } from '../db/call.js';
import type { Database } from '../db/database.js';
import { checkInteger, checkKeys } from '../support/checks.js';
import { type Duration, SECOND, toTimeout } from '../support/duration.js';

export interface RateLimitOptions {
  /** The most events in any window of length `per`, over all processes. */
  readonly max: number;
  readonly per: Duration;
}

export interface Allowance {
  /** What the window had room for. */
  readonly room: number;
  /** Milliseconds until it has room for what was asked, or for one if nothing was. */
  readonly wait: number;
}

interface Grant extends Allowance {
  readonly granted: number;
  readonly until: number;
}

/**
 * One process's part in a limit. The database grants uses for a short time, and counts them as if all came at its end.
 * A busy process asks for twice what it used of its last grant, so a limit that is far off costs few statements.
 */
export class RateLimit {
  readonly name: string;
  readonly max: number;
  readonly per: number;
  #grant = { granted: 0, until: 0 };
  #left = 0;
  #validUntil = 0;
  #roundTrip = 0;
  #asking: Promise<Grant> | undefined;

  constructor(name: string, max: number, per: number) {
    this.name = name;
    this.max = max;
    this.per = per;
  }

  /** Uses `count` if this process has been granted that much already. */
  useSpare(count: number): boolean {
    if (count > this.#left || performance.now() > this.#validUntil) return false;
    this.#left -= count;
    return true;
  }

  /** Uses `count` if there is room for them all. With 0 it only looks. */
  async use(db: Database, count: number): Promise<Allowance> {
    if (count === 0) return this.#call(db, { count });
    // A grant that arrives too late is given back with the next request.
    while (!this.useSpare(count)) {
      if (this.#asking) await this.#asking;
      else {
        this.#asking = this.#ask(db, count).finally(() => {
          this.#asking = undefined;
        });
        const answer = await this.#asking;
        if (answer.granted === 0) return answer;
      }
    }
    return { room: count, wait: 0 };
  }

  async #ask(db: Database, count: number): Promise<Grant> {
    const askedAt = performance.now();
    const validFor = Math.max(Math.min(SECOND, this.per / 50), 3 * this.#roundTrip);
    const { granted, until } = this.#grant;
    const unused = this.#left;
    const spare = askedAt < this.#validUntil + validFor ? 2 * (granted - unused) : 0;
    this.#left = 0;
    const grant = await this.#call(db, { count, spare, valid_for: validFor, unused, unused_until: until });
    this.#grant = grant;
    this.#left = grant.granted;
    this.#validUntil = askedAt + validFor;
    this.#roundTrip = performance.now() - askedAt;
    return grant;
  }

  #call(db: Database, request: Record<string, number>): Promise<Grant> {
    const { name, max, per } = this;
    return db.queryOne<Grant>(sql`
      select o_room as room, o_wait as wait, o_granted as granted, o_until as until
      from ${call('use_rate', { name, max, per, ...request })}`);
  }
}

export function resolveRateLimit(field: string, name: string, options: RateLimitOptions): RateLimit {
  checkKeys(field, options, ['max', 'per']);
  const max = checkInteger(`${field}.max`, options.max, 1, 1_000_000);
  return new RateLimit(name, max, toTimeout(`${field}.per`, options.per));
}
