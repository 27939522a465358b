/** An event in transit: its envelope as text, and what routing needs to know without parsing it. */
export interface Message {
  readonly type: string;
  readonly id: string;
  readonly source: string;
  readonly organization?: string | undefined;
  /** A broker's message has it only in its body. */
  readonly subject?: string | undefined;
  /** Set only on a test or a redelivery, which is meant for that one webhook subscription. */
  readonly subscription?: string | undefined;
  readonly orderingKey?: string | undefined;
  /** Its link to the other versions of its emit, as `versions.ts` describes it. */
  readonly versions?: string | undefined;
  /** Set only on a dead-letter topic. */
  readonly deadLetter?: DeadLetterOrigin | undefined;
  readonly body: string;
}

/** The type of a stranger's message that names none. No definition can have it. */
export const NO_TYPE = 'unknown';

/** The body of a message whose data was erased. */
export const ERASED_BODY = '"erased"';

export function isErased({ body }: Pick<Message, 'body'>): boolean {
  return body === ERASED_BODY;
}

export interface DeadLetterOrigin {
  /** The transport subscription that gave up. */
  readonly subscription: string;
  readonly attempts: number;
  readonly error?: string | undefined;
}

/** True if `attributesOf` gives the same for both, apart from the id. */
export function haveAttributesAlike(one: Message, other: Message): boolean {
  return (
    one.type === other.type &&
    one.source === other.source &&
    one.organization === other.organization &&
    one.subscription === other.subscription &&
    one.versions === other.versions
  );
}

/** The contract's message attributes, and the content type that the CloudEvents binding requires. */
export function attributesOf(message: Message, namespace: string): Record<string, string> {
  const attributes: Record<string, string> = {
    'content-type': 'application/cloudevents+json',
    'ce-type': message.type,
    'ce-source': message.source,
    'ce-id': message.id,
  };
  if (message.organization) attributes[`${namespace}-organization`] = message.organization;
  if (message.subscription) attributes[`${namespace}-subscription`] = message.subscription;
  // The majors alone, as the ids could exceed an attribute's size.
  if (message.versions) attributes[`${namespace}-versions`] = message.versions.replace(/:\S+/g, '');
  return attributes;
}
