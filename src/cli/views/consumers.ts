import type { ConsumerStatus } from '../../consumer/status.js';
import { count, MARK, oneLine, paragraphs, span, table, type Wire } from '../format.js';

type Shown = Wire<ConsumerStatus>;

export function describeConsumers(consumers: readonly Shown[]): string {
  return paragraphs(
    table(consumers, {
      consumer: ({ name }) => name,
      state: ({ state, problem }) => `${problem ? MARK.bad : MARK.good} ${state}`,
      backlog: backlogOf,
      lag: ({ backlog, lag, backlogUnknown }) => (backlogUnknown ? 'unknown' : backlog > 0 ? span(lag) : undefined),
      dead: ({ deadLetters }) => deadLetters,
      topic: ({ topic }) => topic,
    }),
    consumers.flatMap(remarksOn).join('\n'),
  );
}

export function backlogOf({ backlog, backlogAtMost, backlogUnknown }: Shown): string | number {
  if (!backlogUnknown) return backlogAtMost ? `at most ${backlog}` : backlog;
  return backlog > 0 ? `at least ${backlog}` : 'unknown';
}

function remarksOn({ name, problem, backlogUnknown, unreadable, outOfOrder }: Shown): string[] {
  const remarks = Object.entries(unreadable).map(
    ([type, events]) =>
      `${MARK.warning} ${name} has ${count(events, 'event')} of ${type}, which no running version reads. Deploy one, or: postrider consumers discard ${name} --type ${type}`,
  );
  if (problem) remarks.unshift(`${MARK.bad} ${problem}`);
  if (outOfOrder > 0) {
    const remedy = `"postrider replay ${name} --since <time>" adds them`;
    remarks.push(
      `${MARK.warning} ${name} left out ${count(outOfOrder, 'earlier event')} to keep keys in order. ${remedy}`,
    );
  }
  if (backlogUnknown) remarks.push(`${MARK.waiting} The backlog of ${name} is unknown: ${backlogUnknown}`);
  return remarks.map((remark) => oneLine(remark));
}
