import { expect, test } from 'vitest';
import { FairPool } from './fair-pool.js';

test('however many users are restricted, they leave a third of the pool to the others', async () => {
  const pool = new FairPool(6);
  const healthy = pool.join();
  let hanging = 0;
  for (let n = 0; n < 10; n++) Object.assign(pool.join(), { restricted: true }).run(() => new Promise(() => hanging++));
  expect([hanging, await healthy.run(async () => 'served')]).toEqual([4, 'served']);
});
