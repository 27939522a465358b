import { describe, expect, it, onTestFinished } from 'vitest';
import { check } from '../chaos/check/check.js';
import { seeded } from '../chaos/random.js';
import { report } from '../chaos/report.js';
import { run } from '../chaos/run.js';
import { describeWithPostgres } from './support/needs.js';

describeWithPostgres('the fault run', () => {
  // A second try could hide a violation.
  it('finds nothing wrong after a short run', { timeout: 240_000, retry: 0 }, async () => {
    const ended = new AbortController();
    const settings = { seed: 'ci', transport: 'postgres', events: 2000, faults: 20, gap: 250, patience: 60 };
    const running = run({ ...settings, signal: ended.signal, log() {} });
    onTestFinished(async () => {
      ended.abort();
      await Promise.allSettled([running]);
    });
    const result = await running;

    expect(result.violations, report(result)).toEqual([]);
    expect(result.record.commits.flatMap(({ events }) => events).length).toBeGreaterThanOrEqual(2000);
    expect(result.faults).toEqual(expect.arrayContaining(['process killed', 'Postgres crashed', 'clock jumped']));
    expect(result.rolledBack).toBeGreaterThan(0);
    for (const { name, accepted } of result.record.destinations) expect(accepted, name).not.toEqual([]);
  });
});

describe('the checker', () => {
  const commits = [
    { type: 'moved', organization: 'acme', key: 'k', turn: 2, events: ['c'] },
    { type: 'moved', organization: 'acme', key: 'k', turn: 1, events: ['a', 'b'] },
    { type: 'moved', organization: 'birch', key: null, turn: null, events: ['theirs'] },
    { type: 'noted', organization: 'acme', key: null, turn: null, events: ['note'] },
  ];
  const alert = (id, transition, { accepted = true, ...fields } = {}) => ({
    accepted,
    body: JSON.stringify({ event_id: id, source: 'farm', component: 'anchor', transition, ...fields }),
  });

  function found({ to = {}, ...changes }) {
    const destination = {
      name: 'acme',
      organization: 'acme',
      types: ['moved'],
      ordered: true,
      exactlyOnce: true,
      accepted: ['a', 'b', 'c'],
      refused: [],
      deadLetters: [],
      ...to,
    };
    const record = { commits, destinations: [destination], alerts: [], storedAlerts: [], crashes: [], ...changes };
    return check(record).map(({ property }) => property);
  }

  it.each([
    ['a clean record', {}],
    ['a dead letter in place of an effect', { to: { accepted: ['a', 'c'], deadLetters: ['b'] } }],
    ['a dead letter that was handled late', { to: { accepted: ['a', 'c', 'b'], deadLetters: ['b'] } }],
    ['a late repeat of a webhook', { to: { exactlyOnce: false, accepted: ['a', 'b', 'c', 'a'] } }],
    ['any order where none was asked for', { to: { ordered: false, accepted: ['c', 'b', 'a'] } }],
    [
      'an alert that was retried and repeated',
      {
        alerts: [
          alert('1', 'degraded', { accepted: false }),
          alert('1', 'degraded'),
          alert('2', 'recovered'),
          alert('1', 'degraded'),
        ],
        storedAlerts: ['2'],
      },
    ],
  ])('accepts %s', (_, changes) => {
    expect(found(changes)).toEqual([]);
  });

  it.each([
    ['a missing event', 'lost', { to: { accepted: ['a', 'c'] } }],
    ['an event that was only refused', 'lost', { to: { accepted: ['a', 'b'], refused: ['c'] } }],
    ["a consumer that misses one organization's events", 'lost', { to: { organization: undefined } }],
    ['a rolled-back event', 'uncommitted', { to: { accepted: ['a', 'b', 'c', 'ghost'] } }],
    ['a rolled-back event in dead letters', 'uncommitted', { to: { deadLetters: ['ghost'] } }],
    ['a second effect', 'repeated', { to: { accepted: ['a', 'b', 'c', 'a'] } }],
    ['two commits swapped', 'reordered', { to: { accepted: ['a', 'c', 'b'] } }],
    ['two events of one commit swapped', 'reordered', { to: { accepted: ['b', 'a', 'c'] } }],
    ["another organization's event, even if refused", 'crossed', { to: { refused: ['theirs'] } }],
    ['a type that was not asked for', 'unwanted', { to: { accepted: ['a', 'b', 'c', 'note'] } }],
    ['an alert under a new id', 'alertChanged', { alerts: [alert('1', 'degraded'), alert('2', 'degraded')] }],
    ['an id with two bodies', 'alertChanged', { alerts: [alert('1', 'degraded'), alert('1', 'recovered')] }],
    ['a recovery with no outage', 'alertChanged', { alerts: [alert('1', 'recovered')] }],
    ['an alert that was only refused', 'alertLost', { alerts: [alert('1', 'degraded', { accepted: false })] }],
    ['a stored alert that never came', 'alertLost', { storedAlerts: ['1'] }],
    ['a process that crashed', 'crashed', { crashes: ['relay-0 ended with 1'] }],
  ])('catches %s', (_, property, changes) => {
    expect(found(changes)).toEqual([property]);
  });
});

it('draws the same plan from the same seed', () => {
  const draws = (seed) => Array.from({ length: 5 }, seeded(seed).fraction);
  expect(draws('a')).toEqual(draws('a'));
  expect(draws('a')).not.toEqual(draws('b'));
});
