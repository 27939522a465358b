import { expect, test } from 'vitest';
import { testDatabase } from './support/database.js';
import { collect, commit, cowWeighed, instance } from './support/instance.js';
import { describeWithPostgres } from './support/needs.js';
import { runScript } from './support/processes.js';

describeWithPostgres('the order of a key', () => {
  test('holds across two processes, one of which is killed in the middle', async () => {
    const database = await testDatabase();
    await database.query('create table steps (id serial, n int, pid int)');
    const steps = () => database.query('select n, pid from steps order by id');
    const holder = await database.connect();
    await holder.query('select pg_advisory_lock(5)');
    const processes = [1, 2].map(() => runScript('test/fixtures/weigher.ts', { args: [database.url] }));
    for (const each of processes) await each.prints('started');
    const farm = instance(database);
    const twice = (from, to) => Array.from({ length: to - from }, (_, n) => [from + n, from + n]).flat();
    await commit(
      farm,
      cowWeighed,
      Array.from({ length: 12 }, (_, n) => ({ data: { cow: 'a', n } })),
    );
    await farm.flush();

    await expect.poll(steps).toHaveLength(11);
    const { pid } = (await steps())[10];
    await processes.find(({ child }) => child.pid === pid).kill();
    await holder.query('select pg_advisory_unlock(5)');
    await database.advance('1m');
    await database.query(`select postrider.wake('moonitoring.com/farm.events.v1/cow.weighed')`);
    await expect.poll(async () => (await steps()).map(({ n }) => n)).toEqual([...twice(0, 5), 5, ...twice(5, 12)]);
  });

  test('is that of the row’s updates, when each emit comes before its update', async () => {
    const database = await testDatabase();
    await database.query('create table cows as select array[]::int[] as updates');
    const farm = instance(database);
    const received = collect(farm, [cowWeighed]);
    const clients = await Promise.all([0, 1, 2, 3].map(() => database.connect()));
    for (const [n, client] of clients.entries()) {
      await client.query('begin');
      await farm.emit(client, cowWeighed, { data: { cow: 'a', n } });
    }
    const update = (n) => clients[n].query('update cows set updates = updates || $1::int', [n]);
    await update(3);
    const blocked = [2, 1, 0].map((n) => update(n).then(() => clients[n].query('commit')));
    await Promise.all([...blocked, clients[3].query('commit')]);
    await farm.runDue();
    expect([{ updates: received.map(({ data }) => data.n) }]).toEqual(await database.query('select updates from cows'));
  });
});
