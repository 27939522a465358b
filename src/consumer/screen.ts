import sql from 'sql-template-tag';
import { call } from '../db/call.js';
import type { Delivery } from '../delivery/source.js';
import { linkedTypes, readVersions } from '../event/versions.js';
import { closeCovered } from './erased.js';
import { inboxKey } from './inbox.js';
import type { Invocation } from './invocation.js';
import { type Received, timeOf, timeOfDelivery } from './result.js';
import type { SharedState } from './shared-state.js';

/** Leaves out the events from before a change of types or an erasure that must not run. Events since then pass without a query. */
export async function screen(invocation: Invocation, batch: Received[], state: SharedState): Promise<Received[]> {
  const { upgradedAt, caughtUpAt, erasedAt } = state;
  const through = (time: number | null): Received[] =>
    time ? batch.filter((received) => timeOf(received) <= time) : [];
  const old = through(Math.max(upgradedAt ?? 0, caughtUpAt ?? 0));
  const suspects = through(erasedAt);
  if (old.length + suspects.length === 0) return batch;
  const erased = await closeCovered(
    invocation,
    suspects.map(({ delivery }) => delivery),
  );
  const leftOut = new Set([
    ...suspects.flatMap(({ key, delivery }) => (erased.has(delivery) ? key : [])),
    ...(await seenByFirstRelease(invocation, old, state)),
    ...(await outOfOrder(invocation, old, state)),
  ]);
  return batch.filter(({ key }) => !leftOut.has(key));
}

/** 0.1.0 published versions unlinked. Those stay owed in the version that was handled then, and not in one added since. */
export function isOwedInOtherVersion(delivery: Delivery, { upgradedAt, successors }: SharedState): boolean {
  const { message } = delivery;
  if (upgradedAt === null || !successors.includes(message.type)) return false;
  return !readVersions(message.versions, message) && timeOfDelivery(delivery) <= upgradedAt;
}

/** 0.1.0 knew each version of an emit by its own id. */
async function seenByFirstRelease(
  { settings, inbox }: Invocation,
  batch: readonly Received[],
  state: SharedState,
): Promise<string[]> {
  const seen: string[] = [];
  const ownerOf = new Map<string, string>();
  for (const received of batch) {
    if (timeOf(received) > (state.upgradedAt ?? 0)) continue;
    const { message } = received.delivery;
    const versions = readVersions(message.versions, message);
    if (isOwedInOtherVersion(received.delivery, state)) seen.push(received.key);
    for (const { id } of versions?.slice(1) ?? [])
      ownerOf.set(inboxKey(settings.source, { ...message, id, versions: undefined }), received.key);
  }
  if (ownerOf.size === 0) return seen;
  const handled = [...(await inbox.handledAmong([...ownerOf.keys()]))].map((key) => ownerOf.get(key) as string);
  await inbox.close(handled, null);
  return [...seen, ...handled];
}

async function outOfOrder(
  { runtime, settings, inbox }: Invocation,
  batch: readonly Received[],
  { caughtUpAt }: SharedState,
): Promise<string[]> {
  const events = batch.flatMap((received) => {
    const { message } = received.delivery;
    if (!message.orderingKey) return [];
    const time = new Date(timeOf(received));
    return { key: received.key, types: linkedTypes(message), ordering_key: message.orderingKey, time };
  });
  if (caughtUpAt === null || events.length === 0) return [];
  const skip = call('skip_out_of_order', { consumer: inbox.consumerId, events: JSON.stringify(events) });
  const keys = (await runtime.db.query<{ key: string }>(sql`select key from ${skip} key`)).map(({ key }) => key);
  if (keys.length > 0) {
    const advice =
      'earlier events of an added type were left out, as later ones of their keys are handled. A replay adds them';
    runtime.logger.warn({ consumer: settings.name, events: keys.length }, advice);
  }
  return keys;
}
