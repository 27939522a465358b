import type { Watch } from '../db/wakeups.js';
import type { Message } from '../event/message.js';

export interface Delivery {
  readonly message: Message;
  /** Unique within the source, and the same on every attempt. */
  readonly messageId: string;
  /** Milliseconds since 1970. */
  readonly publishedAt: number;
  /** One more than the failures so far. */
  readonly attempt: number;
  /** How often a holder vanished or lost its connection while it had this. That spends no attempt. */
  readonly interruptions: number;
}

export type Outcome =
  | { readonly kind: 'ack' }
  /** Not the message's fault, so no attempt is spent. */
  | { readonly kind: 'release'; readonly delay?: number; readonly interrupted?: boolean }
  /** Spends an attempt. */
  | { readonly kind: 'retry'; readonly delay: number }
  /** It is tried no more. With `holdsKey` it is parked in its queue, ahead of the rest of its key. */
  | { readonly kind: 'dead'; readonly holdsKey: boolean; readonly error: string; readonly attempts: number };

export const ACK: Outcome = { kind: 'ack' };
export const RELEASE: Outcome = { kind: 'release' };

export interface Settlement<Result extends Outcome = Outcome, Settled extends Delivery = Delivery> {
  readonly delivery: Settled;
  readonly outcome: Result;
}

/** The sole right, for a time, to a batch. It holds two messages of one key only for a reader that asked for runs. */
export interface Lease<Result extends Outcome = Outcome> {
  readonly deliveries: readonly Delivery[];
  /** Milliseconds that the lease lasts, from when it was taken or last extended. */
  readonly duration: number;
  /** False when the lease has passed to someone else. */
  extend(): Promise<boolean>;
  /** Settles some or all deliveries, one call at a time. False, with nothing changed, when the lease is lost. */
  settle(settlements: readonly Settlement<Result | Outcome>[]): Promise<boolean>;
}

export interface Taken<Result extends Outcome = Outcome> {
  readonly lease?: Lease<Result> | undefined;
  /** Milliseconds until more is due, if that is known: 0 means now. */
  readonly nextIn?: number | undefined;
}

/** Anything that leases out messages: a transport's subscription, or a queue of our own. */
export interface Source<Result extends Outcome = Outcome> {
  /** Returns at once, with at most `limit` messages. A key's run counts as one. */
  take(limit: number): Promise<Taken<Result>>;
  watch?(wake: () => void): Watch;
  /** For a source that pushes. It calls `deliver` as messages come in, whether or not the instance is started. */
  pushTo?(deliver: Deliver): void;
}

export type Deliver = (delivery: Delivery) => Promise<Outcome>;

export interface Backlog {
  /** Unacknowledged messages. It may include some that a filter will drop. */
  readonly messages: number;
  /** Milliseconds since the oldest was published; 0 with none. */
  readonly oldestAge: number;
  /** A long log was not read to its end, so both figures may include types that the reader does not take. */
  readonly atMost?: boolean | undefined;
  /** Says why a broker's share could not be learned. The figures are then only lower bounds. */
  readonly unknown?: string | undefined;
  /** Set while the broker's side of the subscription needs an operator, and says what to do. */
  readonly problem?: string | undefined;
}

export function addBacklogs(one: Backlog, other: Backlog): Backlog {
  return {
    messages: one.messages + other.messages,
    oldestAge: Math.max(one.oldestAge, other.oldestAge),
    atMost: one.atMost || other.atMost,
    unknown: one.unknown ?? other.unknown,
    problem: one.problem ?? other.problem,
  };
}

export function settleAll(lease: Lease, outcome: Outcome, deliveries = lease.deliveries): Promise<boolean> {
  return lease.settle(deliveries.map((delivery) => ({ delivery, outcome })));
}

/** Takes from two sources in turns, so that neither starves the other. After a failure, `one` goes first. */
export function alternating(one: Source['take'], other: Source['take']): Source['take'] {
  let otherFirst = false;
  return async (limit) => {
    const swapped = otherFirst;
    otherFirst = false;
    const first = await (swapped ? other : one)(limit);
    if (first.lease) {
      otherFirst = !swapped;
      return { lease: first.lease, nextIn: 0 };
    }
    const { lease, nextIn = Infinity } = await (swapped ? one : other)(limit);
    return { lease, nextIn: Math.min(first.nextIn ?? Infinity, nextIn) };
  };
}
