import { expect, test } from 'vitest';
import { commit, issueOpened, opened } from '../../test/support/instance.js';
import { eventIn, many, setUp } from '../../test/support/webhooks.js';

async function audited(options = {}) {
  const context = await setUp(options);
  const audit = async (id) => (await context.farm.audit()).subscriptions.find((entry) => entry.id === id);
  return { ...context, audit };
}

test('each event that a subscription is owed is handled, waiting, undelivered or discarded', async () => {
  const { farm, hooks, subscribe, after, audit } = await audited({ pauseAfter: '1h' });
  let refused = 'i0';
  await commit(farm, issueOpened, opened('before'));
  await after(0);
  const { id } = await subscribe((request) => (eventIn(request).data.issueId === refused ? 500 : 204));
  const [{ id: eventId }] = await commit(farm, issueOpened, many(3));
  await after(0, '10m');
  await commit(farm, issueOpened, opened('good'));
  await after(0, '30m', '30m');
  await hooks.update(id, { filter: { 'data.issueId': ['i0', 'i1'] } });
  await hooks.pause(id);
  await commit(farm, issueOpened, many(3));
  await after(0);
  await commit(farm, issueOpened, opened('i1'));
  await farm.flush();
  expect(await audit(id)).toMatchObject({ owed: 7, handled: 3, waiting: 3, deadLetters: 1, unaccounted: 0 });

  await hooks.redeliver(id, { eventId });
  expect(await audit(id)).toMatchObject({ owed: 7, waiting: 4, deadLetters: 0 });
  refused = 'i1';
  await hooks.resume(id);
  await after(0);
  await hooks.delete(id);
  expect(await audit(id)).toMatchObject({ deleted: true, owed: 7, handled: 5, discarded: 2, unaccounted: 0 });
});

test('an audit finds what was deleted behind its back, before or after routing', async () => {
  const { database, farm, hooks, subscribe, after, audit } = await audited();
  const { id } = await subscribe();
  await hooks.pause(id);
  const queued = await commit(farm, issueOpened, opened('queued'));
  await after(0);
  await database.query('delete from postrider.batches');
  const unread = await commit(farm, issueOpened, opened('unread'));
  await farm.flush();
  await database.query('update postrider.subscriptions set cursor = postrider.topic_head(topic_id)');
  const { owed, unaccounted, unaccountedIds } = await audit(id);
  expect([owed, unaccounted, unaccountedIds.toSorted()]).toEqual([2, 2, [queued.id, unread.id]]);
});

test('an audit reaches no further back than history, and says so', async () => {
  const { farm, subscribe, after, audit } = await audited({ successRetention: '1d' });
  const { id } = await subscribe();
  await commit(farm, issueOpened, many(3));
  await after(0, '2d');
  expect(await audit(id)).toMatchObject({ owed: 0, unseen: [expect.stringContaining('reaches back only')] });
});

test('events that come one by one share rows, and keep their own times, replies and order', async () => {
  const { database, farm, subscribe, after } = await audited();
  const { history, requests } = await subscribe((_, response) => {
    if (requests.length === 3) return void response.end('thanks');
    return requests.length === 6 ? 500 : 204;
  });
  const ids = [];
  const times = [];
  for (let n = 0; n < 8; n++) {
    await database.advance('2s');
    times.push((await database.query('select postrider.now()'))[0].now);
    ids.push((await commit(farm, issueOpened, { ...opened('i'), id: `01900000-0000-7000-8000-00000000000${n}` })).id);
    await after(0);
  }
  const rows = [await database.count('postrider.webhook_routings'), await database.count('postrider.webhook_attempts')];
  expect(rows).toEqual([1, 3]);
  const attempts = (await history()).toReversed();
  expect(attempts.map(({ eventId }) => eventId)).toEqual(ids);
  expect(attempts.map(({ at }) => times.findLastIndex((time) => time <= at))).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
  expect(attempts.map(({ excerpt }) => excerpt).slice(1, 4)).toEqual([null, 'thanks', null]);
  expect(await history({ eventId: ids[3] })).toMatchObject([{ eventId: ids[3] }]);
  expect((await farm.audit({ since: times[3] })).subscriptions).toMatchObject([{ owed: 5, handled: 4, waiting: 1 }]);
});
