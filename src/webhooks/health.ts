// The rules for an endpoint, whoever sends to it. Times are milliseconds since 1970 on the database's clock.

/** Different events that must fail, with no success between, before an endpoint is taken for down. */
export const DOWN_AFTER = 10;

/** The share of `pauseAfter` for which a success is recent: an hour, by default. */
const RECENT_SHARE = 1 / 24;

export interface EndpointHealth {
  /** The owner resumed it or changed how it is reached, so what came before says nothing. */
  readonly resetAt?: number | undefined;
  readonly acceptedAt?: number | undefined;
  readonly failing?: Failing | undefined;
  /** Nothing is sent before this. */
  readonly heldUntil?: number | undefined;
  /** The part of that hold for which the endpoint itself asked. */
  readonly retryAfter?: number | undefined;
}

/** The failures since the latest success. */
interface Failing {
  readonly since: number;
  readonly lastAt: number;
  /** From the first to the last, less our own outages. */
  readonly duration: number;
  /** Different events among them. */
  readonly events: number;
  /** Set while the endpoint is taken for down, and gets one trial request at a time. It counts those that failed. */
  readonly trials?: number | undefined;
  /** Trial requests that are counted apart, as they only showed that one more event may be to blame. */
  readonly searches?: number | undefined;
}

export interface FailingEvent {
  /** In the subscription's queue. */
  readonly position: number;
  readonly since: number;
  /** Less our own outages. */
  readonly duration: number;
  /** It and at least `DOWN_AFTER - 1` others have failed, and wait. */
  readonly amongMany: boolean;
}

export type Observation =
  | { readonly kind: 'accepted'; readonly at: number }
  /**
   * A request failed. `gone`: with a 410. `rejected`: with a 4xx that may be down to the event. `crashed`: with a 5xx
   * that may be. `holdFor`: the endpoint asked to be left alone that long.
   */
  | {
      readonly kind: 'refused';
      readonly at: number;
      readonly event?: FailingEvent;
      readonly gone?: boolean;
      readonly rejected?: boolean;
      readonly crashed?: boolean;
      readonly holdFor?: number;
    }
  /** A sender that does not report its successes gave an event back. That alone says nothing of the endpoint. */
  | { readonly kind: 'returned'; readonly at: number; readonly event: FailingEvent };

export type Action =
  | { readonly kind: 'pause'; readonly reason: 'failing' | 'gone' }
  | { readonly kind: 'giveUp'; readonly position: number }
  /** Despite the hold, each event that has never been tried is sent once. */
  | { readonly kind: 'tryUntried' }
  /** Nothing is sent before that time, which may have passed. */
  | { readonly kind: 'hold'; readonly until: number };

export interface HealthRules {
  readonly pauseAfter: number;
  /** Failures are never further apart than this. The rest of a longer gap was an outage of ours. */
  readonly longestGap: number;
  /** The wait after that many failed trial requests. */
  trialDelay(trials: number): number;
  /** The wait after a trial request in which the endpoint crashed on an event that it had never seen. */
  readonly searchDelay: number;
}

/**
 * An event that began to fail before the endpoint last accepted another is to blame itself, and is given up when its
 * time is over. Any other failure counts against the endpoint, first towards trial requests and then towards a pause,
 * which keeps every event. An endpoint that only rejects is up, so the events behind the rejected ones still get a try.
 * One that crashes may be down, so those behind get theirs one at a time, at a steady pace.
 */
export function nextHealth(
  before: EndpointHealth,
  observations: readonly Observation[],
  now: number,
  rules: HealthRules,
): { health: EndpointHealth; actions: Action[] } {
  const current = observations.filter(({ at }) => at >= (before.resetAt ?? 0)).sort((one, other) => one.at - other.at);
  const accepted = current.findLast(({ kind }) => kind === 'accepted');
  let { acceptedAt, failing, heldUntil, retryAfter } = accepted ? afterSuccess(before, accepted.at) : before;
  let reason: 'failing' | 'gone' | undefined;
  const spent = new Set<number>();
  let manyOverdue = false;
  let requestFailed = false;
  let onlyRejects = true;
  let searching = true;

  for (const observation of current) {
    if (observation.kind === 'accepted') continue;
    const { at, event } = observation;
    const predates = event !== undefined && event.since < (acceptedAt ?? 0);
    const overdue = predates && event.duration >= rules.pauseAfter;
    // One success long ago does not show that so many events are each to blame.
    const doubtful = overdue && event.amongMany && now - (acceptedAt ?? 0) > rules.pauseAfter * RECENT_SHARE;
    const eventToBlame = predates && !doubtful;
    if (overdue && !doubtful) spent.add(event.position);
    manyOverdue ||= doubtful;
    if (observation.kind === 'returned') continue;
    const sinceSuccess = at >= (acceptedAt ?? 0);
    const counts = sinceSuccess && !eventToBlame;
    if (counts || observation.gone) failing ??= { since: at, lastAt: at, duration: 0, events: 0 };
    if (failing && sinceSuccess) failing = afterFailure(failing, at, counts && event?.since === at, rules);
    requestFailed ||= sinceSuccess;
    if (observation.gone) reason = 'gone';
    else if (counts && failing && failing.duration >= rules.pauseAfter) reason ??= 'failing';
    onlyRejects &&= observation.rejected === true;
    searching &&= observation.crashed === true && event?.since === at;
    if (!observation.holdFor) continue;
    retryAfter = Math.max(retryAfter ?? 0, at + observation.holdFor);
    heldUntil = Math.max(heldUntil ?? 0, retryAfter);
  }

  if (failing && failing.events >= DOWN_AFTER && requestFailed) {
    // What fails before the next trial is due was sent earlier, and must not lengthen the wait.
    const isTrial = failing.trials !== undefined && now >= (before.heldUntil ?? 0);
    if (isTrial && searching) {
      heldUntil = Math.max(heldUntil ?? 0, now + rules.searchDelay);
      failing = { ...failing, searches: (failing.searches ?? 0) + 1 };
    } else {
      const trials = (failing.trials ?? 0) + Number(isTrial);
      if (trials !== failing.trials) heldUntil = Math.max(heldUntil ?? 0, now + rules.trialDelay(trials));
      failing = { ...failing, trials };
    }
  }
  // So many events are not each to blame when nothing at all has been accepted in their time.
  if (acceptedAt !== undefined && now - acceptedAt >= rules.pauseAfter && manyOverdue) {
    reason ??= 'failing';
    failing = { lastAt: now, duration: 0, events: 0, ...failing, since: acceptedAt };
  }

  const health = { resetAt: before.resetAt, acceptedAt, failing, heldUntil, retryAfter };
  if (reason) return { health, actions: [{ kind: 'pause', reason }] };
  const isDown = failing?.trials !== undefined;
  const actions: Action[] = isDown ? [] : [...spent].map((position) => ({ kind: 'giveUp', position }));
  const rejecting = isDown && requestFailed && onlyRejects && now >= (retryAfter ?? 0);
  // A trial request holds the queue while it is under way, so its end always sets the hold anew.
  if (
    heldUntil !== before.heldUntil ||
    (isDown && requestFailed && !rejecting) ||
    isDown !== (before.failing?.trials !== undefined)
  ) {
    actions.push({ kind: 'hold', until: heldUntil ?? now });
    if (rejecting) actions.push({ kind: 'tryUntried' });
  }
  return { health, actions };
}

function afterSuccess(health: EndpointHealth, at: number): EndpointHealth {
  const { acceptedAt = 0, failing } = health;
  if (at <= acceptedAt) return health;
  if (!failing || at <= failing.since) return { ...health, acceptedAt: at };
  const heldUntil = failing.trials === undefined ? health.heldUntil : undefined;
  const retryAfter = heldUntil && health.retryAfter;
  // A success that is heard of late still leaves the failure that came after it.
  const { lastAt } = failing;
  return {
    acceptedAt: at,
    heldUntil,
    retryAfter,
    failing: at > lastAt ? undefined : { since: lastAt, lastAt, duration: 0, events: 0 },
  };
}

function afterFailure(failing: Failing, at: number, isNewEvent: boolean, { longestGap }: HealthRules): Failing {
  return {
    ...failing,
    lastAt: Math.max(at, failing.lastAt),
    duration: failing.duration + Math.min(longestGap, Math.max(0, at - failing.lastAt)),
    events: Math.min(DOWN_AFTER, failing.events + Number(isNewEvent)),
  };
}
