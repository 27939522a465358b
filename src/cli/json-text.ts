import { invalid } from '../support/errors.js';

/** What editors and chat programs put into JSON, for which a position alone explains little. */
const CAUSES: readonly (readonly [RegExp, string])[] = [
  [/^$/, 'the text ends too early'],
  [/^['‘’“”]/, 'JSON takes only straight double quotes'],
  [/^(\/[/*]|#)/, 'JSON has no comments'],
  [/^```/, 'a Markdown code fence is not part of JSON'],
  [/^\u00a0/, 'a no-break space stands where a plain space must'],
  [/^\0/, 'save the file as UTF-8'],
];

/** Refuses text that is not JSON, with the line and column of the fault and none of the text. */
export function checkJsonText(field: string, text: string): void {
  if (failureOf(text) === undefined) return;
  const at = faultIn(text);
  const [before, rest] = [text.slice(0, at), text.slice(at)];
  const lines = before.split(/\r\n?|\n/);
  const isAfterComma = before.trimEnd().endsWith(',') && /^[\]}]/.test(rest);
  const cause = isAfterComma ? 'remove the comma before it' : CAUSES.find(([pattern]) => pattern.test(rest))?.[1];
  const place = `line ${lines.length}, column ${(lines.at(-1) as string).length + 1}`;
  throw invalid(field, `must be valid JSON; the fault is at ${place}${cause ? `: ${cause}` : ''}`);
}

/** Node gives no position for an unexpected token, so this finds the longest beginning that could still become JSON. */
function faultIn(text: string): number {
  let [sound, unsound] = [0, text.length + 1];
  while (unsound - sound > 1) {
    const length = (sound + unsound) >>> 1;
    const failure = failureOf(text.slice(0, length));
    const onlyEnds = !failure || new RegExp(`^Unexpected end|JSON at position ${length}\\b`).test(failure);
    if (onlyEnds) sound = length;
    else unsound = length;
  }
  return sound;
}

function failureOf(text: string): string | undefined {
  try {
    JSON.parse(text);
    return undefined;
  } catch (error) {
    return (error as Error).message;
  }
}
