import { v5 as uuidv5 } from 'uuid';
import { joinPacked } from '../delivery/queue/packing.js';
import type { EmitInput, EventDefinition } from '../event/definition.js';
import { versionOf } from '../event/fields.js';
import { newEventId } from '../event/new-id.js';
import { writeVersions } from '../event/versions.js';
import { type EncodedEvent, encodeEvent, givenIdOf, type Producer } from './encode.js';
import { type Timing, timingOf } from './timing.js';

/** Where an input of `emit` has the older versions that were posted with it. It is not public. */
export const OLDER: unique symbol = Symbol('older');

export interface GivenVersion {
  readonly definition: EventDefinition;
  readonly input: EmitInput<unknown> & { readonly [OLDER]?: readonly GivenVersion[] };
}

/** What one input of `emit` becomes: a message for each version. */
export interface EncodedEmit extends Pick<EncodedEvent, 'id' | 'organization' | 'subject'> {
  readonly idWasGiven: boolean;
  /** Oldest first, like the messages. */
  readonly definitions: readonly EventDefinition[];
  readonly packed: string;
  readonly timing: Timing | undefined;
}

interface Version {
  readonly definition: EventDefinition;
  readonly major: number;
  readonly id: string;
  /** It is asked for only after the versions before it in the list are encoded. */
  readonly input: () => EmitInput<unknown>;
  encoded?: EncodedEvent;
}

/** Every version is encoded before any is written, so a refusal of one leaves none behind. */
export async function encodeEmit(producer: Producer, newest: GivenVersion, traceparent?: string): Promise<EncodedEmit> {
  const idWasGiven = givenIdOf(newest.input) !== undefined;
  const timing = timingOf(newest.input);
  const all = versionsOf(producer, newest, idWasGiven);
  const versions = all.length > 1 ? writeVersions(all) : undefined;
  for (const version of all) {
    const { definition, id } = version;
    const marks = { id, versions, traceparent };
    version.encoded = await encodeEvent(producer.identity, producer.maxEventBytes, definition, version.input(), marks);
  }
  const { id, organization, subject } = (all[0] as Version).encoded as EncodedEvent;
  all.sort((one, other) => one.major - other.major);
  const packed = joinPacked(all.map(({ encoded }) => (encoded as EncodedEvent).packed));
  return {
    id,
    organization,
    subject,
    idWasGiven,
    definitions: all.map(({ definition }) => definition),
    packed,
    timing,
  };
}

/** The versions that the caller gave, and then those that `previous` adds. */
function versionsOf({ events }: Producer, newest: GivenVersion, idWasGiven: boolean): Version[] {
  const all: Version[] = [newest, ...(newest.input[OLDER] ?? [])].map(({ definition, input }) => ({
    definition,
    major: versionOf(definition.type).major,
    id: givenIdOf(input) ?? newEventId(),
    input: () => input,
  }));
  for (const newer of all) {
    const { previous } = newer.definition;
    if (!previous || all.some(({ definition }) => definition.type === previous.event.type)) continue;
    const { type } = previous.event;
    all.push({
      definition: events.get(type) as EventDefinition,
      major: versionOf(type).major,
      // A given id fixes the ids of the older versions too.
      id: idWasGiven ? uuidv5(`${type}/${newer.id}`, uuidv5.URL) : newEventId(),
      input: () => ({ ...newest.input, data: previous.data(newer.encoded?.value) }),
    });
  }
  return all;
}
