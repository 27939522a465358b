import type { Hono } from 'hono';
import { html } from 'hono/html';
import type { Services } from '../../http/services.js';
import type { Status } from '../../inspect/status.js';
import { MINUTE } from '../../support/duration.js';
import { chart } from '../ui/chart.js';
import { counted, number, span } from '../ui/format.js';
import { aside, badge, banner, type Content, card, link, table, tabs } from '../ui/parts.js';
import { to } from '../web/request.js';
import { healthTable } from './alerts.js';
import { consumerTable } from './consumers.js';
import { render } from './context.js';

const WINDOWS = { '15m': '15 min', '1h': '1 hour', '24h': '24 hours', '7d': '7 days' };

export function addOverview(app: Hono, services: Services): void {
  app.get('/overview', async (c) => {
    const window = c.req.query('window') ?? '1h';
    const status = await services.status({ window });
    const { step, points } = status.series;
    const each = `in each ${step === MINUTE ? 'minute' : span(step)}`;
    const throughput = chart('Throughput', points, {
      Published: ({ relayed }) => relayed,
      Handled: ({ handled }) => handled,
      'Webhooks delivered': ({ delivered }) => delivered,
    });
    const backlog = chart('Backlog', points, {
      Outbox: ({ outboxBacklog }) => outboxBacklog,
      Consumers: ({ consumerBacklog, consumerBacklogUnknown }) =>
        consumerBacklogUnknown ? { atLeast: consumerBacklog } : consumerBacklog,
      Webhooks: ({ webhookBacklog }) => webhookBacklog,
    });
    return render(c, 'overview', {
      title: 'Overview',
      lead: status.healthy ? badge('good', 'Healthy') : badge('bad', 'Needs attention'),
      actions: tabs(
        'Period',
        Object.entries(WINDOWS).map(([value, label]) => [label, to('overview', { window: value }), value === window]),
      ),
      body: [
        deadLetterBanner(status),
        figures(status),
        html`<div class="columns">
          ${card('Throughput', throughput, aside(`Events ${each}`))}
          ${card('Backlog', backlog, aside(`The most that waited ${each}`))}</div>`,
        card('Consumers', consumerTable(status.consumers)),
        laggards(status),
        card('Components', healthTable(status.health), link('alerts', 'Recent alerts')),
      ],
    });
  });
}

function deadLetterBanner({ deadLetters }: Status): Content {
  const title = `${counted(deadLetters, 'dead letter')} to redeliver or discard`;
  return deadLetters > 0 && banner('bad', title, undefined, link('dead-letters', 'Review', 'button small'));
}

/** They keep this system's events in its database, whichever system they belong to. */
function laggards({ readers }: Status): Content {
  const list = table(
    readers.filter(({ unreadFor }) => unreadFor >= MINUTE),
    {
      Subscription: ({ subscription }) => subscription,
      Waiting: ({ waiting }) => number(waiting),
      'Unread for': ({ unreadFor }) => span(unreadFor),
      'Bytes kept for it': ({ heldBytes }) => number(heldBytes),
    },
    undefined,
  );
  return list && card('Readers of this system’s topic that are behind', list);
}

function figures({ series, outbox, consumers, webhooks }: Status): Content {
  const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);
  const oldest = (lag: number): string => (lag > 0 ? `The oldest for ${span(lag)}` : 'Nothing waits');
  const figure = (name: string, value: number, note: Content): Content =>
    html`<div class="card"><dt>${name}</dt><dd><strong>${number(value)}</strong>${aside(note)}</dd></div>`;
  const count = (state: 'failing' | 'paused' | 'parked'): Content =>
    Boolean(webhooks?.[state]) && [' · ', link(to('subscriptions', { state }), `${webhooks?.[state]} ${state}`)];
  return html`<dl class="figures">${[
    figure('Published', sum(series.points.map(({ relayed }) => relayed)), 'In this period'),
    figure('In the outbox', outbox.backlog, oldest(outbox.lag)),
    figure(
      'Waiting for consumers',
      sum(consumers.map(({ backlog }) => backlog)),
      consumers.some(({ backlogUnknown }) => backlogUnknown)
        ? 'At least. What waits at the broker is unknown'
        : consumers.some(({ backlogAtMost }) => backlogAtMost)
          ? 'At most. Some may be of types that are not read'
          : oldest(Math.max(0, ...consumers.map(({ lag }) => lag))),
    ),
    webhooks &&
      figure('Waiting for webhooks', webhooks.backlog, [
        `${number(webhooks.active)} active`,
        count('failing'),
        count('paused'),
        count('parked'),
      ]),
  ]}</dl>`;
}
