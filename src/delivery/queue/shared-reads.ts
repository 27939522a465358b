import type { MessagesById } from './read-messages.js';

const MAX_BYTES = 16 * 2 ** 20;
const KEPT_FOR = 2000;

interface Read {
  readonly messages: Promise<MessagesById>;
  readonly bytes: number;
  readonly timer: NodeJS.Timeout;
}

/**
 * Lets the consumers of one process read the same stretch of a topic from the database once. A message that is erased
 * meanwhile is like one in a lease: the erasure closes it in each consumer's inbox.
 */
export class SharedReads {
  readonly #reads = new Map<string, Read>();
  #bytes = 0;

  /** Calls `read` unless the messages with these ids were asked for a moment ago. */
  get(ids: string, bytes: number, read: () => Promise<MessagesById>): Promise<MessagesById> {
    const known = this.#reads.get(ids);
    if (known) return known.messages;
    const messages = read();
    const forget = (): void => this.#forget(ids);
    this.#reads.set(ids, { messages, bytes, timer: setTimeout(forget, KEPT_FOR).unref() });
    this.#bytes += bytes;
    messages.catch(forget);
    for (const oldest of this.#reads.keys()) if (this.#bytes > MAX_BYTES) this.#forget(oldest);
    return messages;
  }

  #forget(ids: string): void {
    const read = this.#reads.get(ids);
    clearTimeout(read?.timer);
    this.#bytes -= read?.bytes ?? 0;
    this.#reads.delete(ids);
  }
}
