import { expect, test, vi } from 'vitest';
import { testDatabase } from '../../test/support/database.js';
import { collect, commit, cowWeighed, gate, instance, noteAdded, notes } from '../../test/support/instance.js';
import { describeWithPostgres } from '../../test/support/needs.js';
import { NonRetryable, postgresTransport } from '../index.js';

describeWithPostgres('with several connections', () => {
  test('a shared broker database expires its own messages', async () => {
    const broker = await testDatabase({ migrated: false });
    const farm = instance(await testDatabase(), { transport: postgresTransport({ database: broker.url }) });
    await farm.migrate();
    await commit(farm, noteAdded, notes(3));
    const after = (time) =>
      broker
        .advance(time)
        .then(() => farm.runDue())
        .then(() => broker.count('postrider.messages'));
    expect(await after('6d')).toBe(3);
    await after('2d');
    expect(await after('1d')).toBe(0);
  });

  test.each([false, true])('a redelivery waits for the live event of its key (broker: %s)', async (apart) => {
    const database = await testDatabase();
    const farm = instance(
      database,
      apart ? { transport: postgresTransport({ database: (await testDatabase()).url }) } : {},
    );
    const held = gate();
    const handler = vi.fn(() => held.opened).mockRejectedValueOnce(new NonRetryable('no scale'));
    farm.consume({ name: 'weights', events: [cowWeighed], onDeadLetter: 'release' }, handler);
    await farm.start();
    await commit(farm, cowWeighed, [{ data: { cow: 'a' } }, { data: { cow: 'a' } }]);
    await expect.poll(() => handler).toHaveBeenCalledTimes(2);
    const loose = () => database.count('postrider.consumers where postrider.has_loose_letters(id)');
    expect(await loose()).toBe(1);
    await farm.deadLetters.redeliver({});
    expect([await loose(), await database.count('postrider.batches where due_at is null')]).toEqual([0, 1]);
    held.open();
    await expect.poll(() => database.count('postrider.inbox')).toBe(2);
  });

  test.each([false, true])(
    'a dead letter holds its key until it is redelivered or discarded (broker: %s)',
    async (apart) => {
      const database = await testDatabase();
      const farm = instance(
        database,
        apart ? { transport: postgresTransport({ database: (await testDatabase()).url }) } : {},
      );
      const handled = [];
      let broken = true;
      farm.consume({ name: 'weights', events: [cowWeighed] }, ({ data }) => {
        if (broken && data.n === 0) throw new NonRetryable('no scale');
        handled.push(data.cow + data.n);
      });
      await farm.migrate();
      await commit(
        farm,
        cowWeighed,
        [0, 1, 2].flatMap((n) => ['a', 'b'].map((cow) => ({ data: { cow, n } }))),
      );
      await farm.runDue();
      expect([handled, await farm.consumers.list()]).toMatchObject([[], [{ backlog: 4, deadLetters: 2 }]]);
      broken = false;
      const letterOf = async (cow) =>
        (await farm.deadLetters.list()).items.find(({ event }) => event.data.cow === cow).id;
      await farm.deadLetters.redeliver(await letterOf('a'));
      await farm.runDue();
      await farm.deadLetters.discard(await letterOf('b'));
      await farm.runDue();
      expect(handled).toEqual(['a0', 'a1', 'a2', 'b1', 'b2']);
    },
  );

  test('a broker has a pool size and a listening URL of its own', async () => {
    const broker = await testDatabase({ migrated: false });
    const named = (name) => `${broker.url}?application_name=${name}`;
    const transport = postgresTransport({ database: named('pooled'), poolSize: 1, listenUrl: named('direct') });
    const farm = instance(await testDatabase(), { transport });
    const received = collect(farm, [noteAdded]);
    await farm.start();
    await commit(farm, noteAdded, notes(1));
    const connections = (name) =>
      broker.count(`pg_stat_activity where datname = current_database() and application_name = '${name}'`);
    await expect
      .poll(async () => [received.length, await connections('pooled'), await connections('direct')])
      .toEqual([1, 1, 1]);
    expect(() => postgresTransport({ poolSize: 1 })).toThrow('only with a database');
  });
});
