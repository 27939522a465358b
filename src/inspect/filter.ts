import sql, { join, type Sql } from 'sql-template-tag';
import { checkEventType, checkOrganization, checkText, type Organization } from '../event/fields.js';
import type { Identity } from '../event/identity.js';
import { type Moment, toDate } from '../support/moment.js';
import { TEST_TYPE } from '../webhooks/events.js';

/** Every field that is given must match exactly. */
export interface EventFilter {
  readonly id?: string | undefined;
  readonly subject?: string | undefined;
  readonly type?: string | undefined;
  readonly organization?: Organization | undefined;
  /** Stored at or after this. */
  readonly since?: Moment | undefined;
  /** Stored before this. */
  readonly until?: Moment | undefined;
}

export const FILTER_KEYS = ['id', 'subject', 'type', 'organization', 'since', 'until'] as const;

export interface Conditions {
  /** On a stored message. */
  readonly message: Sql;
  /** On a row of `event_index`. It holds for at least the stretches that have a matching message. */
  readonly stretch: Sql;
}

/** Leaves out the copies that a webhook redelivery and a dead-letter topic make. */
export const IS_EVENT: Sql = sql`dead_letter is null and (addressed_to is null or type = ${TEST_TYPE})`;

const FIELDS = { subject: 1, type: 2, organization: 4, id: 8, domain: 16 };

export function conditionsOf({ domain }: Identity, filter: EventFilter): Conditions {
  const message: Sql[] = [];
  const stretch: Sql[] = [];
  let terms: [field: number, value: string][] = [];
  if (filter.type !== undefined) {
    const type = checkEventType('type', filter.type);
    message.push(sql`type = ${type}`);
    terms.push([FIELDS.type, type]);
  }
  if (filter.organization !== undefined) {
    const organization = checkOrganization(filter.organization);
    message.push(sql`organization = ${organization}`);
    terms.push([FIELDS.organization, organization]);
  }
  if (filter.subject !== undefined) {
    const subject = checkText('subject', filter.subject);
    message.push(sql`subject = ${subject}`);
    terms.push([FIELDS.subject, JSON.stringify(subject)]);
  }
  if (filter.id !== undefined) {
    const id = checkText('id', filter.id);
    message.push(sql`event_id = ${id}`);
    terms = [[FIELDS.id, id]];
  }
  if (filter.since !== undefined) {
    const since = toDate('since', filter.since).toISOString();
    message.push(sql`stored_at >= ${since}`);
    stretch.push(sql`latest >= ${since}`);
  }
  if (filter.until !== undefined) {
    const until = toDate('until', filter.until).toISOString();
    message.push(sql`stored_at < ${until}`);
    stretch.push(sql`earliest < ${until}`);
  }
  message.push(sql`split_part(source, '/', 3) = ${domain}`);
  const hashes = [[FIELDS.domain, domain], ...terms].map(([field, value]) => sql`postrider.term(${field}, ${value})`);
  stretch.push(
    sql`fields = ${terms.reduce((sum, [field]) => sum + field, 0)}`,
    sql`(${join(hashes, ' # ')}) = any (hashes)`,
  );
  return { message: join(message, ' and '), stretch: join(stretch, ' and ') };
}

/** The events that were given this id when it was taken, and so were published under derived ones. */
export function derivedFrom({ domain }: Identity, id: string): Conditions {
  const given = JSON.stringify(id);
  return {
    message: sql`postrider.given_id_in(event_id, body) = ${given} and split_part(source, '/', 3) = ${domain}`,
    stretch: sql`fields = ${FIELDS.id}
      and (postrider.term(${FIELDS.domain}, ${domain}) # postrider.term(${FIELDS.id}, ${given})) = any (hashes)`,
  };
}
