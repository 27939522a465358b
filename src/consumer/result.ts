import type { Delivery, Outcome } from '../delivery/source.js';
import type { MakeWay } from '../delivery/worker.js';
import { type CloudEvent, envelopeIn } from '../event/envelope.js';
import type { Abortable } from '../support/async.js';

/** An event that is ready for the handler. */
export interface Received {
  readonly kind: 'received';
  /** Its key in the inbox. */
  readonly key: string;
  readonly event: CloudEvent;
  readonly delivery: Delivery;
}

export function timeOf({ event, delivery }: Received): number {
  return Date.parse(event.time) || delivery.publishedAt;
}

/** The same for a delivery that has not been decoded. */
export function timeOfDelivery({ message, publishedAt }: Delivery): number {
  return Date.parse(envelopeIn(message.body)?.time ?? '') || publishedAt;
}

export interface Failure {
  readonly kind: 'failure';
  readonly cause: unknown;
  /** No retry can help. */
  readonly permanent: boolean;
  readonly timedOut?: boolean;
  /** The handler was not called, so the inbox has not been asked whether this is a mere repeat. */
  readonly unclaimed?: true;
}

/** What became of a delivery. Only `decide.ts` turns a failure into an outcome. */
export type Result = Outcome | Failure;

/** A call that did not end alike for all of its events. Those in neither list are done. */
export interface Mixed {
  readonly kind: 'mixed';
  /** By inbox key. */
  readonly results: ReadonlyMap<string, Result>;
  /** They need another call. */
  readonly again: readonly Received[];
}

/** One step of handling. It gives a result for each delivery, in order, promptly once `stopped` aborts. */
export type Run = (deliveries: readonly Delivery[], stopped: Abortable, makeWay?: MakeWay) => Promise<Result[]>;
