import type { EmitInput } from '../event/definition.js';
import { EXTENSIONS, type Extended } from '../event/envelope.js';
import type { Identity } from '../event/identity.js';
import { parseJson, rawJson } from '../event/json.js';
import { memberText, splitJson } from '../event/json-text.js';
import { type AnyRequest, headerOf } from '../receiver/request.js';
import { checkChoice, isObject } from '../support/checks.js';
import { invalid, PostriderError, show } from '../support/errors.js';
import { Problem } from './problem.js';

/** An event as the HTTP binding of CloudEvents carries it, not yet checked. */
export interface PostedEvent {
  readonly attributes: unknown;
  /** JSON text. */
  readonly data: string | undefined;
}

export const MAX_BATCH = 1000;
/** Spaces and escapes in its attributes make an event longer as posted than as stored, which `emit` measures. */
const SPELLING_ALLOWANCE = 64 * 1024;

const JSON_TYPE = /^application\/([\w.-]+\+)?json\s*(;|$)/i;
/** `time` is not kept: the time of an event is when it was stored. */
const CORE = ['specversion', 'id', 'source', 'type', 'subject', 'time', 'datacontenttype', 'data'];
/** Our own attributes, which have the namespace as a prefix. */
const OURS = ['organization', 'writeseq', 'subscription', 'versions', 'deliverat', 'delay', 'schedulekey'];

/** Reads binary, structured and batch mode. */
export function readPostedEvents(request: AnyRequest, body: string, maxEventBytes: number): PostedEvent[] {
  const contentType = headerOf(request, 'content-type');
  const named = attributeHeadersOf(request);
  if (named.length > 0 && !/^application\/cloudevents/i.test(contentType ?? '')) {
    const attributes = Object.fromEntries(named.map(([name, value]) => [name.slice(3), decodeHeader(name, value)]));
    return [{ attributes: { ...attributes, datacontenttype: contentType }, data: body }];
  }
  const texts = measuredEvents(body, maxEventBytes);
  if (!isBatch(body)) return [structured('The body', body)];
  checkBetweenEvents(body, texts);
  return texts.map((text, index) => structured(`The event at index ${index}`, text));
}

/** The `ce-` headers, in the order of their names. */
export function attributeHeadersOf(request: AnyRequest): [name: string, value: string][] {
  const { headers } = request;
  return (Symbol.iterator in headers ? [...headers.keys()] : Object.keys(headers))
    .filter((name) => name.startsWith('ce-'))
    .sort()
    .map((name) => [name, headerOf(request, name) ?? '']);
}

function isBatch(body: string): boolean {
  return body.trimStart().startsWith('[');
}

/** Parses the batch's own brackets and commas, with a zero of the same length in place of each event. */
function checkBetweenEvents(body: string, texts: readonly string[]): void {
  let end = body.indexOf('[') + 1;
  let outline = body.slice(0, end);
  for (const text of texts) {
    const start = body.indexOf(text, end);
    outline += body.slice(end, start) + '0'.padEnd(text.length);
    end = start + text.length;
  }
  parseJson('The body', outline + body.slice(end));
}

/** Parsed JSON can take thirty times the memory of its text, so what is past a limit is refused before that. */
function measuredEvents(body: string, maxEventBytes: number): string[] {
  const texts = isBatch(body) ? splitJson(body, MAX_BATCH + 1) : [body];
  if (texts.length > MAX_BATCH)
    throw new PostriderError('too_large', `The batch has too many events: the limit is ${MAX_BATCH}`);
  const index = texts.findIndex(({ length }) => length > maxEventBytes + SPELLING_ALLOWANCE);
  if (index < 0) return texts;
  const place = texts.length > 1 ? `At index ${index}: ` : '';
  const bytes = Buffer.byteLength(texts[index] as string);
  throw new PostriderError('too_large', `${place}The event is ${bytes} bytes, and the limit is ${maxEventBytes}`);
}

/** Checks what is particular to HTTP. `emit` checks the values. `link` names the event's other versions. */
export function toEmitInput(
  { namespace, source }: Identity,
  { attributes, data }: PostedEvent,
): { type: unknown; link: unknown; input: EmitInput<unknown> } {
  if (!isObject(attributes)) throw invalid('An event', `must be a JSON object; got ${show(attributes)}`);
  const { core, ours, others } = sortAttributes(namespace, attributes);
  if (ours.subscription !== undefined) {
    const reason = 'it marks only the tests and redeliveries of the webhook registry';
    throw invalid(`${namespace}subscription`, `must not be set: ${reason}`);
  }
  checkChoice('specversion', core.specversion, ['1.0']);
  checkChoice('source', core.source, [source]);
  if (core.id === undefined) throw invalid('id', 'is required, so that a repeat of the request can be recognized');
  const { datacontenttype = 'application/json' } = core;
  if (typeof datacontenttype !== 'string' || !JSON_TYPE.test(datacontenttype)) {
    const detail = `The data must be application/json; got ${show(datacontenttype)}`;
    throw new Problem(415, 'unsupported_media_type', detail);
  }
  if (data === undefined) throw invalid('data', 'is required, and must be a JSON object');
  for (const [name, value] of others) checkExtension(namespace, name, value);
  const { writeseq } = ours;
  const input = {
    id: core.id,
    subject: core.subject,
    organization: ours.organization,
    // A header is always text.
    writeSeq: typeof writeseq === 'string' && /^-?\d+$/.test(writeseq) ? Number(writeseq) : writeseq,
    deliverAt: ours.deliverat,
    delay: ours.delay,
    scheduleKey: ours.schedulekey,
    data: rawJson(data),
    [EXTENSIONS]: Object.fromEntries(others),
  };
  return { type: core.type, link: ours.versions, input: input as EmitInput<unknown> & Extended };
}

/** Into those of CloudEvents itself, ours without their prefix, and everyone else's. */
function sortAttributes(namespace: string, attributes: Record<string, unknown>) {
  const core: Record<string, unknown> = {};
  const ours: Record<string, unknown> = {};
  const others: [name: string, value: unknown][] = [];
  for (const name of Object.keys(attributes)) {
    const value = attributes[name];
    // In the JSON format of CloudEvents, null means absent.
    if (value === null) continue;
    const short = name.startsWith(namespace) ? name.slice(namespace.length) : '';
    if (CORE.includes(name)) core[name] = value;
    else if (OURS.includes(short)) ours[short] = value;
    else others.push([name, value]);
  }
  return { core, ours, others };
}

/** A slip in one of ours must not pass as someone else's: the event would lack its organization, or be published at once. */
function checkExtension(namespace: string, name: string, value: unknown): void {
  const field = `The attribute ${show(name)}`;
  if (name.startsWith(namespace) || name === 'organization' || name === 'writeseq') {
    throw invalid(field, `is unknown; this platform's are ${namespace}organization and ${namespace}writeseq`);
  }
  if (name === 'deliverat' || name === 'schedulekey') {
    throw invalid(field, `is unknown; this platform's is ${namespace}${name}`);
  }
  if (!/^[a-z0-9]+$/.test(name)) throw invalid(field, 'must have a name of lower-case letters and digits');
  if (typeof value !== 'string' && typeof value !== 'boolean' && !Number.isSafeInteger(value)) {
    throw invalid(field, `must be text, true, false or a whole number; got ${show(value)}`);
  }
}

/** Keeps the data only as text, so that a batch never has more than one event's data parsed. */
function structured(field: string, text: string): PostedEvent {
  const event = parseJson(field, text);
  if (!isObject(event)) return { attributes: event, data: undefined };
  event.data = null;
  return { attributes: event, data: memberText(text, 'data') };
}

/**
 * The binding has a receiver undo HTTP's quoting, and then the percent-encoding. Not every SDK encodes, so a percent sign
 * that begins no escape stands, and so do quotes that are not around the whole value.
 */
function decodeHeader(name: string, header: string): string {
  const value = /^"((?:[^"\\]|\\.)*)"$/.exec(header)?.[1]?.replace(/\\(.)/g, '$1') ?? header;
  try {
    return value.replace(/(%[\da-f]{2})+/gi, decodeURIComponent);
  } catch {
    throw invalid(name, 'must be percent-encoded UTF-8. Write a percent sign as %25, or use structured mode');
  }
}
