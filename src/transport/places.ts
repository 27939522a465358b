import sql from 'sql-template-tag';
import { allOf } from '../db/wakeups.js';
import { addBacklogs, alternating } from '../delivery/source.js';
import type { Probe } from '../probe.js';
import { withDeadline } from '../support/async.js';
import { PostriderError } from '../support/errors.js';
import { DrainRecord } from './drained.js';
import { localTransport, OWN_DATABASE } from './postgres/transport.js';
import { subscriptionQueueName } from './subscription.js';
import type { Place, SubscriptionSpec, Transport, TransportContext, TypeWindow } from './transport.js';

/** For the last look at the broker, in `stop()`. */
const LAST_LOOK = 1000;

type Context = Pick<TransportContext, 'db' | 'identity'>;

/** Says that nothing more is to be read for the subscription at these places. */
export async function forgetPlaces(
  { db, identity }: Context,
  subscription: string,
  places: readonly Place[],
): Promise<void> {
  await db.query(sql`
    delete from postrider.subscription_places
    where subscription = ${subscriptionQueueName(identity.domain, subscription)} and id = any (${places.map(({ id }) => id)})`);
}

type Recorded = Place & { readonly subscription: string; readonly drained: boolean };

/** For the subscriptions whose names begin so. */
export function recordedPlaces({ db, identity }: Context, start: string): Promise<Recorded[]> {
  const prefix = subscriptionQueueName(identity.domain, '');
  return db.query<Recorded>(sql`
    select substr(subscription, length(${prefix}) + 1) as subscription, id, label, drained from postrider.subscription_places
    where starts_with(subscription, ${prefix + start}) order by subscription`);
}

/** Where this system's subscriptions may have unread messages that the present transport does not reach. */
async function strandedPlaces(context: Context, transport: Transport): Promise<Recorded[]> {
  const left: Recorded[] = [];
  for (const place of await recordedPlaces(context, `${context.identity.system}.`)) {
    if (place.drained || (await transport.places(place.subscription)).some(({ id }) => id === place.id)) continue;
    left.push(place);
  }
  return left;
}

/** Gives up what this system's subscriptions have left unread on transports other than the present one. */
export async function abandonOtherPlaces(context: Context, transport: Transport): Promise<string[]> {
  const left = await strandedPlaces(context, transport);
  for (const place of left) await forgetPlaces(context, place.subscription, [place]);
  return [...new Set(left.map(({ label }) => label))];
}

const OLD_TRANSPORT = 'old_transport';

/** A producer that has yet to move can publish to a broker that its readers left when it was drained. */
export function oldTransportProbe(context: Context & { readonly transport: Transport }): Probe {
  return {
    component: 'transports',
    group: { prefix: OLD_TRANSPORT, local: () => [] },
    async check() {
      const [place] = await strandedPlaces(context, context.transport);
      return { members: new Map(place && [[OLD_TRANSPORT, { problem: stranded(place.subscription, place).message }]]) };
    },
  };
}

/**
 * Keeps a change of transport from stranding anything. A subscription that was in the instance's own database goes on
 * being read there too, ahead of the new transport. One that was elsewhere is out of reach, so it is refused
 * unless it is recorded as drained.
 */
export function followingEarlierPlaces(transport: Transport, context: TransportContext): Transport {
  const { db, identity } = context;
  const local = localTransport(context);
  const wasLocal = new Map<string, Promise<boolean>>();
  const record = new DrainRecord(transport, context);
  if (!transport.local) context.scheduler.add(record);

  function hasLeftovers(subscription: string): Promise<boolean> {
    const known = wasLocal.get(subscription) ?? find(subscription);
    wasLocal.set(subscription, known);
    known.catch(() => wasLocal.delete(subscription));
    return known;
  }

  async function find(subscription: string): Promise<boolean> {
    if (transport.local || !(await local.has(subscription))) return false;
    return !(await transport.places(subscription)).some(({ id }) => id === OWN_DATABASE.id);
  }

  /** True if the subscription has left a broker. */
  async function recordPlaces({ name }: SubscriptionSpec): Promise<boolean> {
    const subscription = subscriptionQueueName(identity.domain, name);
    const now = (await transport.places(name)).filter(({ id }) => id !== OWN_DATABASE.id);
    const earlier = (await recordedPlaces(context, name)).filter((place) => place.subscription === name);
    const left = earlier.filter(({ id }) => !now.some((place) => place.id === id));
    const undrained = left.find(({ drained }) => !drained);
    if (undrained) throw stranded(name, undrained);
    for (const { id, label } of now.filter((place) => !earlier.some(({ id }) => id === place.id))) {
      await db.query(sql`
        insert into postrider.subscription_places values (${subscription}, ${id}, ${label}) on conflict do nothing`);
    }
    return left.length > 0;
  }

  return {
    local: transport.local,
    googleSender: transport.googleSender,
    receive: transport.receive,
    ensureTopic: (topic) => transport.ensureTopic(topic),
    publish: (topic, messages) => record.beforePublish(topic).then(() => transport.publish(topic, messages)),
    places: (name) => transport.places(name),
    stores: () => transport.stores(),
    isScheduler: (request) => transport.isScheduler(request),
    close: () => withDeadline(LAST_LOOK, (deadline) => record.close(deadline)).then(() => transport.close()),
    async ensureSubscription(spec) {
      const hasMoved = await recordPlaces(spec);
      wasLocal.delete(spec.name);
      const wasHere = await hasLeftovers(spec.name);
      if (wasHere) await local.ensureSubscription(spec);
      // Its producer may have moved first.
      await transport.ensureSubscription(hasMoved || wasHere ? { ...spec, startAt: 'earliest' } : spec);
      record.follows(spec);
    },
    async describeTopic(name, options) {
      const topic = await transport.describeTopic(name, options);
      if (transport.local || !topic.readers) return topic;
      const { readers: left = [] } = await local.describeTopic(name, options);
      return { ...topic, readers: [...topic.readers, ...left] };
    },
    async removeSubscription(name) {
      await transport.removeSubscription(name);
      await db.query(sql`
        delete from postrider.subscription_places where subscription = ${subscriptionQueueName(identity.domain, name)}`);
    },
    open(spec, intake) {
      if (transport.local) return transport.open(spec, intake);
      const old = local.open(spec, intake);
      const awaitEarlier = async (): Promise<void> => {
        if (await hasLeftovers(spec.name)) await local.drain(spec.name, intake.queue);
      };
      const next = transport.open(spec, { ...intake, awaitEarlier });
      const takeEither = alternating(old.take, next.take);
      return {
        take: async (limit) => ((await hasLeftovers(spec.name)) ? takeEither(limit) : next.take(limit)),
        watch: (wake) => allOf(old.watch(wake), next.watch(wake)),
        pushTo: next.pushTo,
      };
    },
    history(name, since, windows) {
      const present = transport.history?.(name, since, windows);
      if (!present) return undefined;
      return (async function* () {
        const left: TypeWindow[] = [];
        for (const window of windows) if (await hasLeftovers(window.subscription)) left.push(window);
        if (left[0]) yield* local.history(left[0].subscription, since, left);
        yield* present;
      })();
    },
    async unread(name) {
      const unread = await transport.unread(name);
      return (await hasLeftovers(name)) ? addBacklogs(await local.unread(name), unread) : unread;
    },
    async rewind(name, time, types) {
      // Naming types leaves the queue as it is, where its events stand ahead of the broker's.
      if (await hasLeftovers(name)) await local.rewind(name, time, types ?? ['*']);
      await record.aroundRewind(name);
      await transport.rewind(name, time, types);
      await record.aroundRewind(name);
    },
    hasGap: async (name) => ((await hasLeftovers(name)) && (await local.hasGap(name))) || transport.hasGap(name),
    async passGap(name) {
      if (await hasLeftovers(name)) await local.passGap(name);
      await transport.passGap(name);
    },
  };
}

function stranded(subscription: string, { label }: Place): PostriderError {
  return new PostriderError(
    'misuse',
    `${subscription} may still have unread events on ${label}, which these settings do not reach. Deploy with transport: movingTransport({ from: <the old transport>, to: <the new> }), call cutOver(), wait until remaining() is 0, and then deploy these settings. If nothing is left there, call consumers.abandonOldTransport() once`,
  );
}
