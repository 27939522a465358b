import { randomUUID } from 'node:crypto';
import sql from 'sql-template-tag';
import type { Runtime } from '../runtime.js';
import { checkPattern } from '../support/checks.js';
import { DAY, MINUTE } from '../support/duration.js';
import { describeError } from '../support/errors.js';
import type { Vault } from '../webhooks/vault.js';
import type { Caller } from './auth.js';
import { digestOf } from './digest.js';
import type { Answer } from './exchange.js';
import { Problem, toProblem } from './problem.js';

interface KeyedRequest {
  readonly key: string;
  readonly caller: Caller;
  /** All that makes it this request and no other. */
  readonly parts: readonly string[];
  /** Doing it twice has the effect of doing it once, so it may be run again after a crash. */
  readonly repeatable: boolean;
  /** Its answer can hold a secret. */
  readonly secret: boolean;
}

interface Stored {
  readonly fingerprint: string;
  readonly running: boolean;
  readonly status: number | null;
  readonly answer: string;
  readonly sealed: boolean;
}

const KEPT = DAY;
const CLAIM = MINUTE;
const RETRY_SOON = { 'retry-after': '1' };

/** Runs a request at most once for each caller and `Idempotency-Key`, and repeats its answer. */
export class IdempotencyKeys {
  readonly #runtime: Runtime;
  readonly #vault: Vault | undefined;

  /** Only the registry's routes answer with secrets, so there is a vault wherever one is needed. */
  constructor(runtime: Runtime, vault: Vault | undefined) {
    this.#runtime = runtime;
    this.#vault = vault;
  }

  async run(request: KeyedRequest, work: () => Promise<Answer>): Promise<Answer> {
    const { db, identity, logger } = this.#runtime;
    const { caller, repeatable, secret } = request;
    const key = checkPattern('Idempotency-Key', request.key, /^[ -~]{1,255}$/, '1 to 255 ASCII characters');
    const digest = digestOf(identity.source, caller.role, 'organization' in caller ? caller.organization : '', key);
    // With the key, which is not stored, since a body can hold secrets that a plain hash would let one guess.
    const fingerprint = digestOf(key, ...request.parts);
    const claim = randomUUID();
    const claimed = await db.query(sql`
      insert into postrider.idempotency_keys as k (digest, fingerprint, claim, claimed_until, expires_at)
      values (${digest}, ${fingerprint}, ${claim},
        postrider.now() + postrider.milliseconds(${CLAIM}), postrider.now() + postrider.milliseconds(${KEPT}))
      on conflict (digest) do update
      set fingerprint = excluded.fingerprint, claim = excluded.claim, claimed_until = excluded.claimed_until,
        expires_at = excluded.expires_at, status = null, answer = null, sealed = null
      where k.expires_at <= postrider.now()
        or (${repeatable} and k.status is null and k.claimed_until <= postrider.now() and k.fingerprint = excluded.fingerprint)
      returning 1`);
    if (claimed.length === 0) return this.#replay(digest, fingerprint);

    const ours = sql`digest = ${digest} and claim = ${claim}`;
    // The caller is owed the outcome of the work, whatever becomes of our note of it.
    const unsaved = (error: unknown): void =>
      logger.warn({ error: describeError(error) }, 'could not save the outcome for an idempotency key');
    const answer = await work().catch(async (error: unknown) => {
      // A refused request did nothing, so its key is free again. After a failure, nobody knows.
      const statement =
        toProblem(error).status < 500
          ? sql`delete from postrider.idempotency_keys where ${ours}`
          : sql`update postrider.idempotency_keys set claimed_until = postrider.now() where ${ours}`;
      await db.query(statement).catch(unsaved);
      throw error;
    });
    const text = secret ? await (this.#vault as Vault).seal(answer.body) : answer.body;
    await db
      .query(sql`
        update postrider.idempotency_keys set status = ${answer.status}, answer = ${text}, sealed = ${secret} where ${ours}`)
      .catch(unsaved);
    return answer;
  }

  async #replay(digest: string, fingerprint: string): Promise<Answer> {
    const [stored] = await this.#runtime.db.query<Stored>(sql`
      select fingerprint, claimed_until > postrider.now() as running, status, answer, sealed
      from postrider.idempotency_keys where digest = ${digest}`);
    if (stored && stored.fingerprint !== fingerprint) {
      throw new Problem(422, 'idempotency_key_reused', 'This Idempotency-Key was used for a different request');
    }
    if (!stored || (stored.status === null && stored.running)) {
      throw new Problem(409, 'in_progress', 'A request with this Idempotency-Key is under way. Try again', RETRY_SOON);
    }
    if (stored.status === null) {
      const remedy = 'Check whether it took effect, and if it did not, send it with a new key';
      throw new Problem(409, 'outcome_unknown', `The request with this Idempotency-Key was cut short. ${remedy}`);
    }
    const body = stored.sealed ? await this.#vault?.open(stored.answer, 'The answer').catch(() => {}) : stored.answer;
    if (body === undefined) {
      const cause = "its answer cannot be repeated, because the platform's encryption key has changed";
      throw new Problem(409, 'answer_lost', `The request with this Idempotency-Key succeeded, but ${cause}`);
    }
    return { status: stored.status, body, replayed: true };
  }
}
