import { HIGH_CHURN, type Migration, storeCheaply } from '../../db/schema-part.js';

export const scheduledEvents: Migration = {
  sql: `
-- Emits that wait for their time. They are not messages yet, so nothing takes them for published.
create table postrider.scheduled_events (
  position bigint generated always as identity,
  due_at timestamptz not null,
  scheduled_at timestamptz not null,
  keyed boolean not null,
  has_caller_ids boolean not null,
  source text collate "C" not null,
  schedule_key text collate "C",
  -- Of the newest version.
  event_id text collate "C" not null,
  organization text collate "C",
  subject text collate "C",
  types text[] collate "C" not null,
  external_types text[] collate "C" not null,
  -- All its versions, as postrider.write_outbox takes them.
  packed text not null,
  primary key (source, due_at, position)
) ${HIGH_CHURN};
create unique index scheduled_events_by_key on postrider.scheduled_events (schedule_key, source) where schedule_key is not null;
create index scheduled_events_by_organization on postrider.scheduled_events (organization) where organization is not null;
create index scheduled_events_by_subject on postrider.scheduled_events (subject) where subject is not null;
${storeCheaply('scheduled_events', 'packed')}`,
};
