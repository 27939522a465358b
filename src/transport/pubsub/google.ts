import { setTimeout as sleep } from 'node:timers/promises';
import type { ClientConfig, v1 } from '@google-cloud/pubsub';
import { backoffDelay } from '../../delivery/backoff.js';
import { once } from '../../support/async.js';
import { codeOf, PostriderError } from '../../support/errors.js';
import type { PubsubSettings } from './options.js';

export const INVALID_ARGUMENT = 3;
export const DEADLINE_EXCEEDED = 4;
export const NOT_FOUND = 5;
export const ALREADY_EXISTS = 6;
export const PERMISSION_DENIED = 7;
export const UNIMPLEMENTED = 12;

/** For every call but publishing and pulling. The client's own limit is ten minutes. */
export const CALL_TIMEOUT = 20_000;
const NEW_FOR = 60_000;
const WHILE_NEW = { min: 100, max: 2000 };

export interface Clients {
  readonly publisher: v1.PublisherClient;
  readonly subscriber: v1.SubscriberClient;
  readonly emulated: boolean;
}

interface RestCall {
  readonly method?: 'GET' | 'POST' | 'PATCH';
  readonly params?: Record<string, string>;
  readonly data?: object;
}

/** One project at Google: its resources' names, and the official clients, which load on first use. */
export class Google {
  readonly settings: PubsubSettings;
  #connect = once(() => this.#open());
  #opened: Promise<Clients> | undefined;

  constructor(settings: PubsubSettings) {
    this.settings = settings;
  }

  topicPath(name: string): string {
    return `projects/${this.settings.projectId}/topics/${this.settings.prefix}${name}`;
  }

  subscriptionPath(name: string): string {
    return `projects/${this.settings.projectId}/subscriptions/${this.settings.prefix}${name}`;
  }

  clients(): Promise<Clients> {
    this.#opened = this.#connect();
    return this.#opened;
  }

  /** False on the emulator, which has no IAM, Cloud Monitoring or Cloud Scheduler. */
  async hasRest(): Promise<boolean> {
    return this.settings.restEndpoint !== undefined || !(await this.clients()).emulated;
  }

  /** Calls another of Google's APIs with the client's credentials. */
  async rest<T>(api: string, path: string, call: RestCall = {}): Promise<T> {
    const { restEndpoint } = this.settings;
    const url = `${restEndpoint ? `${restEndpoint}/${api}` : `https://${api}.googleapis.com`}/${path}`;
    const { subscriber } = await this.clients();
    return (await subscriber.auth.request<T>({ url, timeout: CALL_TIMEOUT, ...call })).data;
  }

  async close(): Promise<void> {
    const opened = this.#opened;
    this.#opened = undefined;
    this.#connect = once(() => this.#open());
    const clients = await opened?.catch(() => undefined);
    await Promise.all([clients?.publisher.close(), clients?.subscriber.close()]);
  }

  async #open(): Promise<Clients> {
    const library = await import('@google-cloud/pubsub').catch((cause: unknown) => {
      if (codeOf(cause) !== 'ERR_MODULE_NOT_FOUND') throw cause;
      throw new PostriderError('misuse', 'pubsubTransport() needs its client: npm install @google-cloud/pubsub@5');
    });
    const { projectId, client } = this.settings;
    // The high-level client resolves the address. Its batching, ordering and leasing would work against ours.
    const pubsub = new library.PubSub({ ...(client as ClientConfig), projectId });
    const config = {
      ...(await pubsub.getClientConfig()),
      // Spares the emulator's users a search for credentials.
      ...(pubsub.isEmulator && { universeDomain: 'googleapis.com' }),
    } as ConstructorParameters<typeof v1.PublisherClient>[0];
    const publisher = new library.v1.PublisherClient(config);
    const subscriber = new library.v1.SubscriberClient(config);
    // Left to the first call, missing credentials would be an unhandled rejection.
    await Promise.all([publisher.initialize(), subscriber.initialize()]);
    return { publisher, subscriber, emulated: pubsub.isEmulator };
  }
}

/** For `catch`: turns one gRPC status into `undefined`. */
export function ignoring(code: number): (error: unknown) => undefined {
  return (error) => {
    if (codeOf(error) !== code) throw error;
    return undefined;
  };
}

/** Whether a call by gRPC or by REST answered that there is no such resource. */
export function isMissing(error: unknown): boolean {
  return codeOf(error) === NOT_FOUND || (error as { status?: unknown }).status === 404;
}

/** The same for a call that the caller may not make, or whose API is not enabled. */
export function isDenied(error: unknown): boolean {
  return codeOf(error) === PERMISSION_DENIED || (error as { status?: unknown }).status === 403;
}

/** Repeats work on a resource that may be new, since Google can answer for a while that it does not exist. */
export async function whileNew<T>(work: () => Promise<T>): Promise<T> {
  const end = performance.now() + NEW_FOR;
  for (let failures = 1; ; failures++) {
    try {
      return await work();
    } catch (error) {
      if (!isMissing(error) || performance.now() > end) throw error;
      await sleep(backoffDelay(WHILE_NEW, failures));
    }
  }
}

export function idOf(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}

interface WireTime {
  readonly seconds?: unknown;
  readonly nanos?: number | null;
}

/** A duration or an instant, as protobuf writes both. */
export function toWireTime(milliseconds: number): { seconds: number; nanos: number } {
  return { seconds: Math.floor(milliseconds / 1000), nanos: (milliseconds % 1000) * 1e6 };
}

export function fromWireTime(time: WireTime | null | undefined): number {
  return Number(time?.seconds ?? 0) * 1000 + Math.floor((time?.nanos ?? 0) / 1e6);
}
