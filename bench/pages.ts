import assert from 'node:assert/strict';
import { ORGANIZATION } from './events.js';
import { createFarm } from './farm.js';
import type { Trial } from './growth.js';
import { milliseconds, percentile, storeBacklog } from './harness.js';

type Farm = Awaited<ReturnType<typeof createFarm>>['farm'];
const baseUrl = 'http://localhost';
const SEARCHES = ['events?subject=nobody', `events?organization=${ORGANIZATION}`, 'events?id=unknown'];

/** Pages that differ only in an id or a value count as one. The audit has a trial of its own. */
const kindOf = ({ pathname, searchParams }: URL): string =>
  [pathname.replace(/[^/]*\d[^/]*/g, ':id'), ...searchParams.keys()].join(' ');

/** Follows the links from a first page. It gives the number of pages, and the middle and the longest of their times. */
async function crawl(farm: Farm, link: string, searches: string[] = []): Promise<number[]> {
  const opened = await farm.fetch(new Request(link));
  const cookie = opened.headers.getSetCookie().map((line) => line.split(';')[0]);
  const home = new URL(opened.headers.get('location') ?? link, link);
  const found = new Map([home, ...searches.map((search) => new URL(search, home))].map((url) => [kindOf(url), url]));
  const times: number[] = [];
  for (const url of found.values()) {
    let page = '';
    const load = async (): Promise<void> => {
      const response = await farm.fetch(new Request(url, { headers: { cookie: cookie.join('; ') } }));
      assert.equal(response.status, 200, url.href);
      page = await response.text();
    };
    const five: number[] = [];
    while (five.length < 5) five.push(await milliseconds(load));
    times.push(percentile(five, 0.5));
    for (const [, href = ''] of page.matchAll(/<a [^>]*href="([^"#]+)"/g)) {
      const next = new URL(href.replaceAll('&amp;', '&'), url);
      if (next.origin === baseUrl && !next.pathname.endsWith('/audit') && !found.has(kindOf(next)))
        found.set(kindOf(next), next);
    }
  }
  return [times.length, percentile(times, 0.5), Math.max(...times)];
}

function withBacklog(count: number) {
  return async (database: string) => {
    const { farm: earlier, event } = await createFarm(database, { webhook: true, keys: 1000 });
    earlier.consume({ name: 'stopped', events: [event] }, () => {});
    await earlier.runDue();
    await earlier.stop();
    const { farm } = await createFarm(database, { webhook: true, keys: 1000 });
    const hooks = farm.webhooks.for(ORGANIZATION);
    await hooks.pause((await hooks.create({ url: 'http://127.0.0.1:9/unused', types: [event.type] })).id);
    await storeBacklog(database, count, async (client, batch) => {
      const inputs = batch.map((data) => ({ data, organization: ORGANIZATION, subject: `subject${data.n}` }));
      await farm.emit(client, event, inputs);
    });
    await farm.runDue({ budget: '10m' });
    return [
      ...(await crawl(farm, (await farm.createConsoleLink({ baseUrl })).url, SEARCHES)),
      ...(await crawl(farm, (await farm.createPortalLink(ORGANIZATION, { baseUrl })).url)),
    ];
  };
}

export const pages: Trial = {
  title: 'Pages, while keyed events wait for a stopped consumer and a paused webhook',
  units: ['console', 'portal'].flatMap((name) => [`${name} pages`, 'ms as a median', 'ms at most']),
  variants: { '100,000': withBacklog(100_000), 'a million': withBacklog(1_000_000) },
  once: true,
};
