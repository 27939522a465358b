import { randomUUID } from 'node:crypto';
import { invalid } from '../support/errors.js';
import { MAX_DEPTH, rawTextOf } from './json.js';

/** Data that is only a little too deep is left to the check that can name the field. */
const FAR_TOO_DEEP = 2 * MAX_DEPTH;

/**
 * Cuts the text of a valid JSON array into its items, or that of an object into its keys and values in turn.
 * `JSON.parse` cannot give a value's own text on Node 20. Invalid text is cut too, so it can be measured unparsed.
 */
export function splitJson(text: string, maxPieces: number = Number.POSITIVE_INFINITY): string[] {
  const pieces: string[] = [];
  let depth = 0;
  let start = 0;
  const cut = (index: number): void => {
    const piece = text.slice(start, index).trim();
    if (piece) pieces.push(piece);
    start = index + 1;
  };
  for (let index = 0; index < text.length; index++) {
    if (pieces.length === maxPieces) return pieces;
    if (depth > FAR_TOO_DEEP) throw invalid('The body', `is nested more than ${MAX_DEPTH} levels deep`);
    const character = text[index];
    if (character === '"') index = endOfString(text, index);
    else if ((character === '{' || character === '[') && ++depth === 1) start = index + 1;
    else if ((character === '}' || character === ']') && --depth === 0) cut(index);
    else if ((character === ',' || character === ':') && depth === 1) cut(index);
  }
  cut(text.length);
  return pieces;
}

/** The text of a member of a valid JSON object. Of repeated keys the last counts, as in `JSON.parse`. */
export function memberText(object: string, key: string): string | undefined {
  const pieces = splitJson(object);
  const at = pieces.findLastIndex((piece, index) => index % 2 === 0 && JSON.parse(piece) === key);
  return at < 0 ? undefined : pieces[at + 1];
}

/** The next quote that has an even number of backslashes before it. */
function endOfString(text: string, opening: number): number {
  for (let quote = text.indexOf('"', opening + 1); quote >= 0; quote = text.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (text[quote - backslashes - 1] === '\\') backslashes++;
    if (backslashes % 2 === 0) return quote;
  }
  return text.length;
}

/** Each `rawJson` in it stays as it was written, since `JSON.parse` rounds large numbers. */
export function exactJson(value: unknown, indent: number): string {
  const slot = randomUUID();
  const texts: string[] = [];
  const withSlots = JSON.stringify(
    value,
    (_key, item) => {
      const raw = rawTextOf(item);
      // Valid JSON has these characters only between its tokens.
      return raw !== undefined && texts.push(raw.replace(/[\r\n\t]+/g, ' ')) ? slot : item;
    },
    indent,
  );
  let next = 0;
  return withSlots
    .replaceAll(`"${slot}"`, () => texts[next++] as string)
    .replace(
      /[^\P{Cc}\n]|\p{Bidi_Control}/gu,
      (steering) => `\\u${steering.charCodeAt(0).toString(16).padStart(4, '0')}`,
    );
}
