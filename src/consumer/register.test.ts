import { expect, test } from 'vitest';
import { testDatabase } from '../../test/support/database.js';
import { commit, gate, instance, noteAdded, notes } from '../../test/support/instance.js';
import { describeWithPostgres } from '../../test/support/needs.js';
import { postgresTransport } from '../index.js';

const RELEASES = { old: { name: 'ledger' }, new: { name: 'books', renamedFrom: 'ledger' } };

describeWithPostgres('a release that renames a consumer, and the one before it', () => {
  test.each([
    ['old', 'new', true],
    ['old', 'new', false],
    ['new', 'old', false],
  ])('share it if the %s one is overtaken by the %s one as it starts (it existed: %s)', async (slow, fast, existed) => {
    const database = await testDatabase();
    const handled = [];
    const deploy = (release, options = {}) => {
      const farm = instance(database, options);
      farm.consume({ ...RELEASES[release], events: [noteAdded] }, ({ id }) => void handled.push(id));
      return farm;
    };
    if (existed) await deploy('old').runDue();
    const [reached, resumed] = [gate(), gate()];
    const transport = (context) => {
      const real = postgresTransport()(context);
      const ensure = real.ensureSubscription.bind(real);
      real.ensureSubscription = async (spec) => {
        if (/\.(ledger|books)$/.test(spec.name)) {
          reached.open();
          await resumed.opened;
        }
        return ensure(spec);
      };
      return real;
    };
    const overtaken = deploy(slow, { transport });
    const starting = overtaken.runDue();
    await reached.opened;
    const other = deploy(fast);
    await other.runDue();
    resumed.open();
    await starting;

    await commit(other, noteAdded, notes(3));
    await overtaken.runDue();
    await other.runDue();
    expect(handled).toHaveLength(3);
    expect(await database.query('select name from postrider.consumers')).toEqual([{ name: 'books' }]);
    expect(await database.count(`postrider.queues where name like '%.consumer.%' and name like 'subscription:%'`)).toBe(
      1,
    );
  });
});
