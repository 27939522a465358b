import { memberText } from '../../event/json-text.js';
import { ERASED_BODY } from '../../event/message.js';
import type { ConsumerStep } from '../../inspect/consumer-steps.js';
import type { StoredEvent } from '../../inspect/stored-event.js';
import type { EventTrace } from '../../inspect/trace.js';
import type { WebhookStep } from '../../inspect/webhook-steps.js';
import { columns, count, fields, MARK, oneLine, paragraphs, quoted, span, time, type Wire } from '../format.js';
import { endpointOf, resultOf } from './webhooks.js';

const MAX_DATA_IN_A_LINE = 200;
/** A day of retries is 150 attempts. */
const MAX_ATTEMPTS_SHOWN = 10;

const PUBLICATION = {
  outbox: `${MARK.waiting} in the outbox: no running service or run-due has relayed it yet`,
  publishing: `${MARK.warning} publishing: the broker has not accepted it yet`,
  published: `${MARK.good} published`,
};

const STEP_MARKS: Readonly<Record<string, string>> = {
  handled: MARK.good,
  delivered: MARK.good,
  retrying: MARK.warning,
  dead: MARK.bad,
  failed: MARK.bad,
};

export function lineOfEvent(event: Wire<StoredEvent>): string {
  const { id, type, subject, organization, envelope } = event;
  const about = [organization && `organization=${organization}`, subject && `subject=${subject}`].filter(Boolean);
  return oneLine([time(event.time), id, type, ...about, oneLine(dataOf(envelope), MAX_DATA_IN_A_LINE)].join('  '));
}

export function describeTrace(trace: Wire<EventTrace>): string {
  const { id, event, publication, consumers, webhooks, skippedWebhooks, otherSources } = trace;
  const { state, publishedAt } = publication;
  return paragraphs(
    fields({
      Event: id,
      Type: event?.type,
      Source: event?.source,
      Subject: event?.subject,
      Organization: event?.organization,
      'Ordering key': event?.orderingKey,
      Data: event ? dataOf(event.envelope) : 'expired; only an inbox remembers this event',
    }),
    [
      ...(event ? [`${MARK.good} committed at ${time(event.time)}`] : []),
      PUBLICATION[state] + (publishedAt ? ` at ${time(publishedAt)}` : ''),
      ...consumers.map(describeConsumerStep),
      ...webhooks.map((step) => describeWebhookStep(step, id)),
      ...skippedWebhooks.map(
        ({ subscriptionId, note }) => `${MARK.waiting} ${oneLine(`webhook ${subscriptionId}: not owed. ${note}`)}`,
      ),
    ].join('\n'),
    trace.webhookHistoryExpired
      ? 'It is older than the history of webhooks, so deliveries may be missing.'
      : state === 'published' && consumers.length + webhooks.length === 0 && 'No consumer or webhook here takes it.',
    otherSources.length > 0 && oneLine(`${otherSources.join(', ')} also used this id. Choose with --source.`),
    trace.derivedIds.length > 0 &&
      oneLine(`Other events were given this id, and have these: ${trace.derivedIds.join(', ')}`),
  );
}

function describeConsumerStep(step: Wire<ConsumerStep>): string {
  const { system, consumer, state, handledAt, attempt, failures, nextAttemptAt, deadLetterId } = step;
  const when = handledAt ? ` at ${time(handledAt)}${attempt && attempt > 1 ? `, on attempt ${attempt}` : ''}` : '';
  return describeStep(
    state,
    `consumer ${consumer} of ${system}: ${state}${when}${nextAttemptAt ? `, next at ${time(nextAttemptAt)}` : ''}`,
    failures.map((failure) => [`#${failure.attempt}`, time(failure.failedAt), `${MARK.bad} ${failure.error}`]),
    ...step.earlierHandlings.map((earlier) => `Before a replay, it was handled at ${time(earlier.handledAt)}.`),
    step.note,
    deadLetterId && `Once the cause is fixed, in ${system}: postrider dead redeliver ${deadLetterId}`,
  );
}

function describeWebhookStep(step: Wire<WebhookStep>, eventId: string): string {
  const { subscriptionId, subscriptionState, state, attempts } = step;
  const held = subscriptionState === 'paused' && state !== 'delivered';
  const redeliver = `postrider webhooks redeliver ${subscriptionId} --event ${quoted(eventId)}`;
  const repair = state === 'retrying' ? `To retry now: ${redeliver}` : state === 'failed' && redeliver;
  return describeStep(
    state,
    `webhook ${subscriptionId} (${endpointOf(step)}): ${state}`,
    attempts.map((attempt) => [`#${attempt.attempt}`, time(attempt.at), span(attempt.duration), resultOf(attempt)]),
    step.note,
    held ? `It is paused: postrider webhooks resume ${subscriptionId}` : repair,
  );
}

function describeStep(
  state: string,
  heading: string,
  attempts: string[][],
  ...remarks: (string | false | null)[]
): string {
  const hidden = attempts.length - MAX_ATTEMPTS_SHOWN;
  return [
    `${STEP_MARKS[state] ?? MARK.waiting} ${oneLine(heading)}`,
    hidden > 0 && `    ${count(hidden, 'earlier attempt')}; --json has them all`,
    columns(attempts.slice(-MAX_ATTEMPTS_SHOWN), '    '),
    ...remarks.map((remark) => remark && `    ${remark}`),
  ]
    .filter(Boolean)
    .join('\n');
}

/** What a stranger published need not be a CloudEvent. */
function dataOf(envelope: string): string {
  if (envelope === ERASED_BODY) return 'erased';
  try {
    return memberText(envelope, 'data') ?? '';
  } catch {
    return envelope;
  }
}
