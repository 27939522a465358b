import { versionOf } from './fields.js';
import type { Message } from './message.js';

// One emit can publish several major versions of an event, each under an id of its own. All of them carry the
// extension `<namespace>versions` with the same text, such as `1:<id> 2:<id>`, lowest version first.

export interface LinkedVersion {
  readonly major: number;
  readonly id: string;
}

const LINK = /^\d{1,9}:[\w!~*'()%.-]+( \d{1,9}:[\w!~*'()%.-]+)+$/;

export function writeVersions(versions: readonly LinkedVersion[]): string {
  const rising = versions.toSorted((one, other) => one.major - other.major);
  return rising.map(({ major, id }) => `${major}:${encodeURIComponent(id)}`).join(' ');
}

/** Nothing unless the text is well formed and names this very event, as anyone who may publish can send anything. */
export function readVersions(text: unknown, event: { type: string; id: string }): LinkedVersion[] | undefined {
  if (typeof text !== 'string' || !LINK.test(text)) return undefined;
  try {
    const versions = text.split(' ').map((entry) => {
      const [major, id = ''] = entry.split(':');
      return { major: Number(major), id: decodeURIComponent(id) };
    });
    const own = versionOf(event.type).major;
    return versions.some(({ major, id }) => major === own && id === event.id) ? versions : undefined;
  } catch {
    return undefined;
  }
}

/** The types of all versions of a message's emit, lowest first. */
export function linkedTypes(message: Message): string[] {
  const { name } = versionOf(message.type);
  return readVersions(message.versions, message)?.map(({ major }) => `${name}.v${major}`) ?? [message.type];
}
