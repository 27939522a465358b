import { pack } from '../delivery/queue/packing.js';
import { encodeData } from '../event/data.js';
import type { EmitInput, EventDefinition } from '../event/definition.js';
import { EXTENSIONS, type Extended, writeEnvelope } from '../event/envelope.js';
import { checkOrganizationOf, checkText } from '../event/fields.js';
import type { Identity } from '../event/identity.js';
import { rawTextOf } from '../event/json.js';
import { newEventId } from '../event/new-id.js';
import { checkInteger, checkKeys } from '../support/checks.js';
import { invalid, PostriderError } from '../support/errors.js';

/** What an emit is checked against. */
export interface Producer {
  readonly identity: Identity;
  readonly maxEventBytes: number;
  readonly events: ReadonlyMap<string, EventDefinition>;
}

/** What a message gets from the emit that it is part of. */
interface Marks {
  readonly id: string;
  readonly versions?: string | undefined;
  readonly traceparent?: string | undefined;
}

export interface EncodedEvent {
  readonly id: string;
  readonly organization: string | undefined;
  readonly subject: string | undefined;
  readonly packed: string;
  /** The data as the schema gave it. */
  readonly value: unknown;
}

const INPUT_KEYS = ['data', 'subject', 'organization', 'writeSeq', 'id', 'deliverAt', 'delay', 'scheduleKey'] as const;

/** `postrider.write_outbox` replaces this with the time. */
const TIME_PLACEHOLDER = '\x1d';
const TIME_GROWTH = new Date(0).toISOString().length - TIME_PLACEHOLDER.length;

/** Checks an input against every rule, and makes the message that the outbox stores. */
export async function encodeEvent(
  identity: Identity,
  maxBytes: number,
  definition: EventDefinition,
  input: EmitInput<unknown> & Extended,
  { id, versions, traceparent }: Marks = { id: givenIdOf(input) ?? newEventId() },
): Promise<EncodedEvent> {
  const { type } = definition;
  const subject = optional(input.subject, (value) => checkText('subject', value));
  const organization = optional(input.organization, (value) => checkOrganizationOf(definition, value));
  const writeSeq = optional(input.writeSeq, (value) =>
    checkInteger('writeSeq', value, Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER),
  );
  if (definition.webhook && !organization) {
    throw invalid('organization', `is required, because ${type} is a webhook event and could reach no one without it`);
  }
  const checkSize = (bytes: number): void => {
    if (bytes <= maxBytes) return;
    const remedy = 'Send ids and let consumers read the rest, or raise maxEventBytes';
    throw new PostriderError(
      'too_large',
      `The size of ${type} is ${bytes} bytes, and the limit is ${maxBytes}. ${remedy}`,
    );
  };
  checkSize(Buffer.byteLength(rawTextOf(input.data) ?? ''));

  const { value, text } = await encodeData(definition, input.data);
  const orderingKey =
    definition.orderingKey &&
    checkText(`orderingKey of ${type}`, definition.orderingKey({ data: value, subject, organization }));
  const body = writeEnvelope(identity, {
    id,
    type,
    time: TIME_PLACEHOLDER,
    subject,
    organization,
    writeSeq,
    // A posted event stays in the trace in which it began.
    extensions: {
      ...(versions && { [`${identity.namespace}versions`]: versions }),
      ...(traceparent && { traceparent }),
      ...input[EXTENSIONS],
    },
    data: text,
  });
  checkSize(Buffer.byteLength(body) + TIME_GROWTH);
  const packed = pack({ type, id, source: identity.source, organization, subject, orderingKey, versions, body });
  return { id, organization, subject, packed, value };
}

export function givenIdOf(input: EmitInput<unknown>): string | undefined {
  checkKeys('the input of emit()', input, INPUT_KEYS);
  return optional(input.id, (value) => checkText('id', value));
}

/** Null counts as absent, since these values often come straight from a database row. */
function optional<T>(value: unknown, check: (value: unknown) => T): T | undefined {
  return value === undefined || value === null ? undefined : check(value);
}
