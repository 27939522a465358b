import { html } from 'hono/html';
import { DAY } from '../../support/duration.js';
import { compact, number } from './format.js';
import { type Html, table } from './parts.js';

const percent = (share: number): string => (share * 100).toFixed(2);

/** A reading that is not known is not drawn. */
type Reading = number | { readonly atLeast: number };

const isKnown = (reading: Reading): reading is number => typeof reading === 'number';

function inWords(reading: Reading = 0): string {
  if (isKnown(reading)) return number(reading);
  return reading.atLeast > 0 ? `at least ${number(reading.atLeast)}` : 'unknown';
}

/** The indexes of each unbroken run of known readings. */
function knownRuns(readings: readonly Reading[]): number[][] {
  const runs: number[][] = [[]];
  for (const [index, reading] of readings.entries()) {
    if (isKnown(reading)) runs.at(-1)?.push(index);
    else runs.push([]);
  }
  return runs.filter((run) => run.length > 0);
}

/** The least of 2, 4, 6, 8, 10, 20, 40… that holds the peak, so that its half is round too. */
function ceilingOf(peak: number): number {
  const step = 2 * 10 ** Math.floor(Math.log10(Math.max(peak, 1)));
  return Math.max(1, Math.ceil(peak / step)) * step;
}

/**
 * Up to three curves over points at even steps, of which the last is under way and is dashed. Only the curves stretch
 * to the width, so labels keep their size.
 */
export function chart<Point extends { readonly at: Date }>(
  title: string,
  points: readonly Point[],
  curves: Readonly<Record<string, (point: Point) => Reading>>,
): Html {
  const series = Object.entries(curves).map(([name, read]) => ({ name, values: points.map(read) }));
  const top = ceilingOf(Math.max(...series.flatMap(({ values }) => values.filter(isKnown))));
  const last = Math.max(1, points.length - 1);
  const overDays = Number(points.at(-1)?.at) - Number(points[0]?.at) > DAY;
  const clock = (at: Date): string =>
    at
      .toISOString()
      .slice(overDays ? 5 : 11, 16)
      .replace('T', ' ');

  const grid = [0, 0.5, 1].map((share) => {
    const y = `${percent(1 - share)}%`;
    return html`<line x2="100%" y1="${y}" y2="${y}"/><text x="-8" y="${y}" dy="4" text-anchor="end">${compact(top * share)}</text>`;
  });
  const shapes = series.map(({ values }, order) => {
    const line = (run: readonly number[]): string =>
      run.map((index) => `${percent(index / last)},${percent(1 - (values[index] as number) / top)}`).join(' ');
    const runs = knownRuns(values).map((run) => {
      const [from, to] = [run[0] ?? 0, run.at(-1) ?? 0];
      const underWay = to === values.length - 1;
      return html`<polygon points="${percent(from / last)},100 ${line(run)} ${percent(to / last)},100"/>
        <polyline points="${line(underWay ? run.slice(0, -1) : run)}"/>${underWay && html`<polyline class="under-way" points="${line(run.slice(-2))}"/>`}`;
    });
    return html`<g class="series-${order}">${runs}</g>`;
  });
  const anchors = { [Math.round(last / 2)]: 'middle', 0: 'start', [last]: 'end' };
  const marks = points.map(({ at }, index) => {
    const anchor = anchors[index];
    const label = html`<text x="${percent(index / last)}%" y="100%" dy="20" text-anchor="${anchor}">${clock(at)}</text>`;
    const readings = series.map(({ name, values }) => `\n${name}: ${inWords(values[index])}`);
    return html`${anchor && label}<rect x="${percent((index - 0.5) / last)}%" width="${percent(1 / last)}%"
      height="100%"><title>${clock(at)}${readings}</title></rect>`;
  });
  const summary = series.map(({ name, values }) => {
    const peak = values.every(isKnown) ? `${number(Math.max(...values))} at most` : 'and its peak is unknown';
    return `${name}: ${inWords(values.at(-1))} in this step, ${peak}. `;
  });
  const columns = Object.entries(curves).map(([name, read]) => [name, (point: Point) => inWords(read(point))]);
  const values = table(points.toReversed(), { From: ({ at }) => clock(at), ...Object.fromEntries(columns) }, undefined);
  return html`<div class="legend">${series.map(({ name, values }, order) => html`<span><i class="series-${order}"></i>${name}${values.every(isKnown) ? '' : ' (unknown where it has no line)'}</span>`)}</div>
    <div class="plot"><svg class="chart" role="img" aria-label="${summary}">${grid}
    <svg viewBox="0 0 100 100" preserveAspectRatio="none" overflow="visible">${shapes.toReversed()}</svg>${marks}</svg></div>
    <details class="values"><summary>${title} as a table</summary>
      <div tabindex="0" role="group" aria-label="${title} values">${values}</div></details>`;
}
