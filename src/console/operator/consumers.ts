import type { Context, Hono } from 'hono';
import { html } from 'hono/html';
import type { ConsumerState, ConsumerStatus } from '../../consumer/status.js';
import type { Services } from '../../http/services.js';
import { type ReplayProgress, readReplays } from '../../inspect/replays.js';
import { HOUR } from '../../support/duration.js';
import { PostriderError, show } from '../../support/errors.js';
import { counted, number, sentence, span } from '../ui/format.js';
import {
  aside,
  badge,
  banner,
  type Content,
  card,
  empty,
  facts,
  link,
  mono,
  type Tone,
  table,
  time,
} from '../ui/parts.js';
import { queryOf, to } from '../web/request.js';
import { render } from './context.js';

const STATES: Record<ConsumerState, [Tone, string]> = {
  ok: ['good', 'OK'],
  stalled: ['bad', 'Stalled'],
  gap: ['bad', 'Stopped at a gap'],
  rebuilding: ['warn', 'Rebuilding'],
  unpublished: ['warn', 'No producer'],
};

/** The one that the address names. */
export async function consumerOf(c: Context, { consumers }: Services): Promise<ConsumerStatus> {
  const { consumer = '' } = queryOf(c, 'consumer');
  const found = (await consumers.list()).find(({ name }) => name === consumer);
  if (found) return found;
  throw new PostriderError('not_found', `This system has no consumer named ${show(consumer)}`);
}

export function pageOf(consumer: string): string {
  return to('consumer', { consumer });
}

function backlogOf({ backlog, backlogAtMost, backlogUnknown }: ConsumerStatus): Content {
  if (backlogUnknown === undefined) return backlogAtMost ? `At most ${number(backlog)}` : number(backlog);
  return [backlog > 0 ? `At least ${number(backlog)}` : 'Unknown', aside(sentence(backlogUnknown))];
}

const lagOf = ({ backlog, lag }: ConsumerStatus): Content => (backlog > 0 ? span(lag) : null);

function deadLettersOf({ name, deadLetters }: ConsumerStatus): Content {
  return deadLetters > 0 ? link(to('dead-letters', { consumer: name }), number(deadLetters)) : 0;
}

export function consumerTable(consumers: readonly ConsumerStatus[]): Content {
  return table(
    consumers,
    {
      Consumer: ({ name, topic }) => [link(pageOf(name), name), aside(`from ${topic}`)],
      State: ({ state, problem }) => [badge(...STATES[state]), aside(problem)],
      Backlog: backlogOf,
      Lag: lagOf,
      'Dead letters': deadLettersOf,
      Action: ({ name }) => link(to('replay', { consumer: name }), 'Replay', 'button small'),
    },
    empty('This system has no consumers', 'One appears here once a process that calls consume() has started.'),
  );
}

export function addConsumerPages(app: Hono, services: Services): void {
  app.get('/consumers', async (c) => {
    const all = await services.consumers.list();
    const replays = await readReplays(services.runtime, all, HOUR);
    return render(c, 'consumers', {
      title: 'Consumers',
      lead: 'Lag is how long the oldest unhandled event has waited.',
      body: [card('This system’s consumers', consumerTable(all)), replayCard('Replays of the last hour', replays)],
    });
  });

  app.get('/consumer', async (c) => {
    const one = await consumerOf(c, services);
    const { name: consumer, state, problem, outOfOrder } = one;
    const action = (page: string, label: string): Content => link(to(page, { consumer }), label, 'button');
    const about = facts({
      Topic: one.topic,
      Types: one.types.map((type) => html`<div>${mono(type)}</div>`),
      Backlog: backlogOf(one),
      Lag: lagOf(one),
      'Dead letters': deadLettersOf(one),
      'Left out':
        outOfOrder > 0 &&
        `${counted(outOfOrder, 'earlier event')} of added types, to keep their keys’ order. A replay adds them.`,
    });
    const unreadable = table(
      Object.entries(one.unreadable),
      {
        Type: ([type]) => mono(type),
        Waiting: ([, count]) => number(count),
        Action: ([type]) => link(to('discard-type', { consumer, type }), 'Discard', 'button small'),
      },
      undefined,
    );
    return render(c, 'consumers', {
      title: consumer,
      lead: badge(...STATES[state]),
      parent: ['Consumers', 'consumers'],
      actions: [action('replay', 'Replay'), action('rebuild', 'Rebuild'), action('remove', 'Remove')],
      body: [
        problem &&
          banner('bad', 'It needs attention', problem, state === 'gap' && action('accept-gap', 'Accept the gap')),
        card('Consumer', about),
        unreadable && card('Types that no running version reads', unreadable),
        replayCard('Latest replay', await readReplays(services.runtime, [one])),
      ],
    });
  });
}

const PROGRESS: Record<ReplayProgress['state'], Content> = {
  running: badge('warn', 'Under way'),
  finished: badge('good', 'Finished'),
  unknown: [badge('plain', 'Begun'), aside('The broker does not tell when it has sent everything.')],
};

function replayCard(title: string, replays: readonly ReplayProgress[]): Content {
  const list = table(
    replays,
    {
      Replay: ({ consumer, since, reprocess }) => [
        consumer,
        aside(['from ', time(since), reprocess && ', handled events too']),
      ],
      State: ({ state }) => PROGRESS[state],
      Result: ({ consumer, events, handled, deadLetters }) => [
        events === null ? `${number(handled)} handled` : `${number(handled)} of ${number(events)} handled`,
        aside(deadLetters > 0 && link(to('dead-letters', { consumer }), counted(deadLetters, 'dead letter'))),
      ],
      Began: ({ requestedAt }) => time(requestedAt),
    },
    undefined,
  );
  return list && card(title, list);
}
