import { type Backoff, type BackoffOptions, DEFAULT_BACKOFF, resolveBackoff } from '../delivery/backoff.js';
import { type AddressPolicy, publicAddresses } from '../egress/address-policy.js';
import type { Resolver } from '../egress/dialer.js';
import { parseHttpUrl, parseProxyUrl } from '../egress/url.js';
import type { EventDefinition } from '../event/definition.js';
import { checkEventType } from '../event/fields.js';
import { checkChoice, checkFunction, checkInteger, checkKeys, isObject } from '../support/checks.js';
import { type Duration, toMilliseconds, toTimeout } from '../support/duration.js';
import { invalid } from '../support/errors.js';
import { type CatalogEntry, catalogEntryOf } from './catalog.js';
import { FORMATS, type WebhookFormat } from './types.js';

export interface WebhookOptions {
  /** Where customers reach this instance's HTTP routes. It is the issuer of our tokens. */
  readonly publicUrl: string | undefined;
  /** Any text of 32 characters or more. It encrypts the signing keys in the database. */
  readonly encryptionKey: string | undefined;
  /** Other keys that may have encrypted what is stored. `migrate()` and `start()` move it to `encryptionKey`. */
  readonly previousEncryptionKeys?: readonly string[];
  /** The webhook types of producers that do not share this database: definitions, or names. */
  readonly catalog?: readonly (string | Pick<EventDefinition, 'type' | 'description' | 'webhook' | 'examples'>)[];
  /** Default: `pubsub`. */
  readonly defaultFormat?: WebhookFormat;
  /** CIDR ranges that endpoints may be in although they are not public. Loopback among them may use plain HTTP. */
  readonly allowAddresses?: readonly string[];
  /** A forward proxy for all deliveries, such as `http://user:password@proxy.internal:3128`. */
  readonly proxy?: string | undefined;
  /** The deadline of one delivery. Default: 15 s. */
  readonly timeout?: Duration;
  /** Requests at one time to one subscription, from each process. Default: 32. */
  readonly concurrency?: number;
  /** Requests at one time to all subscriptions, from each process. Default: 4,096. */
  readonly maxRequests?: number;
  /** The wait between attempts, which doubles. Default: 10 s to 600 s. */
  readonly backoff?: BackoffOptions;
  /** How long an endpoint may fail before it is paused, and one event before it is given up. Default: 24 h. */
  readonly pauseAfter?: Duration;
  /** How long work waits for a paused or a pull subscription. Default: 30 days. */
  readonly backlogRetention?: Duration;
  /** Default: 30 days. */
  readonly failureRetention?: Duration;
  /** Default: 7 days. */
  readonly successRetention?: Duration;
  /** How long a pulled message waits for its acknowledgement. Default: 60 s. */
  readonly ackDeadline?: Duration;
  /** For each organization. Default: 100. */
  readonly maxSubscriptions?: number;
  /** Calls of `test`, `redeliver` and `backfill` a minute, for each organization. Default: 60. */
  readonly manualSendsPerMinute?: number;
  /** Stands in for the system's DNS lookup. */
  readonly resolve?: Resolver;
}

export interface WebhookSettings {
  readonly issuer: string;
  /** The one that encrypts comes first. */
  readonly encryptionKeys: readonly string[];
  readonly catalog: readonly CatalogEntry[];
  readonly defaultFormat: WebhookFormat;
  readonly policy: AddressPolicy;
  readonly proxy: URL | undefined;
  readonly timeout: number;
  readonly concurrency: number;
  readonly maxRequests: number;
  readonly backoff: Backoff;
  readonly pauseAfter: number;
  readonly backlogRetention: number;
  readonly failureRetention: number;
  readonly successRetention: number;
  readonly ackDeadline: number;
  readonly maxSubscriptions: number;
  readonly manualSendsPerMinute: number;
  readonly resolve: Resolver | undefined;
}

const OPTIONS: readonly (keyof WebhookOptions)[] = [
  'publicUrl',
  'encryptionKey',
  'previousEncryptionKeys',
  'catalog',
  'defaultFormat',
  'allowAddresses',
  'proxy',
  'timeout',
  'concurrency',
  'maxRequests',
  'backoff',
  'pauseAfter',
  'backlogRetention',
  'failureRetention',
  'successRetention',
  'ackDeadline',
  'maxSubscriptions',
  'manualSendsPerMinute',
  'resolve',
];
const MIN_KEY_LENGTH = 32;

export function resolveWebhooks(options: WebhookOptions): WebhookSettings {
  checkKeys('webhooks', options, OPTIONS);
  const publicUrl = parseHttpUrl('webhooks.publicUrl', options.publicUrl);
  if (publicUrl.href.includes('?')) throw invalid('webhooks.publicUrl', 'must not have a query');
  const { previousEncryptionKeys = [], manualSendsPerMinute = 60 } = options;
  if (!Array.isArray(previousEncryptionKeys)) throw invalid('webhooks.previousEncryptionKeys', 'must be a list');
  if (options.resolve !== undefined) checkFunction('webhooks.resolve', options.resolve);
  return {
    issuer: publicUrl.href.replace(/\/+$/, ''),
    encryptionKeys: [
      checkEncryptionKey('webhooks.encryptionKey', options.encryptionKey),
      ...previousEncryptionKeys.map((key) => checkEncryptionKey('each of webhooks.previousEncryptionKeys', key)),
    ],
    catalog: checkCatalog(options.catalog ?? []),
    defaultFormat: checkChoice('webhooks.defaultFormat', options.defaultFormat ?? 'pubsub', FORMATS),
    policy: publicAddresses('webhooks.allowAddresses', options.allowAddresses ?? []),
    proxy: parseProxyUrl('webhooks.proxy', options.proxy),
    timeout: toTimeout('webhooks.timeout', options.timeout ?? '15s'),
    concurrency: checkInteger('webhooks.concurrency', options.concurrency ?? 32, 1, 1000),
    maxRequests: checkInteger('webhooks.maxRequests', options.maxRequests ?? 4096, 8, 100_000),
    backoff: resolveBackoff('webhooks.backoff', options.backoff, DEFAULT_BACKOFF),
    pauseAfter: toMilliseconds('webhooks.pauseAfter', options.pauseAfter ?? '24h'),
    backlogRetention: toMilliseconds('webhooks.backlogRetention', options.backlogRetention ?? '30d'),
    failureRetention: toMilliseconds('webhooks.failureRetention', options.failureRetention ?? '30d'),
    successRetention: toMilliseconds('webhooks.successRetention', options.successRetention ?? '7d'),
    ackDeadline: toTimeout('webhooks.ackDeadline', options.ackDeadline ?? '60s'),
    maxSubscriptions: checkInteger('webhooks.maxSubscriptions', options.maxSubscriptions ?? 100, 1, 100_000),
    manualSendsPerMinute: checkInteger('webhooks.manualSendsPerMinute', manualSendsPerMinute, 1, 100_000),
    resolve: options.resolve,
  };
}

function checkEncryptionKey(field: string, value: unknown): string {
  // A key read from a file or a secret store often gains a line end.
  const key = typeof value === 'string' ? value.trim() : '';
  if (key.length >= MIN_KEY_LENGTH) return key;
  throw invalid(
    field,
    `must be text of ${MIN_KEY_LENGTH} characters or more, such as the output of "openssl rand -hex 32"`,
  );
}

/** Internal events are left out, so that a producer's whole list of definitions can be passed. */
function checkCatalog(given: NonNullable<WebhookOptions['catalog']>): CatalogEntry[] {
  if (!Array.isArray(given)) throw invalid('webhooks.catalog', 'must be a list of event definitions or types');
  const entries = given
    .map((entry): Record<string, unknown> => (isObject(entry) ? entry : { type: entry }))
    .map((entry) => ({
      ...entry,
      type: checkEventType('each of webhooks.catalog', entry.type),
      internal: entry.webhook === false,
    }));
  return entries.filter(({ internal }) => !internal).map(catalogEntryOf);
}
