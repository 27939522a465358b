import { joinPacked, unpack } from '../delivery/queue/packing.js';
import { runsOf } from '../support/collections.js';
import { ROUND } from './sql/relay.js';
import type { EncodedEmit } from './versions.js';

// Every parameter is text, which all database libraries pass on unchanged.
const WRITE = `select postrider.write_outbox(p_source => $1::text, p_types => $2::text::text[],
  p_external_types => $3::text::text[], p_keyed => $4::text::boolean, p_has_caller_ids => $5::text::boolean, p_packed => $6::text)`;
const WRITE_ONE = 'select postrider.write_event($1, $2, $3, $4, $5, $6, $7, $8, $9)';
const SCHEDULE = `select count(postrider.schedule(p_source => $1::text, p_types => $2::text::text[],
  p_external_types => $3::text::text[], p_keyed => $4::text::boolean, p_has_caller_ids => $5::text::boolean, p_packed => e.packed,
  p_event_id => e.id, p_organization => e.organization, p_subject => e.subject, p_schedule_key => e."scheduleKey",
  p_deliver_at => e."deliverAt", p_delay => postrider.milliseconds(e.delay)))::int
  from json_to_recordset($6::text::json)
    e(packed text, id text, organization text, subject text, "scheduleKey" text, "deliverAt" timestamptz, delay float8)`;

/** A statement makes one outbox row, which must fit one round of the relay by its size and by its count. */
const weigh = ({ packed, definitions }: EncodedEmit): number =>
  Math.max(packed.length, (definitions.length * ROUND.bytes) / ROUND.events);

/** The statements that write these emits, in their order. */
export function statementsOf(source: string, emits: readonly EncodedEmit[]): Iterable<[string, string[]]> {
  const [only] = emits;
  if (emits.length === 1 && only?.definitions.length === 1 && !only.timing) return [[WRITE_ONE, valuesOf(only)]];
  return statementsOfMany(source, emits);
}

function valuesOf({ definitions, idWasGiven, packed }: EncodedEmit): string[] {
  const { source, type, orderingKey = '', id, organization = '', subject = '', body } = unpack(packed);
  const external = definitions[0]?.webhook ? `{${type}}` : '{}';
  return [source, type, external, String(idWasGiven), orderingKey, id, organization, subject, body];
}

function* statementsOfMany(source: string, emits: readonly EncodedEmit[]): Generator<[string, string[]]> {
  for (const alike of neighboursAlike(emits)) {
    const { definitions, timing } = alike[0] as EncodedEmit;
    const types = [definitions, definitions.filter(({ webhook }) => webhook)].map(
      (list) => `{${list.map(({ type }) => type)}}`,
    );
    const keyed = definitions.some(({ orderingKey }) => orderingKey);
    for (const run of runsOf(alike, ROUND.bytes, weigh)) {
      const shared = [source, ...types, String(keyed), String(run.some(({ idWasGiven }) => idWasGiven))];
      if (timing) yield [SCHEDULE, [...shared, JSON.stringify(run.map(scheduledRow))]];
      else yield [WRITE, [...shared, joinPacked(run.map(({ packed }) => packed))]];
    }
  }
}

function scheduledRow({ packed, id, organization, subject, timing }: EncodedEmit): object {
  return { packed, id, organization, subject, ...timing };
}

/** The emits of a statement have the same versions, and all or none of them are scheduled. */
function neighboursAlike(emits: readonly EncodedEmit[]): EncodedEmit[][] {
  const groups: EncodedEmit[][] = [];
  let last: string | undefined;
  for (const emit of emits) {
    const kind = `${emit.timing !== undefined} ${emit.definitions.map(({ type }) => type)}`;
    if (kind === last) groups.at(-1)?.push(emit);
    else groups.push([emit]);
    last = kind;
  }
  return groups;
}
