import { versionOf } from '../event/fields.js';
import type { Identity } from '../event/identity.js';
import { readVersions } from '../event/versions.js';
import { type GivenVersion, OLDER } from '../outbox/versions.js';
import type { Emitter } from '../runtime.js';
import { invalid, PostriderError, show } from '../support/errors.js';
import { type PostedEvent, toEmitInput } from './cloudevents.js';

/** One posted event, or several that are linked as the versions of one. */
export interface PostedEmit extends GivenVersion {
  /** The place of its first event in the batch. */
  readonly index: number;
}

interface Checked extends PostedEmit {
  readonly link: unknown;
}

const SHARED_BY_VERSIONS = ['organization', 'deliverAt', 'delay', 'scheduleKey'] as const;

export function toEmits(identity: Identity, emitter: Emitter, posted: readonly PostedEvent[]): PostedEmit[] {
  const at = <T>(index: number, work: () => T): T => {
    try {
      return work();
    } catch (error) {
      throw locate(error, index, posted.length);
    }
  };
  const events = posted.map((event, index) => at(index, () => check(identity, emitter, event, index)));
  const emits: PostedEmit[] = [];
  for (let index = 0; index < events.length; ) {
    const versions = at(index, () => versionsAt(`${identity.namespace}versions`, events, index));
    const [newest, ...older] = versions as [Checked, ...Checked[]];
    const input = older.length > 0 ? { ...newest.input, [OLDER]: older } : newest.input;
    emits.push({ index, definition: newest.definition, input });
    index += versions.length;
  }
  return emits;
}

/** Names the event's place in the batch. */
export function locate(error: unknown, index: number, batchSize: number): unknown {
  if (batchSize === 1 || !(error instanceof PostriderError)) return error;
  return new PostriderError(error.code, `At index ${index}: ${error.message}`);
}

function check(identity: Identity, emitter: Emitter, event: PostedEvent, index: number): Checked {
  const { type, link, input } = toEmitInput(identity, event);
  const definition = emitter.events.get(type as string);
  if (!definition) throw invalid('type', `must be one of ${[...emitter.events.keys()].join(', ')}; got ${show(type)}`);
  return { index, definition, link, input };
}

/** The event at this place and those that it is linked to, newest first. */
function versionsAt(field: string, events: readonly Checked[], index: number): Checked[] {
  const first = events[index] as Checked;
  if (first.link === undefined) return [first];
  const named = readVersions(first.link, { type: first.definition.type, id: first.input.id as string });
  if (!named) throw invalid(field, `must be like "1:<id> 2:<id>", and name this event; got ${show(first.link)}`);
  if (
    new Set(named.map(({ id }) => id)).size < named.length ||
    new Set(named.map(({ major }) => major)).size < named.length
  ) {
    throw invalid(field, 'must name each version once, under an id of its own');
  }
  const neighbours = events.slice(index, index + named.length);
  const { name } = versionOf(first.definition.type);
  return named
    .toSorted((one, other) => other.major - one.major)
    .map(({ major, id }) => {
      const type = `${name}.v${major}`;
      const version = neighbours.find(({ definition, input }) => definition.type === type && input.id === id);
      if (version?.link !== first.link) {
        throw invalid(
          field,
          `names ${type} with the id ${show(id)}. Post all versions side by side in one batch, each with this link`,
        );
      }
      const differing = SHARED_BY_VERSIONS.find((key) => version?.input[key] !== first.input[key]);
      if (differing) throw invalid(differing, 'must be the same in all versions of one event');
      return version as Checked;
    });
}
