import { pubsubTransport } from 'postrider/pubsub';
import { onTestFinished } from 'vitest';
import { testDatabase } from '../../../test/support/database.js';
import { instance } from '../../../test/support/instance.js';
import { startStandIn } from '../../../test/support/stand-in/index.js';

export const HOUR = 3_600_000;
export const PROJECT = 'projects/acme';
export const COLLECTOR = `${PROJECT}/subscriptions/billing.consumer.collector`;
export const account = (name) => `${name}@acme.iam.gserviceaccount.com`;

/** A Google of the test's own, with `farm` publishing there. `deploy` starts a version of `billing`. */
export async function strictGoogle(behaviour = {}) {
  const google = await startStandIn();
  onTestFinished(google.stop);
  const transport = (options = {}, caller?) =>
    pubsubTransport({ projectId: 'acme', ...google.optionsFor(caller), ...options });
  const farm = instance(await testDatabase(), { transport: transport() });
  await farm.migrate();
  Object.assign(google.behaviour, behaviour);
  const database = await testDatabase();
  const deploy = (options?, caller?, others = {}) =>
    instance(database, { system: 'billing', transport: transport(options, caller), ...others });
  return {
    google,
    transport,
    farm,
    database,
    deploy,
    atGoogle: (name = COLLECTOR) => google.world.subscriptions.get(name),
  };
}
