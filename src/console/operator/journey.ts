import type { Context, Hono } from 'hono';
import { html } from 'hono/html';
import type { Services } from '../../http/services.js';
import type { ConsumerStep, EventTrace, WebhookStep } from '../../inspect/public.js';
import { codeOf } from '../../support/errors.js';
import { span } from '../ui/format.js';
import { postButton } from '../ui/forms.js';
import { aside, badge, banner, type Content, card, facts, link, mono, type Tone, table, time } from '../ui/parts.js';
import { payload } from '../ui/payload.js';
import { destinationOf, resultOf, stateBadge } from '../ui/webhooks.js';
import { queryOf, to } from '../web/request.js';
import { eventLink, render } from './context.js';

const STATES: Record<ConsumerStep['state'] | WebhookStep['state'], [Tone, string]> = {
  waiting: ['plain', 'Waiting'],
  retrying: ['warn', 'Retrying'],
  handled: ['good', 'Handled'],
  delivered: ['good', 'Delivered'],
  dead: ['bad', 'Dead letter'],
  failed: ['bad', 'Not delivered'],
  erased: ['plain', 'Erased'],
  discarded: ['plain', 'Discarded'],
  skipped: ['plain', 'Skipped'],
  unknown: ['plain', 'Unknown'],
};

function step(tone: Tone, what: Content, at?: Date | null, detail?: Content): Content {
  return html`<li class="${tone}"><div>${what}${aside(detail)}</div>${at && time(at, 'milliseconds')}</li>`;
}

const steps = (...items: Content[]): Content => html`<ol class="journey">${items}</ol>`;

export function addJourney(app: Hono, { events, runtime, webhooks, scheduled }: Services): void {
  app.get('/event', async (c) => {
    const { id: typed, source } = queryOf(c, 'id', 'source');
    // Our own links name the source, and their id is exact, even to a space at its end.
    const asked = (source ? c.req.query('id') : typed) ?? '';
    const trace = await events.trace(asked, { source }).catch(async (error: unknown) => {
      if (codeOf(error) !== 'not_found' || (await scheduled.list({ id: asked, limit: 1 })).items.length === 0)
        throw error;
    });
    if (!trace) return c.redirect(to('scheduled', { id: asked }), 303);
    const { id, event, otherSources } = trace;
    const others = otherSources.map((other) => [eventLink(id, other, other), ' ']);
    const derived = trace.derivedIds.map((other) => [link(to('event', { id: other }), mono(other)), ' ']);
    const unwanted =
      trace.consumers.length + trace.webhooks.length === 0 &&
      !trace.webhookHistoryExpired &&
      !event?.erased &&
      trace.publication.state === 'published';
    return render(c, 'events', {
      title: event?.type ?? 'Event',
      lead: mono(id),
      parent: ['Events', 'events'],
      body: [
        others.length > 0 && banner('plain', 'Other systems have an event with this id', others),
        derived.length > 0 && banner('plain', 'Other events were given this id, and have ids of their own', derived),
        !event &&
          banner(
            'plain',
            'The event has expired',
            'Its payload and its webhook attempts are gone. Only its consumers’ records of it are left.',
          ),
        event?.erased &&
          banner('plain', 'The event was erased', 'Its data, subject and organization are gone for good.'),
        event &&
          html`<div class="columns">${card('Publication', publication(trace))}${card('About', about(event))}</div>`,
        unwanted &&
          banner(
            'plain',
            'No consumer or webhook in this database has it',
            'One with another database has its own console.',
          ),
        trace.consumers.map((one) => consumer(c, one, one.system === runtime.identity.system)),
        trace.webhookHistoryExpired &&
          banner('plain', 'Its webhook history has expired', 'Deliveries that succeeded are no longer on record.'),
        trace.webhooks.map((one) => webhook(c, one, webhooks !== undefined)),
        skipped(trace),
        event?.erased === false && card('Payload', payload(event.envelope)),
      ],
    });
  });
}

function about({ source, subject, organization, orderingKey }: NonNullable<EventTrace['event']>): Content {
  return facts({
    Source: mono(source),
    Subject: subject && link(to('events', { subject }), subject),
    Organization: organization && link(to('events', { organization }), mono(organization)),
    'Ordering key': orderingKey !== null && mono(orderingKey),
  });
}

function publication({ event, publication: { state, publishedAt } }: EventTrace): Content {
  const next = {
    outbox: step('warn', 'In the outbox', null, 'If it stays here, check that its producer runs start() or runDue().'),
    publishing: step('warn', 'Being published', null, 'The broker has not accepted it yet.'),
    published: step('good', 'Published', publishedAt),
  };
  return steps(step('good', 'Committed', event?.time), next[state]);
}

const handled = (attempt: number | null): string => `Handled${attempt ? ` on attempt ${attempt}` : ''}`;

/** Only its own system's console can act on a dead letter. */
function consumer(c: Context, one: ConsumerStep, ours: boolean): Content {
  const { state, note, deadLetterId: id } = one;
  const endings: Record<ConsumerStep['state'], Content> = {
    waiting: step('plain', 'Waiting for its turn', null, note),
    retrying: step('warn', 'Will be tried again', one.nextAttemptAt, note),
    handled: step('good', handled(one.attempt), one.handledAt, note),
    dead: step(
      'bad',
      'Given up',
      null,
      `Fix the cause, then redeliver it${ours ? '' : ` in ${one.system}’s console`}.`,
    ),
    discarded: step('plain', 'Discarded', null, note),
    erased: step('plain', 'Erased', null, note),
    skipped: step('plain', 'Passed over', null, note),
  };
  const past = [
    ...one.failures.map(({ attempt, error, failedAt: at }) => ({
      at,
      view: step('bad', `Attempt ${attempt} failed`, at, error),
    })),
    ...one.earlierHandlings.map(({ attempt, handledAt: at }) => ({
      at,
      view: step('good', handled(attempt), at, 'A replay then ran it again.'),
    })),
  ].sort((a, b) => Number(a.at) - Number(b.at));
  const redeliver = ours && id !== null && postButton(c, to('redeliver', { id }), 'Redeliver', 'small');
  return card(
    `Consumer: ${one.system}.${one.consumer}`,
    steps(
      past.map(({ view }) => view),
      endings[state],
    ),
    [badge(...STATES[state]), redeliver],
  );
}

/** Only the registry's host serves the portal. */
function webhook(c: Context, one: WebhookStep, hosted: boolean): Content {
  const { state, organization, subscriptionState, note } = one;
  const attempts = one.attempts.map((delivery) => {
    const { status, attempt, kind, duration, at, excerpt, url } = delivery;
    const what = `${kind === 'redelivery' ? 'Redelivery, attempt' : 'Attempt'} ${attempt}: ${resultOf(delivery)}`;
    const detail = [url && `To ${url} · `, span(duration), excerpt && ` · ${excerpt}`];
    return step(status === 'succeeded' ? 'good' : 'bad', what, at, detail);
  });
  const queued = (state === 'waiting' || state === 'retrying') && subscriptionState !== 'deleted';
  const ending = queued
    ? step('plain', ['Queued. The subscription is ', stateBadge({ state: subscriptionState })], null, note)
    : note && step('plain', note);
  const held = queued && (subscriptionState === 'paused' || subscriptionState === 'parked');
  const title = one.url ?? (subscriptionState === 'deleted' ? 'Deleted subscription' : destinationOf(one));
  return card(`Webhook: ${title}`, steps(attempts, ending), [
    held ? stateBadge({ state: subscriptionState }) : badge(...STATES[state]),
    hosted && organization && postButton(c, to('open-portal', { organization }), 'Open portal', 'small'),
  ]);
}

function skipped({ skippedWebhooks }: EventTrace): Content {
  const list = table(
    skippedWebhooks,
    { Endpoint: ({ url, subscriptionId }) => [url, aside(subscriptionId)], Why: ({ note }) => note },
    undefined,
  );
  return list && card('Endpoints that did not get it', list);
}
