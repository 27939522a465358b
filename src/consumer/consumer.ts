import { Worker } from '../delivery/worker.js';
import { subscriptionQueue } from '../transport/subscription.js';
import type { Intake } from '../transport/transport.js';
import type { DeadLetterTopic } from './dead-letter-topic.js';
import { recordingDeadLetters } from './decide.js';
import { dispatcher } from './dispatch.js';
import { Feed } from './feed.js';
import { Inbox } from './inbox.js';
import type { Handling } from './invocation.js';
import { Rebuilder } from './rebuild.js';
import { registerConsumer } from './register.js';
import type { Registration } from './registration.js';
import { CLAIM_INTERVAL, claimTypes } from './types.js';

/** One handler of one system's events, with its registration and its background jobs. */
export class Consumer {
  readonly register: () => Promise<Registration>;
  readonly feed: Feed;

  constructor(handling: Handling, deadTopic: DeadLetterTopic) {
    const { runtime, settings } = handling;
    const { db, scheduler, logger } = runtime;
    const { name } = settings;
    const intakeOf = (subscription: string): Intake => ({
      queue: subscriptionQueue(runtime, subscription, (settlements) =>
        recordingDeadLetters(handling, deadTopic.outlet, subscription, settlements),
      ),
      commitsHere: settings.transaction,
      inRuns: true,
      sharedReads: handling.sharedReads,
      announceDead: () => deadTopic.flush(),
    });
    this.register = db.oncePerOpening(async () => {
      await deadTopic.register();
      const registration = await registerConsumer(runtime, settings);
      feed.useSubscription(registration.subscription);
      return registration;
    });
    const feed = new Feed(runtime, settings, intakeOf, this.register);
    this.feed = feed;
    const dispatch = db.oncePerOpening(async () =>
      dispatcher({ ...handling, feed, inbox: new Inbox(db, (await this.register()).id) }),
    );
    scheduler.add(
      new Worker({
        name: `consumer ${name}`,
        source: feed,
        concurrency: settings.concurrency,
        get groupSize() {
          return Math.min(settings.batchSize, feed.state.batchLimit ?? Infinity);
        },
        inRuns: true,
        logger,
        handle: async (deliveries, stopped, makeWay) => (await dispatch())(deliveries, stopped, makeWay),
      }),
    );
    if (settings.rebuild) scheduler.add(new Rebuilder(handling, this.register, feed.refresh));
    scheduler.add({
      name: `types of consumer ${name}`,
      pollInterval: CLAIM_INTERVAL,
      step: async () => {
        const worked = await claimTypes(runtime, await this.register(), settings, false);
        if (worked) feed.refresh();
        return { worked };
      },
    });
  }
}
