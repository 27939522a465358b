import { LRUCache } from 'lru-cache';
import { MINUTE, SECOND } from '../support/duration.js';
import { ALGORITHM, type SigningKeys, TOKEN_LIFETIME } from './signing-keys.js';

/** Room for a slow request and a receiver's fast clock. */
const RENEW_BEFORE_EXPIRY = 10 * MINUTE;
const MAX_CACHED = 20_000;

interface Token {
  readonly generation: number;
  /** By `Date.now()`. */
  readonly renewAt: number;
  readonly token: Promise<string>;
}

/** OIDC tokens with the claims of Google's. A signature costs as much as fifty deliveries, so each is reused. */
export class Tokens {
  readonly #issuer: string;
  readonly #email: string;
  readonly #keys: SigningKeys;
  readonly #byAudience = new LRUCache<string, Token>({ max: MAX_CACHED });

  constructor(keys: SigningKeys, issuer: string, email: string) {
    this.#keys = keys;
    this.#issuer = issuer;
    this.#email = email;
  }

  /** Rejects if that key cannot sign. */
  async prepare(generation: number): Promise<void> {
    await this.#keys.get(generation);
  }

  for(audience: string, generation: number): Token {
    // The process's clock, not the database's: the receiver compares it with its own.
    const now = Date.now();
    const cached = this.#byAudience.get(audience);
    if (cached?.generation === generation && now < cached.renewAt) return cached;
    const token = this.#sign(audience, generation, now);
    const made = { generation, renewAt: now + TOKEN_LIFETIME - RENEW_BEFORE_EXPIRY, token };
    this.#byAudience.set(audience, made);
    token.catch(() => this.#byAudience.delete(audience));
    return made;
  }

  async #sign(audience: string, generation: number, now: number): Promise<string> {
    const [{ SignJWT }, key] = await Promise.all([import('jose'), this.#keys.get(generation)]);
    const issuedAt = Math.floor(now / SECOND);
    return new SignJWT({ azp: this.#email, email: this.#email, email_verified: true })
      .setProtectedHeader({ alg: ALGORITHM, kid: key.id, typ: 'JWT' })
      .setIssuer(this.#issuer)
      .setSubject(this.#email)
      .setAudience(audience)
      .setIssuedAt(issuedAt)
      .setExpirationTime(issuedAt + TOKEN_LIFETIME / SECOND)
      .sign(key.privateKey);
  }
}
