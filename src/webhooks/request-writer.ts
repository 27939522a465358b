import type { Delivery } from '../delivery/source.js';
import type { EgressRequest } from '../egress/client.js';
import { parseSecret, signatureHeaders } from '../egress/standard-signature.js';
import { memberText } from '../event/json-text.js';
import type { Message } from '../event/message.js';
import { isTest } from './events.js';
import { ACKNOWLEDGING, pushBodyWriter } from './push-body.js';
import type { Registry } from './registry.js';
import type { Target } from './target.js';
import type { Tokens } from './tokens.js';

/** Writes one subscription's requests in its format, and reads the replies. */
export interface RequestWriter {
  request(delivery: Delivery): EgressRequest | Promise<EgressRequest>;
  accepts(status: number): boolean;
  /** An endpoint may echo our request, and history must not show the extra headers or a token. */
  redact(excerpt: string): string;
}

/** A shorter value is no secret, and would blank out parts of words. */
const MIN_REDACTED = 6;

/** True if a writer made for one would not do for the other. */
export function sendsDifferently(one: Target, other: Target): boolean {
  return (
    one.revision !== other.revision ||
    one.generation !== other.generation ||
    one.previous_secrets.length !== other.previous_secrets.length
  );
}

/** Rejects if the signing key, or the subscription's secret or headers, cannot be read. */
export async function requestWriterFor(
  { vault, identity }: Registry,
  tokens: Tokens,
  target: Target,
): Promise<RequestWriter> {
  const { origin, pathname, search } = new URL(target.url);
  const path = pathname + search;
  const extra: string[] = target.headers ? JSON.parse(await vault.open(target.headers, 'The extra headers')) : [];
  const common = ['user-agent', 'Postrider', ...extra];
  const hidden = extra.filter((text, index) => index % 2 === 1 && text.length >= MIN_REDACTED);
  const redact = (excerpt: string): string =>
    hidden
      .reduce((text, value) => text.replaceAll(value, '***'), excerpt)
      .replace(/\bBearer eyJ[\w.-]+/g, 'Bearer ***');

  if (target.format === 'pubsub') {
    // Found out here it parks the subscription once. Found out in a request, it would fail every event every second.
    await tokens.prepare(target.generation);
    const bodyOf = pushBodyWriter(identity.namespace, target.id, target.ordered);
    let current: { headers: string[]; renewAt: number } | undefined;
    return {
      redact,
      accepts: (status) => ACKNOWLEDGING.has(status),
      request(delivery) {
        const body = bodyOf(delivery);
        if (current && Date.now() < current.renewAt) return { origin, path, headers: current.headers, body };
        const { token, renewAt } = tokens.for(target.audience, target.generation);
        return token.then((text) => {
          const headers = ['content-type', 'application/json', 'authorization', `Bearer ${text}`, ...common];
          current = { headers, renewAt };
          return { origin, path, headers, body };
        });
      },
    };
  }

  const secrets = [await vault.open(target.secret as string, 'The secret')];
  // Rotating is the remedy for a secret that is lost, so the lost one must not hold up the new.
  for (const { stored } of target.previous_secrets.toReversed()) {
    secrets.push(...(await vault.open(stored, 'A previous secret').then(Array.of<string>, () => [])));
  }
  const dataAlone = target.payload === 'data';
  const contentType = dataAlone ? 'application/json' : target.content_type;
  const keys = secrets.map((secret) => parseSecret('The secret', secret));
  return {
    redact,
    accepts: (status) => status >= 200 && status < 300,
    request({ message }) {
      const body = dataAlone ? dataOf(message) : message.body;
      const signature = signatureHeaders(keys, webhookIdOf(message), body);
      const headers = ['content-type', contentType, ...common, ...signature];
      if (target.svix_headers)
        headers.push(...signature.map((text, index) => (index % 2 ? text : text.replace('webhook', 'svix'))));
      if (isTest(message)) headers.push('webhook-test', 'true');
      return { origin, path, headers, body };
    },
  };
}

/** What a stranger published need not be a CloudEvent, and then goes whole. */
function dataOf({ body }: Message): string {
  try {
    return memberText(body, 'data') ?? body;
  } catch {
    return body;
  }
}

/**
 * Receivers drop repeats by this, and two systems may choose one event id. A header holds only ASCII, and a dot
 * would blur the parts of what is signed.
 */
function webhookIdOf({ source, id }: Message): string {
  return encodeURI(`${source.slice(source.lastIndexOf('/') + 1)}:${id}`).replaceAll('.', '%2E');
}
