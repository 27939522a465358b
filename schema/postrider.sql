-- Written by "npm run schema", for reading and comparing. Do not edit.
-- Versions: alerts 1, console 2, consumer 6, core 2, functions 2, http 2, inspect 3, outbox 7, pubsub 2, queue 4, schedule 1, transport 3, webhooks 4

create table postrider.activity (
  source text collate "C" not null,
  minute timestamp with time zone not null,
  relayed bigint not null,
  handled bigint not null,
  handler_failures bigint not null,
  delivered bigint not null,
  delivery_failures bigint not null,
  outbox_backlog bigint not null,
  consumer_backlog bigint not null,
  webhook_backlog bigint not null,
  outbox_peak bigint not null default 0,
  consumer_peak bigint not null default 0,
  webhook_peak bigint not null default 0,
  consumer_unknown boolean not null default false,
  PRIMARY KEY (source, minute)
) with (fillfactor=70);

create table postrider.alert_components (
  scope text collate "C" not null,
  component text collate "C" not null,
  revision bigint not null,
  state json not null,
  PRIMARY KEY (scope, component)
);

create table postrider.batches (
  queue_id bigint not null,
  position bigint not null,
  enqueued_at timestamp with time zone not null,
  due_at timestamp with time zone,
  lease uuid,
  size integer not null generated always as (cardinality(message_ids)) stored,
  bytes integer not null,
  failures integer not null default 0,
  interruptions integer not null default 0,
  key text collate "C",
  message_ids bigint[] not null,
  parked boolean not null default false,
  copy_of uuid,
  PRIMARY KEY (queue_id, "position")
) with (autovacuum_vacuum_scale_factor=0, autovacuum_vacuum_threshold=5000, vacuum_truncate=false);
CREATE INDEX batches_due ON postrider.batches USING btree (queue_id, due_at, "position") WHERE (due_at IS NOT NULL);
CREATE INDEX batches_keyed ON postrider.batches USING btree (queue_id, key, "position") WHERE (key IS NOT NULL);
CREATE INDEX batches_leased ON postrider.batches USING btree (lease) WHERE (lease IS NOT NULL);
CREATE UNIQUE INDEX batches_copied ON postrider.batches USING btree (queue_id, copy_of) WHERE (copy_of IS NOT NULL);

create table postrider.caller_event_ids (
  source text collate "C" not null,
  id text collate "C" not null,
  used_at timestamp with time zone not null,
  types text[] collate "C",
  organization text collate "C",
  PRIMARY KEY (source, id)
);
CREATE INDEX caller_event_ids_by_time ON postrider.caller_event_ids USING btree (used_at);

create table postrider.carriers (
  round timestamp with time zone not null,
  key uuid not null,
  consumer_id integer not null,
  type text collate "C" not null,
  FOREIGN KEY (consumer_id) REFERENCES postrider.consumers(id) ON DELETE CASCADE,
  PRIMARY KEY (consumer_id, key)
);

create table postrider.chores (
  name text collate "C" not null,
  due_at timestamp with time zone not null,
  progress bigint not null,
  PRIMARY KEY (name)
);

create table postrider.console_tokens (
  digest text collate "C" not null,
  expires_at timestamp with time zone not null,
  PRIMARY KEY (digest)
);

create table postrider.consumer_failures (
  failed_at timestamp with time zone not null,
  key uuid not null,
  consumer_id integer not null,
  attempt integer not null,
  error text not null,
  selectors uuid[]
);
alter table postrider.consumer_failures replica identity full;
CREATE INDEX consumer_failures_by_event ON postrider.consumer_failures USING btree (consumer_id, key);
CREATE INDEX consumer_failures_by_selector ON postrider.consumer_failures USING gin (selectors);
CREATE INDEX consumer_failures_by_time ON postrider.consumer_failures USING btree (failed_at);

create table postrider.consumer_replays (
  consumer_id integer not null,
  since timestamp with time zone not null,
  requested_at timestamp with time zone not null,
  reprocess boolean not null default true,
  events bigint,
  FOREIGN KEY (consumer_id) REFERENCES postrider.consumers(id) ON DELETE CASCADE
);
alter table postrider.consumer_replays replica identity full;

create table postrider.consumer_types (
  consumer_id integer not null,
  type text collate "C" not null,
  dropped_at timestamp with time zone,
  skipped_since timestamp with time zone,
  owed_from timestamp with time zone,
  succeeds boolean not null default false,
  caught_up_at timestamp with time zone,
  out_of_order integer not null default 0,
  has_waiting boolean not null default false,
  FOREIGN KEY (consumer_id) REFERENCES postrider.consumers(id) ON DELETE CASCADE,
  PRIMARY KEY (consumer_id, type)
);

create table postrider.consumers (
  id integer not null generated always as identity,
  domain text collate "C" not null,
  system text collate "C" not null,
  name text collate "C" not null,
  topic text not null,
  source text not null,
  queue_id bigint not null,
  patience double precision not null,
  resumed_at timestamp with time zone not null,
  in_gap boolean not null,
  gaps_closed integer not null default 0,
  rebuild_after timestamp with time zone,
  rebuild_running boolean not null default false,
  rebuild_error text,
  skip_through bigint,
  forget_before timestamp with time zone,
  subscription text collate "C" not null,
  former_names text[] not null default '{}'::text[],
  upgraded_at timestamp with time zone,
  dead_letter_retention double precision,
  letters_expired_at timestamp with time zone,
  letters_expired integer,
  batch_limit integer,
  call_time double precision,
  postponed_until timestamp with time zone,
  longest_postponement double precision,
  UNIQUE (domain, system, name, topic),
  PRIMARY KEY (id)
);

create table postrider.database_identity (
  id uuid not null,
  PRIMARY KEY (id)
);

create table postrider.dead_letters (
  id bigint not null generated always as identity,
  dead_at timestamp with time zone not null,
  message_id bigint,
  key uuid not null,
  consumer_id integer not null,
  attempts integer not null,
  type text collate "C" not null,
  error text not null,
  position bigint,
  keyed boolean not null default false,
  closed_at timestamp with time zone,
  FOREIGN KEY (consumer_id) REFERENCES postrider.consumers(id) ON DELETE CASCADE,
  UNIQUE (consumer_id, key),
  PRIMARY KEY (id)
);
CREATE INDEX dead_letters_by_message ON postrider.dead_letters USING btree (message_id) WHERE (message_id IS NOT NULL);
CREATE INDEX dead_letters_closed ON postrider.dead_letters USING btree (closed_at) WHERE (message_id IS NULL);
CREATE INDEX dead_letters_loose ON postrider.dead_letters USING btree (consumer_id) WHERE (keyed AND ("position" IS NULL) AND (message_id IS NOT NULL));
CREATE TRIGGER note_release AFTER DELETE OR UPDATE OF message_id ON postrider.dead_letters FOR EACH ROW WHEN ((old.message_id IS NOT NULL)) EXECUTE FUNCTION postrider.note_release();

create table postrider.earlier_handlings (
  handled_at timestamp with time zone not null,
  key uuid not null,
  consumer_id integer not null,
  attempt integer not null,
  PRIMARY KEY (consumer_id, key, handled_at)
);
CREATE INDEX earlier_handlings_by_time ON postrider.earlier_handlings USING btree (handled_at);

create table postrider.erasing (
  message_id bigint not null,
  PRIMARY KEY (message_id)
);
CREATE TRIGGER note_release AFTER DELETE OR UPDATE OF message_id ON postrider.erasing FOR EACH ROW WHEN ((old.message_id IS NOT NULL)) EXECUTE FUNCTION postrider.note_release();

create table postrider.event_index (
  first_id bigint not null,
  last_id bigint not null,
  earliest timestamp with time zone not null,
  latest timestamp with time zone not null,
  fields smallint not null,
  hashes integer[] not null,
  PRIMARY KEY (fields, last_id)
);

create table postrider.event_types (
  domain text collate "C" not null,
  system text collate "C" not null,
  type text collate "C" not null,
  webhook boolean not null,
  ordered boolean not null,
  description text,
  needs_uuid_organization boolean not null default false,
  example text,
  PRIMARY KEY (domain, system, type)
);

create table postrider.forwarded_letters (
  message_id bigint not null,
  forwarded_at timestamp with time zone not null,
  attempts integer not null,
  domain text not null,
  system text not null,
  subscription text collate "C" not null,
  PRIMARY KEY (message_id)
);
CREATE TRIGGER note_release AFTER DELETE OR UPDATE OF message_id ON postrider.forwarded_letters FOR EACH ROW WHEN ((old.message_id IS NOT NULL)) EXECUTE FUNCTION postrider.note_release();

create table postrider.google_failures (
  subscription_id uuid not null,
  identity text collate "C" not null,
  first_failed_at timestamp with time zone not null,
  failed_at timestamp with time zone not null,
  attempts integer not null,
  letter text not null,
  PRIMARY KEY (subscription_id, identity)
);

create table postrider.google_webhooks (
  id uuid not null,
  registry text collate "C" not null,
  changes integer not null default 1,
  due_at timestamp with time zone not null,
  claimed_until timestamp with time zone,
  pending_since timestamp with time zone,
  matched_at timestamp with time zone not null,
  PRIMARY KEY (id)
);
CREATE INDEX google_webhooks_due ON postrider.google_webhooks USING btree (registry, due_at);

create table postrider.http_tokens (
  digest text collate "C" not null,
  source text collate "C" not null,
  organization text collate "C" not null,
  expires_at timestamp with time zone not null,
  PRIMARY KEY (digest)
);
CREATE INDEX http_tokens_by_expiry ON postrider.http_tokens USING btree (expires_at);

create table postrider.idempotency_keys (
  digest text collate "C" not null,
  fingerprint text not null,
  claim uuid not null,
  claimed_until timestamp with time zone not null,
  expires_at timestamp with time zone not null,
  status integer,
  answer text,
  sealed boolean,
  PRIMARY KEY (digest)
);
CREATE INDEX idempotency_keys_by_expiry ON postrider.idempotency_keys USING btree (expires_at);

create table postrider.inbox (
  handled_at timestamp with time zone not null,
  key uuid not null,
  consumer_id integer not null,
  attempt integer not null,
  outcome text,
  order_key bigint,
  event_time timestamp with time zone,
  PRIMARY KEY (consumer_id, key)
);
CREATE INDEX inbox_by_order ON postrider.inbox USING btree (consumer_id, order_key, event_time) WHERE (order_key IS NOT NULL);
CREATE INDEX inbox_by_time ON postrider.inbox USING btree (consumer_id, handled_at) WHERE ((get_byte(uuid_send(key), 6) >> 4) <> 7);

create table postrider.log (
  topic_id integer not null,
  size integer not null generated always as (cardinality(message_ids)) stored,
  position bigint not null,
  published_at timestamp with time zone not null,
  bytes integer not null,
  keyed boolean not null,
  types text[],
  message_ids bigint[] not null,
  message_span int8range,
  PRIMARY KEY (topic_id, "position")
);
CREATE INDEX log_by_message ON postrider.log USING btree ((message_ids[1])) WHERE (size = 1);
CREATE INDEX log_by_span ON postrider.log USING gist (message_span) WHERE (size > 1);
CREATE TRIGGER note_release AFTER DELETE ON postrider.log REFERENCING OLD TABLE AS gone FOR EACH STATEMENT EXECUTE FUNCTION postrider.note_release();

create table postrider.messages (
  id bigint not null default nextval('postrider.message_ids'::regclass),
  stored_at timestamp with time zone not null,
  type text collate "C" not null,
  key text collate "C",
  event_id text collate "C" not null,
  source text collate "C" not null,
  organization text collate "C",
  subject text collate "C",
  addressed_to text collate "C",
  versions text collate "C",
  dead_letter text,
  body text not null,
  PRIMARY KEY (id)
);
CREATE INDEX messages_linked ON postrider.messages USING hash (versions) WHERE (versions IS NOT NULL);

create table postrider.outbox (
  position bigint not null,
  size integer not null generated always as (cardinality(message_ids)) stored,
  bytes integer not null,
  external_types text[] collate "C" not null,
  keyed boolean not null,
  has_caller_ids boolean not null,
  source text collate "C" not null,
  types text[] collate "C" not null,
  message_ids bigint[] not null,
  written_at timestamp with time zone,
  committed_at timestamp with time zone,
  deferrals integer default 0,
  PRIMARY KEY (source, "position")
) with (autovacuum_vacuum_scale_factor=0, autovacuum_vacuum_threshold=5000, vacuum_truncate=false);
CREATE CONSTRAINT TRIGGER renumber AFTER INSERT OR UPDATE OF deferrals ON postrider.outbox DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION postrider.renumber();

create table postrider.pubsub_subscriptions (
  path text collate "C" not null,
  started boolean not null,
  caught_up_at timestamp with time zone not null,
  reach double precision,
  sought_to timestamp with time zone not null,
  sought_at timestamp with time zone not null,
  uncounted boolean not null default false,
  PRIMARY KEY (path)
);

create table postrider.queue_spans (
  queue_id bigint not null,
  first_position bigint not null,
  last_position bigint not null,
  ids int8range not null,
  PRIMARY KEY (queue_id, last_position)
);
CREATE INDEX queue_spans_by_ids ON postrider.queue_spans USING gist (ids);

create table postrider.queues (
  id bigint not null generated always as identity,
  name text collate "C" not null,
  family text collate "C",
  last_position bigint not null default 0,
  due_at timestamp with time zone,
  not_before timestamp with time zone,
  served_at timestamp with time zone,
  refused_at timestamp with time zone,
  size bigint not null default 0,
  taken_at timestamp with time zone,
  UNIQUE (name),
  PRIMARY KEY (id)
) with (fillfactor=70);
CREATE INDEX queues_due ON postrider.queues USING btree (family, GREATEST(due_at, not_before)) WHERE ((family IS NOT NULL) AND (due_at IS NOT NULL));
CREATE TRIGGER drop_batches AFTER DELETE ON postrider.queues FOR EACH ROW EXECUTE FUNCTION postrider.drop_batches();

create table postrider.rate_limits (
  name text collate "C" not null,
  untils double precision[] not null,
  uses integer[] not null,
  PRIMARY KEY (name)
) with (fillfactor=50);

create table postrider.released_blocks (
  block bigint not null,
  n bigint not null generated always as identity,
  PRIMARY KEY (block, n)
) with (autovacuum_vacuum_scale_factor=0, autovacuum_vacuum_threshold=5000, vacuum_truncate=false);

create table postrider.scheduled_events (
  position bigint not null generated always as identity,
  due_at timestamp with time zone not null,
  scheduled_at timestamp with time zone not null,
  keyed boolean not null,
  has_caller_ids boolean not null,
  source text collate "C" not null,
  schedule_key text collate "C",
  event_id text collate "C" not null,
  organization text collate "C",
  subject text collate "C",
  types text[] collate "C" not null,
  external_types text[] collate "C" not null,
  packed text not null,
  PRIMARY KEY (source, due_at, "position")
) with (autovacuum_vacuum_scale_factor=0, autovacuum_vacuum_threshold=5000, vacuum_truncate=false);
CREATE INDEX scheduled_events_by_organization ON postrider.scheduled_events USING btree (organization) WHERE (organization IS NOT NULL);
CREATE INDEX scheduled_events_by_subject ON postrider.scheduled_events USING btree (subject) WHERE (subject IS NOT NULL);
CREATE UNIQUE INDEX scheduled_events_by_key ON postrider.scheduled_events USING btree (schedule_key, source) WHERE (schedule_key IS NOT NULL);

create table postrider.schedules (
  source text collate "C" not null,
  name text collate "C" not null,
  cron text not null,
  time_zone text not null,
  type text collate "C" not null,
  next_at timestamp with time zone,
  last_emitted_at timestamp with time zone,
  PRIMARY KEY (source, name)
);

create table postrider.schema_versions (
  part text not null,
  version integer not null,
  last_breaking integer not null default 0,
  digest text,
  PRIMARY KEY (part)
);

create table postrider.signing_keys (
  registry text collate "C" not null,
  generation integer not null,
  public_key json not null,
  sealed_private_key text not null,
  signs_from timestamp with time zone not null,
  PRIMARY KEY (registry, generation)
);

create table postrider.spare_versions (
  message_id bigint not null,
  stored_at timestamp with time zone not null,
  PRIMARY KEY (message_id)
);
CREATE INDEX spare_versions_by_time ON postrider.spare_versions USING btree (stored_at);
CREATE TRIGGER note_release AFTER DELETE OR UPDATE OF message_id ON postrider.spare_versions FOR EACH ROW WHEN ((old.message_id IS NOT NULL)) EXECUTE FUNCTION postrider.note_release();

create table postrider.subscription_places (
  subscription text collate "C" not null,
  id text collate "C" not null,
  label text not null,
  topic text collate "C",
  drained boolean not null default false,
  look uuid,
  PRIMARY KEY (subscription, id)
);

create table postrider.subscriptions (
  queue_id bigint not null,
  topic_id integer not null,
  types text[],
  cursor bigint not null,
  rebuilds boolean not null,
  missed boolean not null default false,
  one_version boolean not null default false,
  again_through bigint not null default 0,
  again_types text[],
  PRIMARY KEY (queue_id),
  FOREIGN KEY (queue_id) REFERENCES postrider.queues(id) ON DELETE CASCADE,
  FOREIGN KEY (topic_id) REFERENCES postrider.topics(id)
) with (fillfactor=50);

create table postrider.systems (
  domain text collate "C" not null,
  system text collate "C" not null,
  namespace text not null,
  max_event_bytes integer not null,
  PRIMARY KEY (domain, system)
);

create table postrider.tombstones (
  selector uuid not null,
  erased_at timestamp with time zone not null,
  PRIMARY KEY (selector)
);
CREATE INDEX tombstones_by_time ON postrider.tombstones USING btree (erased_at);

create table postrider.topics (
  id integer not null generated always as identity,
  domain text collate "C" not null,
  name text collate "C" not null,
  retention interval,
  expired_through bigint not null default 0,
  UNIQUE (domain, name),
  PRIMARY KEY (id)
);

create table postrider.walks (
  name text collate "C" not null,
  frontier bigint not null default 0,
  lap_at bigint not null default 0,
  lap_end bigint not null default 0,
  PRIMARY KEY (name)
);

create table postrider.webhook_allowances (
  registry text collate "C" not null,
  organization text collate "C" not null,
  since timestamp with time zone not null,
  used integer not null,
  PRIMARY KEY (registry, organization)
);

create table postrider.webhook_attempts (
  id bigint not null generated always as identity,
  subscription_id uuid not null,
  recorded_at timestamp with time zone not null,
  succeeded boolean not null,
  ages integer[] not null,
  durations integer[] not null,
  attempts integer[] not null,
  statuses smallint[] not null,
  causes text[],
  excerpts text[],
  message_ids bigint[] not null,
  message_span int8range not null,
  event_stems text[] collate "C" not null,
  url text,
  PRIMARY KEY (subscription_id, succeeded, id)
) with (fillfactor=65);
CREATE INDEX webhook_attempts_by_age ON postrider.webhook_attempts USING btree (succeeded, recorded_at);
CREATE INDEX webhook_attempts_by_event ON postrider.webhook_attempts USING gin (event_stems);
CREATE INDEX webhook_attempts_by_span ON postrider.webhook_attempts USING gist (message_span);
CREATE TRIGGER note_release AFTER DELETE ON postrider.webhook_attempts REFERENCING OLD TABLE AS gone FOR EACH STATEMENT EXECUTE FUNCTION postrider.note_release();

create table postrider.webhook_failures (
  subscription_id uuid not null,
  identity text collate "C" not null,
  message_id bigint not null,
  position bigint not null,
  failed_at timestamp with time zone not null,
  first_failed_at timestamp with time zone,
  failing_for double precision not null default 0,
  undelivered boolean not null default false,
  PRIMARY KEY (subscription_id, identity)
);
CREATE INDEX webhook_failures_by_age ON postrider.webhook_failures USING btree (failed_at) WHERE undelivered;
CREATE INDEX webhook_failures_by_message ON postrider.webhook_failures USING btree (message_id);
CREATE INDEX webhook_failures_undelivered ON postrider.webhook_failures USING btree (subscription_id, failed_at) WHERE undelivered;
CREATE TRIGGER note_release AFTER DELETE OR UPDATE OF message_id ON postrider.webhook_failures FOR EACH ROW WHEN ((old.message_id IS NOT NULL)) EXECUTE FUNCTION postrider.note_release();

create table postrider.webhook_routings (
  id bigint not null generated always as identity,
  routed_at timestamp with time zone not null,
  registry text collate "C" not null,
  origin text not null,
  selection_ids bigint[] not null,
  message_ids bigint[] not null,
  message_span int8range not null,
  delays integer[],
  PRIMARY KEY (registry, routed_at, id)
) with (fillfactor=65);
CREATE INDEX webhook_routings_by_span ON postrider.webhook_routings USING gist (message_span);
CREATE TRIGGER note_release AFTER DELETE ON postrider.webhook_routings REFERENCING OLD TABLE AS gone FOR EACH STATEMENT EXECUTE FUNCTION postrider.note_release();

create table postrider.webhook_selections (
  id bigint not null generated always as identity,
  subscription_id uuid not null,
  registry text collate "C" not null,
  organization text collate "C" not null,
  since timestamp with time zone not null,
  until timestamp with time zone,
  types text[] collate "C" not null,
  prefixes text[] collate "C" not null,
  versions jsonb,
  filter jsonb,
  PRIMARY KEY (id)
);
CREATE INDEX webhook_selections_by_organization ON postrider.webhook_selections USING btree (organization, registry);
CREATE INDEX webhook_selections_by_subscription ON postrider.webhook_selections USING btree (subscription_id);

create table postrider.webhook_subscriptions (
  id uuid not null,
  registry text collate "C" not null,
  organization text collate "C" not null,
  queue_id bigint not null,
  sender text not null default 'postrider'::text,
  google_name text,
  issuer text,
  signer text,
  service_account text,
  mode text not null,
  url text,
  types text[] not null,
  format text not null,
  audience text not null,
  description text,
  ordered boolean not null default false,
  rate_limit integer,
  header_names text[] not null default '{}'::text[],
  headers text,
  secret text,
  created_at timestamp with time zone not null,
  revision integer not null default 1,
  pause_reason text,
  paused_at timestamp with time zone,
  parked boolean not null default false,
  health jsonb not null default '{}'::jsonb,
  filter jsonb,
  versions jsonb,
  content_type text not null default 'application/cloudevents+json'::text,
  payload text not null default 'cloudevent'::text,
  svix_headers boolean not null default false,
  edits integer not null default 1,
  previous_secrets jsonb not null default '[]'::jsonb,
  urgent_through timestamp with time zone,
  dropped bigint not null default 0,
  dropped_at timestamp with time zone,
  dropped_last integer,
  PRIMARY KEY (id),
  FOREIGN KEY (queue_id) REFERENCES postrider.queues(id) ON DELETE CASCADE,
  UNIQUE (queue_id)
) with (fillfactor=70);
CREATE INDEX webhook_subscriptions_by_organization ON postrider.webhook_subscriptions USING btree (registry, organization, id);
CREATE INDEX webhook_subscriptions_dropped ON postrider.webhook_subscriptions USING btree (registry, dropped_at) WHERE (dropped_at IS NOT NULL);
CREATE INDEX webhook_subscriptions_parked ON postrider.webhook_subscriptions USING btree (registry) WHERE parked;
CREATE TRIGGER google_changed AFTER INSERT OR DELETE OR UPDATE OF revision ON postrider.webhook_subscriptions FOR EACH ROW EXECUTE FUNCTION postrider.google_webhook_changed();
CREATE TRIGGER revised BEFORE UPDATE OF revision ON postrider.webhook_subscriptions FOR EACH ROW EXECUTE FUNCTION postrider.webhook_revised();
CREATE TRIGGER selection_changed AFTER INSERT OR DELETE OR UPDATE OF types, filter ON postrider.webhook_subscriptions FOR EACH ROW EXECUTE FUNCTION postrider.webhook_selection_changed();

create table postrider.webhook_versions (
  selection_id bigint not null,
  name text collate "C" not null,
  major integer not null,
  PRIMARY KEY (selection_id, name),
  FOREIGN KEY (selection_id) REFERENCES postrider.webhook_selections(id) ON DELETE CASCADE
);

CREATE OR REPLACE FUNCTION postrider.accepts_work(p_queue bigint, p_served_within double precision)
 RETURNS boolean
 LANGUAGE plpgsql
AS $function$
declare
  v_since timestamptz := postrider.now() - postrider.milliseconds(p_served_within);
begin
  perform from postrider.queues where id = p_queue and served_at > v_since;
  if found then return true; end if;
  -- It may have been served since that look.
  update postrider.queues set refused_at = postrider.now()
  where id = p_queue and refused_at is null and (served_at > v_since) is not true;
  return false;
end $function$;

CREATE OR REPLACE FUNCTION postrider.acknowledge_webhook(p_queue bigint, p_leases uuid[])
 RETURNS void
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  perform postrider.lock_queue(p_queue);
  perform postrider.conclude_webhook(p_queue, array(select position from postrider.leased_positions(p_queue, p_leases)));
end $function$;

CREATE OR REPLACE FUNCTION postrider.add_types(p_consumer integer, p_types text[], p_earliest boolean, p_is_new boolean)
 RETURNS void
 LANGUAGE sql
AS $function$
  insert into postrider.consumer_types (consumer_id, type, succeeds, owed_from, skipped_since)
  select p_consumer, n.type, succeeds, case when from_start then timestamptz 'epoch' end,
    case when from_start and not p_is_new then timestamptz 'epoch' end
  from unnest(p_types) n(type),
    lateral (
      select not p_is_new and right(n.type, 1) <> '*' and exists (
        select from postrider.consumer_types t
        where t.consumer_id = p_consumer and postrider.event_name(t.type) = postrider.event_name(n.type)) as succeeds) known,
    lateral (select p_earliest and not succeeds as from_start) start
  on conflict do nothing
$function$;

CREATE OR REPLACE FUNCTION postrider.addressed_copy(p_id bigint, p_subscription uuid, p_extension text)
 RETURNS bigint
 LANGUAGE sql
AS $function$
  select case when addressed_to is not null then id else postrider.store_copy(id, p_addressed_to => p_subscription::text,
    p_body => regexp_replace(body, '[{]', format('{"%s":"%s",', p_extension, p_subscription))) end
  from postrider.message(p_id)
$function$;

CREATE OR REPLACE FUNCTION postrider.admit(p_consumer integer, p_gaps_closed integer)
 RETURNS boolean
 LANGUAGE plpgsql
AS $function$
begin
  if not postrider.exclude_rebuild(p_consumer) then return false; end if;
  return exists (select from postrider.consumers where id = p_consumer and not in_gap and gaps_closed = p_gaps_closed);
end $function$;

CREATE OR REPLACE FUNCTION postrider.admit_emits(p_source text, p_types text[], p_ids bigint[])
 RETURNS bigint[]
 LANGUAGE plpgsql
AS $function$
declare
  v_admitted bigint[] := '{}';
  v_next int := 1;
  v_first int;
begin
  foreach v_first in array postrider.remember_new_ids(p_source, p_types, p_ids) loop
    v_admitted := v_admitted || p_ids[v_next:v_first - 1];
    v_next := v_first + cardinality(p_types);
    v_admitted := v_admitted || postrider.admit_reuse(p_source, p_types, p_ids[v_first:v_next - 1]);
  end loop;
  return v_admitted || p_ids[v_next:];
end $function$;

CREATE OR REPLACE FUNCTION postrider.admit_reuse(p_source text, p_types text[], p_ids bigint[])
 RETURNS bigint[]
 LANGUAGE plpgsql
AS $function$
declare
  v_event_ids text[];
  v_organization text;
  v_given text;
  v_id text;
  v_derived text[];
  v_used boolean;
  v_repeat boolean;
  v_copies bigint[] := '{}';
begin
  select array_agg(m.event_id order by n), min(m.organization) into v_event_ids, v_organization
  from unnest(p_ids) with ordinality u(id, n), postrider.message(u.id) m;
  v_given := v_event_ids[cardinality(p_types)];
  v_derived := array(select postrider.derived_id(v_given, type, v_organization) from unnest(p_types) type);
  select bool_or(id = any (v_event_ids)), bool_or(id = any (v_derived) or types is null or types && p_types
    and (organization is not distinct from v_organization or organization = postrider.hashed_organization(v_organization)))
  into v_used, v_repeat from unnest(v_event_ids || v_derived) u, postrider.used_id(p_source, u);
  -- The id is still new if it was seen only in an earlier emit of this row that was refused for another of its ids.
  if v_used is not true then
    if postrider.remember_new_ids(p_source, p_types, p_ids) = '{}' then return p_ids; end if;
  end if;
  if v_repeat is not true then
    insert into postrider.caller_event_ids (source, id, used_at, types, organization)
    select p_source, unnest(v_derived), postrider.now(), p_types, v_organization;
    -- A repeat of this emit must find the given id taken for as long as the derived one is remembered.
    foreach v_id in array v_event_ids loop
      update postrider.caller_event_ids set used_at = postrider.now() where source = p_source and id = v_id;
    end loop;
    v_copies := postrider.store_renamed(p_ids, p_types, v_derived, v_given);
  end if;
  perform postrider.delete_messages(p_ids);
  return v_copies;
end $function$;

CREATE OR REPLACE FUNCTION postrider.admit_waiting(p_source text, p_after bigint, p_through bigint)
 RETURNS bigint
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  c_messages constant int := 5000;
  v_row record;
  v_ids bigint[];
  v_count int := 0;
begin
  perform postrider.lock_outbox(p_source);
  for v_row in
    select ctid, * from postrider.outbox
    where source = p_source and position > p_after and position <= p_through and has_caller_ids order by position
  loop
    v_ids := postrider.admit_emits(p_source, v_row.types, v_row.message_ids);
    if v_ids = '{}' then
      delete from postrider.outbox where ctid = v_row.ctid;
    else
      update postrider.outbox set message_ids = v_ids, has_caller_ids = false where ctid = v_row.ctid;
    end if;
    v_count := v_count + v_row.size;
    if v_count >= c_messages then return v_row.position; end if;
  end loop;
  return null;
end $function$;

CREATE OR REPLACE FUNCTION postrider.advance_keys(p_queue bigint, p_keys text[], p_after bigint[], p_now timestamp with time zone, p_leased_until timestamp with time zone DEFAULT NULL::timestamp with time zone)
 RETURNS void
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  update postrider.batches set due_at = coalesce(case when lease is not null then p_leased_until end, p_now)
  where ctid = any (array(
    select (
      select case when b.due_at is null and not b.parked then b.ctid end from postrider.batches b
      where b.queue_id = p_queue and b.key = k.key and b.position > coalesce(k.after, 0) order by b.position limit 1)
    from unnest(p_keys, p_after) k(key, after)));
end $function$;

CREATE OR REPLACE FUNCTION postrider.audit_webhooks(p_registry text, p_router bigint, p_since timestamp with time zone)
 RETURNS TABLE(subscription_id uuid, place text, events bigint, first_ids text[])
 LANGUAGE sql
 STABLE
 SET work_mem TO '256MB'
 SET jit TO 'off'
 SET enable_mergejoin TO 'off'
 SET enable_nestloop TO 'off'
AS $function$
  with routed as (select message_id, routing_id from postrider.routed_since(p_registry, p_since)),
  -- What the topic or the router's queue has that the router has no record of. Unless it is yet to be read, it was lost.
  unrouted as (
    select message_id, bool_or(waits) as waits, max(published_at) as published_at from (
      select unnest(l.message_ids), l.position > s.cursor, l.published_at
      from postrider.subscriptions s join postrider.log l using (topic_id) where s.queue_id = p_router and l.published_at >= p_since
      union all select message_id, true, null from postrider.queued(p_router)) t(message_id, waits, published_at)
    where not exists (select from routed where routed.message_id = t.message_id) group by 1),
  judged as (
    select id, unnest(selection_ids) as selection_id
    from postrider.webhook_routings where registry = p_registry and routed_at >= p_since - interval '60000 ms'),
  -- Each kind of message is judged once for each selection.
  kinds as (
    select j.selection_id, m.type, postrider.webhook_majors(m.versions) as majors, array_agg(m.id) as message_ids
    -- "offset 0" keeps messages from being paired with selections by their organization alone.
    from (
      select r.routing_id, m.* from routed r join postrider.messages_between(0) m on m.id = r.message_id
      where m.id >= (select min(message_id) from routed) and m.addressed_to is null offset 0) m
      join (
        select j.*, s.organization, s.types, s.prefixes, s.filter
        from judged j join postrider.webhook_selections s on s.id = j.selection_id offset 0) j
      on (j.id, j.organization) = (m.routing_id, m.organization)
    where case when m.type = any (j.types) or m.type ^@ any (j.prefixes)
      then j.filter is null or postrider.webhook_filter_passes(j.filter, m.subject, m.body) end
    group by 1, 2, 3),
  owed as (
    select s.subscription_id, unnest(k.message_ids) as message_id, false as waits
    from kinds k join postrider.webhook_selections s on s.id = k.selection_id
    where postrider.webhook_skips_kind(s, k.type, k.majors, null) is null
    union all
    select s.subscription_id, m.id, u.waits
    from unrouted u cross join postrider.message(u.message_id) m
      join postrider.webhook_selections s on s.registry = p_registry and s.organization = m.organization
    where case when u.waits then s.until is null else s.since <= u.published_at and coalesce(s.until > u.published_at, true) end
      and m.addressed_to is null and postrider.webhook_skips(s, m.type, m.versions, m.addressed_to, m.subject, m.body) is null),
  -- The lowest rank counts: an event that was delivered is handled, although a redelivery of it waits.
  seen as (
    select subscription_id, unnest(message_ids) as message_id, 1 as rank
    from postrider.webhook_attempts where succeeded and recorded_at >= p_since
    -- What was appended to an older row has an age below zero.
    union all select subscription_id, u.id, 1 from postrider.webhook_attempts, unnest(message_ids, ages, durations) u(id, age, duration)
    where succeeded and recorded_at >= p_since - interval '60000 ms' and recorded_at < p_since
      and recorded_at + postrider.milliseconds(duration - age + 2) >= p_since
    union all select w.id, q.message_id, 2
    from postrider.webhook_subscriptions w, postrider.queued(w.queue_id) q where w.registry = p_registry
    union all select f.subscription_id, f.message_id, 3
    from postrider.webhook_failures f join postrider.webhook_subscriptions w on w.id = f.subscription_id where f.undelivered
    union all select subscription_id, unnest(message_ids), 4 from postrider.webhook_attempts
    where not succeeded and recorded_at >= p_since and causes[1] = 'erased'),
  placed as (
    select subscription_id, message_id, min(rank) as rank, bool_or(owed) as owed from (
      select subscription_id, message_id, case when waits then 2 end as rank, true as owed from owed
      union all select subscription_id, message_id, rank, false from seen) t group by 1, 2),
  -- A redelivery is another message, so what is not delivered or waiting as itself is looked for by its identity.
  copies as (
    select p.subscription_id, m.source, m.event_id, min(p.rank) as rank,
      bool_or(m.body = '"erased"' and not postrider.is_webhook_test(m.addressed_to, m.type, m.event_id)) as erased
    from placed p cross join postrider.message(p.message_id) m where not p.owed group by 1, 2, 3),
  found as (
    select subscription_id, rank, null as event_id from placed where owed and rank <= 2
    -- An erased event has no organization any more, so only what became of it shows that it was owed.
    union all select subscription_id, rank, null from copies where erased
    union all
    select p.subscription_id, least(p.rank, c.rank), m.event_id
    from placed p cross join postrider.message(p.message_id) m
      left join copies c on (c.subscription_id, c.source, c.event_id) = (p.subscription_id, m.source, m.event_id)
    where p.owed and coalesce(p.rank, 4) > 2)
  select subscription_id, coalesce((array['handled', 'waiting', 'deadLetters', 'erased'])[rank], 'unaccounted'), count(*),
    (array_agg(event_id) filter (where rank is null))[1:100]
  from found group by subscription_id, rank
$function$;

CREATE OR REPLACE FUNCTION postrider.backfill_webhook(p_queue bigint, p_since timestamp with time zone, p_extension text)
 RETURNS integer
 LANGUAGE plpgsql
AS $function$
declare
  w postrider.webhook_subscriptions;
  s postrider.webhook_selections;
  v_own bigint[];
  v_ids bigint[];
begin
  -- A second call waits here, and then finds the first one's record.
  perform pg_advisory_xact_lock(hashtext('postrider backfill'), hashtext(p_queue::text));
  select * into w from postrider.webhook_subscriptions where queue_id = p_queue;
  select * into s from postrider.webhook_selections where subscription_id = w.id and until is null;
  if not found then return 0; end if;
  v_own := array(select id from postrider.webhook_selections where subscription_id = w.id order by id);
  v_ids := array(
    select min(m.id)
    from postrider.routed_since(w.registry, p_since) r cross join postrider.message(r.message_id) m
      left join postrider.webhook_selections had on had.id = any (v_own) and (had.id = any (r.selection_ids)
        or r.origin = 'upgrade' and had.id = v_own[1] and m.stored_at >= w.created_at)
    where m.stored_at >= p_since and m.organization = w.organization and m.addressed_to is null
    group by m.source, m.event_id
    having not coalesce(bool_or(m.type = any (had.types) or m.type ^@ any (had.prefixes)), false)
    order by min(r.routed_at), min(array[r.routing_id, r.n]));
  if w.sender = 'postrider' then perform postrider.learn_webhook_versions(array[s.id], v_ids); end if;
  v_ids := array(
    select m.id from unnest(v_ids) with ordinality u(id, n), postrider.message(u.id) m where postrider.webhook_skips(s, m.type, m.versions, m.addressed_to, m.subject, m.body) is null order by n);
  if v_ids = '{}' then return 0; end if;

  insert into postrider.webhook_routings (routed_at, registry, origin, selection_ids, message_ids, message_span)
  select postrider.now(), w.registry, 'backfill', array[s.id], array_agg(id), postrider.span(array_agg(id))
  from unnest(v_ids) with ordinality u(id, n) group by n / 1000;
  -- Google's subscription takes only what is addressed to it.
  if w.sender <> 'postrider' then
    v_ids := array(select postrider.addressed_copy(id, w.id, p_extension) from unnest(v_ids) id);
  end if;
  perform postrider.enqueue(p_queue, v_ids, p_ordered => w.ordered), postrider.wake_queue(p_queue);
  return cardinality(v_ids);
end $function$;

CREATE OR REPLACE FUNCTION postrider.backlog(p_queue bigint)
 RETURNS TABLE(messages bigint, oldest timestamp with time zone, failed bigint, leased_until timestamp with time zone, bytes bigint)
 LANGUAGE sql
 STABLE
AS $function$
  select case when first.enqueued_at is null then 0 else (select size from postrider.queues where id = p_queue) end,
    first.enqueued_at, (select count(*) from postrider.batches where queue_id = p_queue and failures > 0 and not parked),
    postrider.leased_until(p_queue),
    (select coalesce(sum(bytes) * greatest(1, (select size from postrider.queues where id = p_queue)::numeric / sum(size)), 0)::bigint
      from (select bytes, size from postrider.batches where queue_id = p_queue order by position limit 1000) front)
  from (select) one left join lateral (
    select enqueued_at from postrider.batches where queue_id = p_queue and not parked order by position limit 1) first on true
$function$;

CREATE OR REPLACE FUNCTION postrider.batches_at(p_queue bigint, p_positions bigint[])
 RETURNS tid[]
 LANGUAGE plpgsql
 STABLE
AS $function$
begin
  return array(
    select (select ctid from postrider.batches where queue_id = p_queue and position = p) from unnest(p_positions) p);
end $function$;

CREATE OR REPLACE FUNCTION postrider.batches_between(p_first bigint, p_last bigint, p_queue bigint DEFAULT NULL::bigint)
 RETURNS SETOF postrider.batches
 LANGUAGE sql
 STABLE
AS $function$
  select b.* from (
    select queue_id, first_position, last_position from postrider.queue_spans where ids && int8range(p_first, p_last, '[]')
    union all
    select id, postrider.spanned_through(id) + 1, 9007199254740991 from postrider.queues) s,
  lateral (
    select * from postrider.batches
    where queue_id = s.queue_id and position between s.first_position and s.last_position offset 0) b
  where s.queue_id between coalesce(p_queue, 0) and coalesce(p_queue, 9007199254740991)
    and p_first <= any (message_ids) and p_last >= any (message_ids)
$function$;

CREATE OR REPLACE FUNCTION postrider.begin_rebuild(p_consumer integer, p_timeout integer)
 RETURNS boolean
 LANGUAGE plpgsql
AS $function$
begin
  perform set_config('idle_in_transaction_session_timeout', p_timeout::text, true);
  perform pg_advisory_xact_lock(hashtext('postrider rebuild'), p_consumer);
  return (select in_gap from postrider.consumers where id = p_consumer);
end $function$;

CREATE OR REPLACE FUNCTION postrider.blank_messages(p_ids bigint[])
 RETURNS void
 LANGUAGE plpgsql
AS $function$
begin
  if coalesce(cardinality(p_ids), 0) = 0 then return; end if;
  perform from postrider.messages where id = any (p_ids) order by id for update;
  update postrider.messages
  set body = '"erased"', key = null, organization = null, subject = null,
    dead_letter = '{"attempts":0,"subscription":' || substring(dead_letter from '"subscription" *: *("[^"\\]*")') || '}'
  where id = any (p_ids);
  insert into postrider.erasing select unnest(p_ids) order by 1 on conflict do nothing;
end $function$;

CREATE OR REPLACE FUNCTION postrider.cancel(schedule_key text, system text DEFAULT NULL::text, domain text DEFAULT NULL::text)
 RETURNS boolean
 LANGUAGE plpgsql
AS $function$
#variable_conflict use_variable
declare
  v_sources text[] := array(
    select distinct format('//%s/%s', t.domain, t.system) from postrider.event_types t
    where t.system = coalesce(lower(postrider.trim_blanks(system)), t.system)
      and t.domain = coalesce(lower(postrider.trim_blanks(domain)), t.domain));
begin
  if coalesce(schedule_key, '') = '' then
    raise invalid_parameter_value using message = 'postrider.cancel: schedule_key must be non-empty text';
  elsif cardinality(v_sources) <> 1 then
    raise invalid_parameter_value using message = format(
      'postrider.cancel: %s systems that emit events match. Name one with system =>, and domain => if need be', cardinality(v_sources));
  end if;
  return postrider.cancel_scheduled(v_sources[1], schedule_key);
end $function$;

CREATE OR REPLACE FUNCTION postrider.cancel_scheduled(p_source text, p_schedule_key text)
 RETURNS boolean
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  delete from postrider.scheduled_events where (source = p_source) is true and schedule_key = p_schedule_key;
  return found;
end $function$;

CREATE OR REPLACE FUNCTION postrider.check_data(p_data text)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
declare
  v_brackets text;
begin
  if p_data is null or p_data not like '{%' then perform postrider.refuse('data', 'must be a JSON object'); end if;
  begin
    perform p_data::json;
  exception
    -- The parser's own message would quote the payload.
    when invalid_text_representation then perform postrider.refuse('data', 'must be valid JSON');
    when statement_too_complex then perform postrider.refuse('data', 'is nested more than 64 levels deep');
  end;
  if length(p_data) - length(translate(p_data, '{[', '')) <= 64 then return; end if;
  v_brackets := translate(
    regexp_replace(regexp_replace(p_data, '\\.', '', 'g'), '"[^"]*"|[^]["{}]+', '', 'g'), '{}', '[]');
  for level in 1..64 loop
    v_brackets := replace(v_brackets, '[]', '');
  end loop;
  if v_brackets <> '' then perform postrider.refuse('data', 'is nested more than 64 levels deep'); end if;
end $function$;

CREATE OR REPLACE FUNCTION postrider.check_organization(p_organization text, p_type postrider.event_types)
 RETURNS text
 LANGUAGE plpgsql
AS $function$
declare
  v_organization text := postrider.trim_blanks(p_organization);
begin
  if v_organization collate "C" !~ '^[A-Za-z0-9][A-Za-z0-9_.:|@+-]{0,127}$' then
    perform postrider.refuse('organization', 'must be a UUID, or 1 to 128 letters, digits and _ - . : | @ + that start with a letter or digit');
  elsif v_organization ~* '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' then
    return lower(v_organization);
  elsif v_organization is null and p_type.webhook then
    perform postrider.refuse('organization',
      format('is required, because %s is a webhook event and could reach no one without it', p_type.type));
  elsif v_organization is not null and p_type.needs_uuid_organization then
    perform postrider.refuse('organization', format('must be a UUID, as the contract of %s says', p_type.type));
  end if;
  return v_organization;
end $function$;

CREATE OR REPLACE FUNCTION postrider.check_previous(p_previous json, p_newest postrider.event_types, OUT o_versions postrider.event_types[], OUT o_data text[])
 RETURNS record
 LANGUAGE plpgsql
AS $function$
declare
  v_fits boolean;
begin
  if json_typeof(p_previous) <> 'object' then
    perform postrider.refuse('previous', 'must be a JSON object that maps each older type to its data');
  end if;
  select array_agg(t order by major), array_agg(value::text order by major), count(distinct major) = count(*)
    and bool_and(major < postrider.major_of(p_newest.type) and rtrim(t.type, '0123456789') = rtrim(p_newest.type, '0123456789'))
  into o_versions, o_data, v_fits
  from json_each(p_previous), postrider.registered_type(key, p_newest.system, p_newest.domain) t, postrider.major_of(t.type) major;
  if not v_fits then
    perform postrider.refuse('previous', format('must name only lower major versions of %s, each once', p_newest.type));
  end if;
exception when untranslatable_character or invalid_text_representation then
  perform postrider.refuse('previous', 'must hold no escaped NUL or lone surrogate, which Postgres cannot take apart');
end $function$;

CREATE OR REPLACE FUNCTION postrider.check_text(p_field text, p_text text)
 RETURNS void
 LANGUAGE plpgsql
 STRICT
AS $function$
begin
  if octet_length(p_text) not between 1 and 1024 then
    perform postrider.refuse(p_field, format('must be 1 to 1024 bytes; got %s', octet_length(p_text)));
  end if;
  if encode(convert_to(p_text, 'UTF8'), 'hex') ~ '^(?:..)*(?:[01].|7f|c2[89].|efb7[9a].|(?:ef|f..f)bfb[ef])' then
    perform postrider.refuse(p_field, 'must hold no control characters or noncharacters');
  end if;
end $function$;

CREATE OR REPLACE FUNCTION postrider.check_timing(p_deliver_at timestamp with time zone, p_delay interval, p_schedule_key text)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
begin
  perform postrider.check_text('schedule_key', p_schedule_key);
  if num_nonnulls(p_deliver_at, p_delay) = 2 then
    perform postrider.refuse('deliver_at', 'and delay exclude each other; give one of them');
  elsif num_nonnulls(p_deliver_at, p_delay) = 0 then
    perform postrider.refuse('schedule_key', 'needs deliver_at or delay, as it names an event that waits');
  elsif p_delay not between '0' and '3653 days' then
    perform postrider.refuse('delay', 'must be from zero to ten years');
  elsif p_deliver_at not between '0001-01-01Z' and postrider.now() + '3653 days' then
    perform postrider.refuse('deliver_at', 'must be a time at most ten years ahead');
  end if;
end $function$;

CREATE OR REPLACE FUNCTION postrider.claim(p_consumer integer, p_keys uuid[], p_attempt integer, p_timeout integer, p_order_keys text[] DEFAULT NULL::text[], p_times double precision[] DEFAULT NULL::double precision[])
 RETURNS text
 LANGUAGE plpgsql
AS $function$
declare
  v_timeouts text := set_config('idle_in_transaction_session_timeout', p_timeout::text, true)
    || set_config('statement_timeout', p_timeout::text, true);
  v_now timestamptz := postrider.now();
  v_repeats text;
begin
  -- Repeats are rare, and a plain insert costs half of one that expects conflicts.
  begin
    if p_order_keys is null then
      insert into postrider.inbox (handled_at, key, consumer_id, attempt) select v_now, unnest(p_keys), p_consumer, p_attempt;
    else
      insert into postrider.inbox (handled_at, key, consumer_id, attempt, order_key, event_time)
      select v_now, e.key, p_consumer, p_attempt, hashtextextended(e.order_key collate "C", 0), to_timestamp(e.time / 1000)
      from (select unnest(p_keys), unnest(p_order_keys), unnest(p_times)) e(key, order_key, time);
    end if;
    return '';
  exception when unique_violation then
    with fresh as (insert into postrider.inbox (handled_at, key, consumer_id, attempt, order_key, event_time)
      select v_now, e.key, p_consumer, p_attempt, hashtextextended(e.order_key collate "C", 0), to_timestamp(e.time / 1000)
      from (select unnest(p_keys), unnest(p_order_keys), unnest(p_times)) e(key, order_key, time) on conflict do nothing returning key)
    select string_agg(key::text, ',') into v_repeats from (select unnest(p_keys) except select key from fresh) r(key);
    return coalesce(v_repeats, '');
  end;
end $function$;

CREATE OR REPLACE FUNCTION postrider.claim_one(p_consumer integer, p_key uuid, p_attempt integer, p_timeout integer, p_order_key text, p_time double precision)
 RETURNS text
 LANGUAGE plpgsql
AS $function$
declare
  v_timeouts text := set_config('idle_in_transaction_session_timeout', p_timeout::text, true)
    || set_config('statement_timeout', p_timeout::text, true);
begin
  insert into postrider.inbox (handled_at, key, consumer_id, attempt, order_key, event_time)
  values (postrider.now(), p_key, p_consumer, p_attempt, hashtextextended(p_order_key collate "C", 0), to_timestamp(p_time / 1000))
  on conflict do nothing;
  return case when found then '' else p_key::text end;
end $function$;

CREATE OR REPLACE FUNCTION postrider.claim_types(p_consumer integer, p_types text[], p_starting boolean, p_long_ago double precision, OUT o_since timestamp with time zone, OUT o_types text[], OUT o_returned boolean)
 RETURNS record
 LANGUAGE plpgsql
AS $function$
declare
  v_now timestamptz := postrider.now();
  v_queue bigint := (select queue_id from postrider.consumers where id = p_consumer);
begin
  select coalesce(bool_or(has_waiting and (p_starting
    or type = any (p_types) and dropped_at < v_now - postrider.milliseconds(p_long_ago))), false)
  into o_returned from postrider.consumer_types where consumer_id = p_consumer;
  if o_returned then perform postrider.retry_all_now(v_queue); end if;

  update postrider.consumer_types set dropped_at = v_now
  where consumer_id = p_consumer and type <> all (p_types) and dropped_at is null;
  update postrider.consumer_types
  set dropped_at = null, has_waiting = false, owed_from = coalesce(owed_from, v_now),
    caught_up_at = case when skipped_since is null then caught_up_at else v_now end
  where consumer_id = p_consumer and type = any (p_types)
    and (dropped_at is not null or has_waiting or owed_from is null or skipped_since is not null);
  select min(skipped_since), array_agg(type) into o_since, o_types from postrider.consumer_types
  where consumer_id = p_consumer and type = any (p_types) and skipped_since is not null;
end $function$;

CREATE OR REPLACE FUNCTION postrider.close_dead_letters(p_queue bigint, p_ids bigint[], p_outcome text)
 RETURNS integer
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  l record;
  v_count int := 0;
  v_parked bigint[];
  v_others bigint[];
begin
  perform postrider.lock_queue(p_queue);
  for l in
    select id, consumer_id, key, message_id,
      (select q.position from postrider.queued_at(p_queue, array[d.position]) q where q.parked) as position
    from postrider.dead_letters d where id = any (p_ids) and message_id is not null order by id for update
  loop
    update postrider.dead_letters set message_id = null, position = null, error = '', closed_at = postrider.now() where id = l.id;
    if p_outcome is not null then perform postrider.close_in_inbox(l.consumer_id, array[l.key], p_outcome); end if;
    if l.position is null then v_others := v_others || l.message_id; else v_parked := v_parked || l.position; end if;
    v_count := v_count + 1;
  end loop;
  if p_outcome is null then
    perform postrider.retry_now(p_queue, position) from unnest(v_parked) position;
    perform postrider.enqueue(p_queue, v_others);
  else
    perform postrider.dequeue(p_queue, v_parked);
  end if;
  perform postrider.wake_queue(p_queue);
  return v_count;
end $function$;

CREATE OR REPLACE FUNCTION postrider.close_failures(p_subscription uuid, p_message_ids bigint[])
 RETURNS boolean
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  delete from postrider.webhook_failures where ctid = any (array(
    select (
      select ctid from postrider.webhook_failures
      where subscription_id = p_subscription and identity = postrider.event_identity(m.source, m.event_id))
    from postrider.messages_at(p_message_ids) m));
  return true;
end $function$;

CREATE OR REPLACE FUNCTION postrider.close_in_inbox(p_consumer integer, p_keys uuid[], p_outcome text)
 RETURNS void
 LANGUAGE sql
AS $function$
  insert into postrider.inbox (handled_at, key, consumer_id, attempt, outcome)
  select postrider.now(), unnest(p_keys), p_consumer, 0, p_outcome on conflict do nothing
$function$;

CREATE OR REPLACE FUNCTION postrider.conclude_webhook(p_queue bigint, p_positions bigint[], p_cause text DEFAULT NULL::text)
 RETURNS void
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_subscription uuid := (select id from postrider.webhook_subscriptions where queue_id = p_queue);
  v record;
begin
  perform postrider.lock_queue(p_queue);
  select array_agg(message_id) as ids, array_agg(position) as positions, array_agg(p_cause) as causes,
    array_agg(case when p_cause is null then 1 + failures + interruptions else failures end) as attempts,
    array_agg(case p_cause when 'expired' then 'It waited longer than a backlog is kept'
      when 'given_up' then 'It kept failing while the endpoint accepted other events' end) as excerpts
  into v from (select * from postrider.queued_at(p_queue, p_positions) order by position) queued;
  if v.ids is null then return; end if;
  perform postrider.record_attempts(p_subscription => v_subscription, p_succeeded => p_cause is null,
    p_message_ids => v.ids, p_attempts => v.attempts, p_causes => v.causes, p_excerpts => v.excerpts);
  if p_cause is null then perform postrider.close_failures(v_subscription, v.ids);
  else perform postrider.open_failures(v_subscription, v.ids, v.positions, p_undelivered => true);
  end if;
  perform postrider.dequeue(p_queue, p_positions);
end $function$;

CREATE OR REPLACE FUNCTION postrider.copy_in(p_queue bigint, p_packed text, p_facts json, p_lease uuid, p_duration double precision)
 RETURNS TABLE(n bigint, o_position bigint, o_message_id bigint)
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_now timestamptz := postrider.now();
  v record;
begin
  if not postrider.lock_queue(p_queue) then
    raise exception 'The subscription was removed. Restart the service to create it again';
  end if;
  for v in
    select f.*, md5(f.name)::uuid as copy_of from rows from (string_to_table(p_packed, chr(30)),
      json_to_recordset(p_facts) as (name text, published float8, failures int, interruptions int))
      with ordinality f(packed, name, published, failures, interruptions, n)
  loop
    continue when exists (select from postrider.batches where queue_id = p_queue and copy_of = v.copy_of);
    n := v.n;
    o_message_id := (postrider.store_arrivals(v.packed))[1];
    o_position := postrider.enqueue(p_queue, array[o_message_id],
      p_enqueued_at => to_timestamp(v.published / 1000), p_failures => v.failures);
    update postrider.batches
    set copy_of = v.copy_of, interruptions = v.interruptions, lease = case when due_at is not null then p_lease end,
      due_at = due_at + postrider.milliseconds(case when p_lease is null then 0 else p_duration end)
    where queue_id = p_queue and position = o_position returning lease is not null as leased into v;
    if v.leased then return next; end if;
  end loop;
  -- It counts as a take, so that the next one notices if the clock has gone back since.
  perform postrider.reschedule(p_queue, v_now, p_taken_at => greatest(taken_at, v_now)), postrider.wake_queue(p_queue)
  from postrider.queue_state(p_queue);
end $function$;

CREATE OR REPLACE FUNCTION postrider.count_behind(p_queue bigint, p_position bigint)
 RETURNS bigint
 LANGUAGE sql
 STABLE
AS $function$
  select coalesce(sum(size), 0) from postrider.batches
  where queue_id = p_queue and position > p_position
    and key = (select key from postrider.batches where queue_id = p_queue and position = p_position and parked)
$function$;

CREATE OR REPLACE FUNCTION postrider.count_due(p_queue bigint, p_limit integer, p_now timestamp with time zone)
 RETURNS bigint
 LANGUAGE plpgsql
 STABLE
AS $function$
begin
  return (select coalesce(sum(size), 0) from (
    select case when key is null then size else 1 end as size from postrider.batches
    where queue_id = p_queue and due_at between (select due_at from postrider.queues where id = p_queue) and p_now
    order by due_at limit p_limit) due);
end $function$;

CREATE OR REPLACE FUNCTION postrider.count_unread(p_queue bigint, OUT o_messages bigint, OUT o_oldest timestamp with time zone, OUT o_at_most boolean)
 RETURNS record
 LANGUAGE plpgsql
 STABLE
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  c_counted constant int := 20000;
  s postrider.subscriptions;
  v_entry postrider.log;
  v_effort int := 0;
  v_count int;
begin
  select * into s from postrider.subscriptions where queue_id = p_queue;
  o_messages := 0;
  o_at_most := false;
  for v_entry in select * from postrider.log where topic_id = s.topic_id and position > s.cursor order by position loop
    if v_effort >= c_counted then
      o_messages := o_messages + postrider.topic_head(s.topic_id) - v_entry.position + 1;
      o_oldest := coalesce(o_oldest, v_entry.published_at);
      o_at_most := not '*' = any (coalesce(s.types, '{*}')) or v_entry.position <= s.again_through and s.again_types is not null;
      return;
    end if;
    v_count := cardinality(postrider.wanted_in(s, v_entry));
    v_effort := v_effort + 4 + case when v_count in (0, v_entry.size) then 0 else v_entry.size end;
    o_messages := o_messages + v_count;
    if v_count > 0 then o_oldest := coalesce(o_oldest, v_entry.published_at); end if;
  end loop;
end $function$;

CREATE OR REPLACE FUNCTION postrider.count_webhooks(p_registry text, p_organization text)
 RETURNS integer
 LANGUAGE plpgsql
AS $function$
begin
  perform pg_advisory_xact_lock(hashtext('postrider webhooks'), hashtext(p_registry || p_organization));
  return (select count(*) from postrider.webhook_subscriptions where registry = p_registry and organization = p_organization);
end $function$;

CREATE OR REPLACE FUNCTION postrider.cut_batch(p_queue bigint, p_position bigint, p_cuts bigint[])
 RETURNS void
 LANGUAGE plpgsql
AS $function$
begin
  with whole as (delete from postrider.batches where queue_id = p_queue and position = p_position returning *)
  insert into postrider.batches (queue_id, position, enqueued_at, due_at, lease, failures, interruptions, bytes, key, message_ids)
  select w.queue_id, w.position + p.first - 1, w.enqueued_at, case when w.key is null or p.first = 1 then w.due_at end,
    w.lease, w.failures, w.interruptions, p.bytes, w.key, p.ids
  from whole w, lateral (
    select min(n) as first, sum(octet_length(m.body)) as bytes, array_agg(u.id order by n) as ids
    from unnest(w.message_ids) with ordinality u(id, n), postrider.message(u.id) m
    group by width_bucket(w.position + n - 1, p_cuts)) p;
end $function$;

CREATE OR REPLACE FUNCTION postrider.delete_messages(p_ids bigint[])
 RETURNS void
 LANGUAGE plpgsql
AS $function$
begin
  delete from postrider.messages where id = any (p_ids);
end $function$;

CREATE OR REPLACE FUNCTION postrider.dequeue(p_queue bigint, p_positions bigint[])
 RETURNS void
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_now timestamptz := postrider.now();
  v_keys text[];
  v_removed bigint;
  v_leased_until timestamptz;
begin
  perform postrider.lock_queue(p_queue);
  with gone as (delete from postrider.batches where ctid = any (postrider.batches_at(p_queue, p_positions)) returning *)
  select array_agg(distinct key) filter (where key is not null), coalesce(sum(size) filter (where not parked), 0),
    max(due_at) filter (where lease is not null)
  into v_keys, v_removed, v_leased_until from gone;
  perform postrider.advance_keys(p_queue, v_keys, null, v_now, v_leased_until);
  perform postrider.reschedule(p_queue, v_now, p_removed => v_removed);
end $function$;

CREATE OR REPLACE FUNCTION postrider.dequeue_messages(p_queue bigint, p_ids bigint[], p_leased_too boolean)
 RETURNS void
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_positions bigint[];
begin
  perform postrider.lock_queue(p_queue);
  with touched as (
    select position, size, array_agg(position + n - 1) as leaving from postrider.places_of(p_ids, p_queue)
    where p_leased_too or lease is null group by position, size)
  select array(select unnest(leaving) from touched),
    count(postrider.cut_batch(p_queue, position, array(select p + d from unnest(leaving) p, (values (0), (1)) s(d) order by 1)))
  into v_positions from touched where cardinality(leaving) < size;
  perform postrider.dequeue(p_queue, v_positions);
end $function$;

CREATE OR REPLACE FUNCTION postrider.derived_id(p_given text, p_type text, p_organization text)
 RETURNS text
 LANGUAGE sql
 STABLE
AS $function$
  select encode(set_byte(set_byte(hash, 6, get_byte(hash, 6) & 15 | 128), 8, get_byte(hash, 8) & 63 | 128), 'hex')::uuid::text
  from substr(sha256(convert_to(concat(p_type, '/', p_organization, '/', p_given), 'UTF8')), 1, 16) hash
$function$;

CREATE OR REPLACE FUNCTION postrider.drop_batches()
 RETURNS trigger
 LANGUAGE plpgsql
AS $function$
begin
  delete from postrider.batches where queue_id = old.id;
  return null;
end $function$;

CREATE OR REPLACE FUNCTION postrider.drop_empty_spans(p_first bigint, p_last bigint)
 RETURNS void
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  delete from postrider.queue_spans s where ids && int8range(p_first, p_last, '[]') and (
    select position from postrider.batches
    where queue_id = s.queue_id and position between s.first_position and s.last_position order by position limit 1) is null;
end $function$;

CREATE OR REPLACE FUNCTION postrider.drop_queue(p_queue bigint)
 RETURNS void
 LANGUAGE sql
AS $function$ delete from postrider.queues where id = p_queue $function$;

CREATE OR REPLACE FUNCTION postrider.emit(type text, data json, subject text DEFAULT NULL::text, organization text DEFAULT NULL::text, write_seq bigint DEFAULT NULL::bigint, id text DEFAULT NULL::text, ordering_key text DEFAULT NULL::text, system text DEFAULT NULL::text, domain text DEFAULT NULL::text, previous json DEFAULT NULL::json, deliver_at timestamp with time zone DEFAULT NULL::timestamp with time zone, delay interval DEFAULT NULL::interval, schedule_key text DEFAULT NULL::text)
 RETURNS text
 LANGUAGE sql
AS $function$
  select postrider.emit(type, data::text, subject, organization, write_seq, id, ordering_key, system, domain,
    previous, deliver_at, delay, schedule_key)
$function$;

CREATE OR REPLACE FUNCTION postrider.emit(type text, data jsonb, subject text DEFAULT NULL::text, organization text DEFAULT NULL::text, write_seq bigint DEFAULT NULL::bigint, id text DEFAULT NULL::text, ordering_key text DEFAULT NULL::text, system text DEFAULT NULL::text, domain text DEFAULT NULL::text, previous json DEFAULT NULL::json, deliver_at timestamp with time zone DEFAULT NULL::timestamp with time zone, delay interval DEFAULT NULL::interval, schedule_key text DEFAULT NULL::text)
 RETURNS text
 LANGUAGE sql
AS $function$
  select postrider.emit(type, data::text, subject, organization, write_seq, id, ordering_key, system, domain,
    previous, deliver_at, delay, schedule_key)
$function$;

CREATE OR REPLACE FUNCTION postrider.emit(type text, data text, subject text DEFAULT NULL::text, organization text DEFAULT NULL::text, write_seq bigint DEFAULT NULL::bigint, id text DEFAULT NULL::text, ordering_key text DEFAULT NULL::text, system text DEFAULT NULL::text, domain text DEFAULT NULL::text, previous json DEFAULT NULL::json, deliver_at timestamp with time zone DEFAULT NULL::timestamp with time zone, delay interval DEFAULT NULL::interval, schedule_key text DEFAULT NULL::text)
 RETURNS text
 LANGUAGE plpgsql
AS $function$
#variable_conflict use_variable
declare
  v_newest postrider.event_types := postrider.registered_type(type, system, domain);
  v_source text := format('//%s/%s', v_newest.domain, v_newest.system);
  v_id text := coalesce(id, postrider.uuid_v7()::text);
  v_is_scheduled boolean := num_nonnulls(deliver_at, delay, schedule_key) > 0;
  v_system postrider.systems;
  -- These lists have an item for each version, oldest first.
  v_versions postrider.event_types[];
  v_data text[];
  v_types text[];
  v_ids text[];
  v_messages text[];
  v_version postrider.event_types;
  v_external_types text[] := '{}';
  v_keyed boolean := false;
  v_organization text;
  v_link text;
  v_body text;
begin
  select * into v_system from postrider.systems s where (s.domain, s.system) = (v_newest.domain, v_newest.system);
  perform postrider.check_text('id', id), postrider.check_text('subject', subject),
    postrider.check_text('ordering_key', ordering_key);
  if write_seq not between -9007199254740991 and 9007199254740991 then
    perform postrider.refuse('write_seq', 'must be from -9007199254740991 to 9007199254740991');
  end if;
  if v_is_scheduled then perform postrider.check_timing(deliver_at, delay, schedule_key); end if;
  if previous is not null then select * into v_versions, v_data from postrider.check_previous(previous, v_newest); end if;
  v_versions := v_versions || v_newest;
  v_data := array_append(v_data, postrider.trim_blanks(data));

  foreach v_version in array v_versions loop
    v_organization := postrider.check_organization(organization, v_version);
    if v_version.ordered and ordering_key is null then
      perform postrider.refuse('ordering_key', format('is required, because %s has an orderingKey', v_version.type));
    end if;
    v_keyed := v_keyed or v_version.ordered;
    v_types := v_types || v_version.type;
    if v_version.webhook then v_external_types := v_external_types || v_version.type; end if;
    v_ids := v_ids || case when v_version.type = v_newest.type then v_id
      when id is null then postrider.uuid_v7()::text else postrider.derived_id(id, v_version.type || ' before ' || v_newest.type, null) end;
  end loop;
  if ordering_key is not null and not v_keyed then
    perform postrider.refuse('ordering_key', format('must be left out, because %s has no orderingKey', v_newest.type));
  end if;
  if previous is not null then v_link := postrider.link_versions(v_types, v_ids); end if;

  for i in 1..cardinality(v_versions) loop
    v_body := concat('{"specversion":"1.0","id":', to_json(v_ids[i]), ',"source":"', v_source, '","type":"', v_types[i], '"',
      ',"subject":' || to_json(subject)::text, ',"time":"', chr(29), '","datacontenttype":"application/json"',
      ',"' || v_system.namespace || 'organization":"' || v_organization || '"',
      ',"' || v_system.namespace || 'writeseq":' || write_seq::text,
      ',"' || v_system.namespace || 'versions":"' || v_link || '"', ',"data":', v_data[i], '}');
    -- chr(29) becomes a time of 24 characters.
    if octet_length(v_body) + 23 > v_system.max_event_bytes then
      raise program_limit_exceeded using message = format(
        'postrider.emit: the size of %s is %s bytes, and the limit is %s. Send ids and let consumers read the rest, or raise maxEventBytes',
        v_types[i], octet_length(v_body) + 23, v_system.max_event_bytes);
    end if;
    perform postrider.check_data(v_data[i]);
    v_messages := v_messages || postrider.pack_message(p_type => v_types[i],
      p_key => case when (v_versions[i]).ordered then ordering_key end, p_event_id => v_ids[i], p_source => v_source,
      p_organization => v_organization, p_subject => subject, p_body => v_body, p_versions => v_link);
  end loop;

  if v_is_scheduled then
    perform postrider.schedule(p_source => v_source, p_types => v_types, p_external_types => v_external_types,
      p_keyed => v_keyed, p_has_caller_ids => id is not null, p_packed => array_to_string(v_messages, chr(30)),
      p_event_id => v_id, p_organization => v_organization, p_subject => subject, p_schedule_key => schedule_key,
      p_deliver_at => deliver_at, p_delay => delay);
  else
    perform postrider.write_outbox(p_source => v_source, p_types => v_types, p_external_types => v_external_types,
      p_keyed => v_keyed, p_has_caller_ids => id is not null, p_packed => array_to_string(v_messages, chr(30)));
  end if;
  return v_id;
end $function$;

CREATE OR REPLACE FUNCTION postrider.enqueue(p_queue bigint, p_ids bigint[], p_ordered boolean DEFAULT true, p_bytes integer DEFAULT NULL::integer, p_enqueued_at timestamp with time zone DEFAULT NULL::timestamp with time zone, p_delay double precision DEFAULT 0, p_failures integer DEFAULT 0, p_in_runs boolean DEFAULT false, p_lease uuid DEFAULT NULL::uuid)
 RETURNS bigint
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  c_batch_bytes constant int := 1024 * 1024;
  c_run_bytes constant int := 64 * 1024;
  v_now timestamptz := postrider.now();
  v_due timestamptz := v_now + postrider.milliseconds(p_delay);
  v_at timestamptz := coalesce(p_enqueued_at, v_now);
  v_size int := cardinality(p_ids);
  v_before bigint;
begin
  if coalesce(v_size, 0) = 0 then return null; end if;
  update postrider.queues
  set last_position = last_position + v_size, size = size + v_size, due_at = least(due_at, v_due),
    taken_at = case when p_lease is null then taken_at else v_now end
  where id = p_queue returning last_position - v_size into v_before;
  if not found then return null; end if;

  if not p_ordered and p_bytes is not null then
    insert into postrider.batches (queue_id, position, enqueued_at, due_at, lease, failures, bytes, message_ids)
    values (p_queue, v_before + 1, v_at, v_due, p_lease, p_failures, p_bytes, p_ids);
    return v_before + v_size;
  end if;

  insert into postrider.batches (queue_id, position, enqueued_at, due_at, failures, bytes, key, message_ids)
  select p_queue, v_before + 1 + sum(cardinality(ids)) over (order by key is not null, n) - cardinality(ids), v_at,
    case when key is null or (leads and (
      select b.position from postrider.batches b where b.queue_id = p_queue and b.key = r.key
      order by b.position desc limit 1) is null) then v_due end,
    p_failures, bytes, key, ids
  from (
    select key, min(n) as n, min(n) = min(first) as leads, sum(bytes) as bytes, array_agg(id order by n) as ids from (
      select *, sum(bytes) over by_key as filled, first_value(n) over by_key as first from (
        select n, u.id, case when p_ordered then m.key end as key, octet_length(m.body) as bytes
        from unnest(p_ids) with ordinality u(id, n), postrider.message(u.id) m) m
      window by_key as (partition by key order by n rows unbounded preceding)) m
    group by key, case when key is null then filled / c_batch_bytes when p_in_runs then filled / c_run_bytes else n end) r;
  return v_before + v_size;
end $function$;

CREATE OR REPLACE FUNCTION postrider.ensure_queue(p_name text, p_family text DEFAULT NULL::text)
 RETURNS bigint
 LANGUAGE plpgsql
AS $function$
declare
  v_id bigint;
begin
  loop
    select id into v_id from postrider.queues where name = p_name;
    if found then return v_id; end if;
    insert into postrider.queues (name, family) values (p_name, p_family) on conflict do nothing;
  end loop;
end $function$;

CREATE OR REPLACE FUNCTION postrider.epoch_milliseconds(moment timestamp with time zone)
 RETURNS double precision
 LANGUAGE sql
 STABLE
AS $function$ select date_part('epoch', moment) * 1000 $function$;

CREATE OR REPLACE FUNCTION postrider.erase_excerpts(p_ids bigint[])
 RETURNS integer
 LANGUAGE plpgsql
AS $function$
declare
  r record;
  v_span int8range := postrider.span(p_ids);
  v_count int := 0;
begin
  for r in
    select subscription_id, succeeded, id, message_ids, excerpts from postrider.webhook_attempts a
    where message_span && v_span and excerpts is not null
      and exists (select from unnest(message_ids, excerpts) u(id, excerpt) where (excerpt is not null and u.id in (select unnest(p_ids))) is true)
    order by 1, 2, 3 for update
  loop
    update postrider.webhook_attempts set excerpts = array(
      select case when u.id not in (select unnest(p_ids)) then excerpt end
      from unnest(r.message_ids, r.excerpts) with ordinality u(id, excerpt, n) order by n)
    where (subscription_id, succeeded, id) = (r.subscription_id, r.succeeded, r.id);
    v_count := v_count + (
      select count(excerpt) from unnest(r.message_ids, r.excerpts) u(id, excerpt) where u.id in (select unnest(p_ids)));
  end loop;
  return v_count;
end $function$;

CREATE OR REPLACE FUNCTION postrider.erase_for_consumer(p_consumer integer, p_ids bigint[], p_keys uuid[], OUT o_discarded integer, OUT o_errors integer)
 RETURNS record
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_queue bigint := (select queue_id from postrider.consumers where id = p_consumer);
  v_span int8range := postrider.span(p_ids);
  v_waiting bigint[];
  v_in_hand bigint[];
  v_letters bigint[];
  v_owed bigint[];
  v_keys uuid[];
begin
  perform postrider.lock_queue(v_queue);
  select array_agg(message_id) filter (where not in_hand), array_agg(message_id) filter (where in_hand)
  into v_waiting, v_in_hand from postrider.holders(p_ids, v_queue);
  select array_agg(id), array_agg(message_id) into v_letters, v_owed
  from postrider.dead_letters where consumer_id + 0 = p_consumer and message_id = any (p_ids);
  v_owed := v_owed || v_waiting || array(
    select unnest(postrider.wanted_in(s, l)) from postrider.subscriptions s
    join postrider.log_between(lower(v_span), upper(v_span) - 1) l using (topic_id)
    where s.queue_id = v_queue and l.position > s.cursor intersect select unnest(p_ids));
  v_keys := array(
    select key from unnest(p_ids, p_keys) e(id, key) group by key
    having bool_or(id in (select unnest(v_owed))) and not bool_or(id in (select unnest(v_in_hand)))
      and not exists (select from postrider.inbox i where i.consumer_id = p_consumer and i.key = e.key));
  o_discarded := cardinality(v_keys);
  perform postrider.close_in_inbox(p_consumer, v_keys, 'erased');
  if v_letters is not null then perform postrider.close_dead_letters(v_queue, v_letters, 'erased'); end if;
  if v_waiting is not null then
    perform postrider.dequeue_messages(v_queue, v_waiting, true), postrider.wake_queue(v_queue);
  end if;
  update postrider.consumer_failures set error = 'erased', selectors = null
  where error <> 'erased' and ctid = any (array(
    select f.ctid from unnest(p_keys) k,
      lateral (select ctid from postrider.consumer_failures where consumer_id = p_consumer and key = k offset 0) f));
  get diagnostics o_errors = row_count;
end $function$;

CREATE OR REPLACE FUNCTION postrider.erase_for_webhook(p_subscription uuid, p_ids bigint[], p_in_hand_too boolean)
 RETURNS integer
 LANGUAGE plpgsql
AS $function$
declare
  v_queue bigint := (select queue_id from postrider.webhook_subscriptions where id = p_subscription);
  v_waiting bigint[];
  v_ids bigint[];
begin
  if postrider.lock_queue(v_queue) then
    v_waiting := array(select message_id from postrider.holders(p_ids, v_queue) where p_in_hand_too or not in_hand);
    perform postrider.dequeue_messages(v_queue, v_waiting, true), postrider.wake_queue(v_queue);
  end if;
  with closed as (
    delete from postrider.webhook_failures where subscription_id = p_subscription and message_id = any (p_ids)
    returning message_id, undelivered)
  select array(select message_id from closed where undelivered union select unnest(v_waiting)) into v_ids;
  if v_ids <> '{}' then
    perform postrider.record_attempts(p_subscription => p_subscription, p_succeeded => false, p_message_ids => v_ids,
      p_attempts => array_fill(0, array[cardinality(v_ids)]), p_causes => array_fill('erased'::text, array[cardinality(v_ids)]),
      p_excerpts => null);
  end if;
  return cardinality(v_ids);
end $function$;

CREATE OR REPLACE FUNCTION postrider.erased_through(p_source text, p_organization text, p_subject text)
 RETURNS timestamp with time zone
 LANGUAGE plpgsql
 STABLE
AS $function$
declare
  v_selectors uuid[] := postrider.selectors_of(p_source, p_organization, p_subject);
begin
  return (select max(erased_at) from postrider.tombstones where selector = any (v_selectors));
end $function$;

CREATE OR REPLACE FUNCTION postrider.event_identity(p_source text, p_id text)
 RETURNS text
 LANGUAGE sql
 IMMUTABLE
AS $function$ select md5(p_source || chr(31) || p_id) $function$;

CREATE OR REPLACE FUNCTION postrider.event_name(p_type text)
 RETURNS text
 LANGUAGE sql
 IMMUTABLE
AS $function$ select left(p_type, -1 - length(split_part(p_type, '.', -1))) $function$;

CREATE OR REPLACE FUNCTION postrider.event_stem(p_id text)
 RETURNS text
 LANGUAGE sql
 IMMUTABLE
AS $function$ select case when p_id ~ '^[0-9a-f-]{14}7' then left(p_id, 12) else p_id end $function$;

CREATE OR REPLACE FUNCTION postrider.event_time(p_time timestamp with time zone)
 RETURNS text
 LANGUAGE sql
 STABLE
AS $function$ select to_char(p_time at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"') $function$;

CREATE OR REPLACE FUNCTION postrider.exclude_rebuild(p_consumer integer)
 RETURNS boolean
 LANGUAGE sql
AS $function$ select pg_try_advisory_xact_lock_shared(hashtext('postrider rebuild'), p_consumer) $function$;

CREATE OR REPLACE FUNCTION postrider.expire_inbox(p_consumer integer, p_limit integer)
 RETURNS integer
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_before timestamptz := (select forget_before from postrider.consumers where id = p_consumer);
  v_key uuid := rpad(lpad(to_hex(greatest(postrider.epoch_milliseconds(v_before), 0)::bigint), 12, '0'), 32, '0');
  v_removed int;
begin
  -- A letter whose event was handled after all must not count as open again.
  update postrider.dead_letters d set message_id = null, error = '', closed_at = postrider.now()
  where consumer_id = p_consumer and message_id is not null
    and (select handled_at from postrider.inbox i where i.consumer_id = p_consumer and i.key = d.key) < v_before
    and not postrider.holds_key(d);
  delete from postrider.inbox where consumer_id = p_consumer and key = any (array(
    (select key from postrider.inbox where consumer_id = p_consumer and key < v_key and handled_at < v_before order by key limit p_limit)
    union all
    (select key from postrider.inbox where consumer_id = p_consumer and get_byte(uuid_send(key), 6) >> 4 <> 7 and handled_at < v_before
      order by handled_at limit p_limit)));
  get diagnostics v_removed = row_count;
  return v_removed;
end $function$;

CREATE OR REPLACE FUNCTION postrider.expire_log(p_topic integer)
 RETURNS boolean
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  c_rows constant int := 5000;
  v_fills int := 50;
  v_from bigint;
  v_cutoff timestamptz;
  v_due bigint;
  v_through bigint;
  v_rows int := 0;
  v_entry record;
  v_reader record;
begin
  perform pg_advisory_xact_lock(hashtext('postrider log'), p_topic);
  select expired_through, postrider.now() - postrider.retention_of(t) into v_from, v_cutoff
  from postrider.topics t where id = p_topic;
  for v_entry in
    select position + size - 1 as last, published_at from postrider.log
    where topic_id = p_topic and position > v_from order by position limit c_rows
  loop
    exit when v_entry.published_at >= v_cutoff;
    v_due := v_entry.last;
    v_rows := v_rows + 1;
  end loop;
  if v_rows = 0 then return false; end if;

  v_through := v_due;
  for v_reader in
    select queue_id, cursor from postrider.subscriptions
    where topic_id = p_topic and cursor < v_due and not rebuilds and not missed order by queue_id
  loop
    while v_reader.cursor < v_due and v_fills > 0 loop
      v_reader.cursor := postrider.fill(v_reader.queue_id);
      v_fills := v_fills - 1;
    end loop;
    v_through := least(v_through, v_reader.cursor);
  end loop;

  update postrider.subscriptions s set cursor = v_through, missed = missed or exists (
    select from postrider.log l
    where l.topic_id = p_topic and l.position > s.cursor and l.position <= v_through and postrider.wanted_in(s, l) <> '{}')
  where topic_id = p_topic and cursor < v_through;
  delete from postrider.log where topic_id = p_topic and position > v_from and position <= v_through;
  update postrider.topics set expired_through = v_through where id = p_topic;
  return v_rows = c_rows or v_through < v_due;
end $function$;

CREATE OR REPLACE FUNCTION postrider.expire_webhook_work(p_queue bigint, p_before timestamp with time zone)
 RETURNS void
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  perform postrider.lock_queue(p_queue);
  perform postrider.conclude_webhook(p_queue, array(
    select position from (
      select position, bool_and(enqueued_at < p_before) over earlier as old, sum(size) over earlier - size as ahead
      from postrider.queue_front(p_queue, 1000) window earlier as (order by position)) first
    where old and ahead < 1000), 'expired');
end $function$;

CREATE OR REPLACE FUNCTION postrider.extend_leases(p_queue bigint, p_leases uuid[], p_duration double precision)
 RETURNS boolean
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_now timestamptz := postrider.now();
begin
  perform postrider.lock_queue(p_queue);
  update postrider.batches
  set due_at = case when due_at is not null then v_now + postrider.milliseconds(p_duration) end,
    lease = case when p_duration > 0 then lease end, failures = failures + (p_duration = 0)::int
  where lease = any (p_leases) and queue_id + 0 = p_queue;
  if not found then return false; end if;
  perform postrider.reschedule(p_queue, v_now);
  return true;
end $function$;

CREATE OR REPLACE FUNCTION postrider.extend_spans()
 RETURNS boolean
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  c_span constant int := 250;
  v_queue bigint;
  v_after bigint;
begin
  select id into v_queue from postrider.queues q where c_span <= (
    select sum(size) from (
      select size from postrider.batches where queue_id = q.id and position > (select postrider.spanned_through(q.id))
      order by position limit c_span) tail)
  order by id limit 1;
  if not found then return false; end if;
  perform postrider.lock_queue(v_queue);
  v_after := postrider.spanned_through(v_queue);
  insert into postrider.queue_spans
  select v_queue, min(position), max(position + size - 1), int8range(min(id), max(id), '[]') from (
    select *, sum(size) over (order by position) - size as ahead from (
      select position, size, message_ids from postrider.batches where queue_id = v_queue and position > v_after
      order by position limit 40 * c_span) tail offset 0) b, unnest(message_ids) id
  where ahead < 200 * c_span group by ahead / c_span;
  return true;
end $function$;

CREATE OR REPLACE FUNCTION postrider.external_versions(p_ids bigint[], p_external_types text[])
 RETURNS bigint[]
 LANGUAGE plpgsql
AS $function$
declare
  m record;
  v_majors text[] := array(select split_part(unnest(p_external_types), '.v', -1));
  v_copies bigint[];
begin
  for m in select * from postrider.messages_at(p_ids) where type = any (p_external_types) loop
    if m.versions is null then
      v_copies := v_copies || m.id;
      continue;
    end if;
    select string_agg(entry, ' ') into m.versions from string_to_table(m.versions, ' ') entry
    where split_part(entry, ':', 1) = any (v_majors) having count(*) > 1;
    m.body := regexp_replace(m.body, '(,"[a-z0-9]+versions":)"[^"]*"', coalesce('\1"' || m.versions || '"', ''));
    v_copies := v_copies || postrider.store_copy(m.id, p_body => m.body, p_versions => coalesce(m.versions, ''));
  end loop;
  return v_copies;
end $function$;

CREATE OR REPLACE FUNCTION postrider.family_queues(p_family text)
 RETURNS TABLE(id bigint, due_at timestamp with time zone, not_before timestamp with time zone, ready_at timestamp with time zone)
 LANGUAGE sql
 STABLE
AS $function$
  select id, due_at, not_before, greatest(due_at, not_before) from postrider.queues
  where family = p_family and due_at is not null
$function$;

CREATE OR REPLACE FUNCTION postrider.fill(p_queue bigint, p_in_runs boolean DEFAULT false, p_lease uuid DEFAULT NULL::uuid, p_limit integer DEFAULT 0, p_duration double precision DEFAULT 0)
 RETURNS bigint
 LANGUAGE plpgsql
AS $function$
declare
  v_max_size int := 1000;
  v_max_bytes int := 1024 * 1024;
  s postrider.subscriptions;
  v_entry postrider.log;
  v_wanted bigint[];
  v_ids bigint[] := '{}';
  v_types text[] := '{}';
  v_read int := 0;
  v_bytes int := 0;
  v_keyed boolean := false;
  v_published_at timestamptz;
begin
  perform postrider.hold_log(topic_id) from postrider.subscriptions where queue_id = p_queue;
  perform postrider.lock_queue(p_queue);
  select * into s from postrider.subscriptions where queue_id = p_queue;
  perform postrider.refuse_gap(s.missed);
  for v_entry in select * from postrider.log where topic_id = s.topic_id and position > s.cursor order by position loop
    -- A batch has one time of publishing, by which its reader judges whether it was owed.
    exit when v_read > 0 and (v_read + v_entry.size > v_max_size or v_bytes + v_entry.bytes > v_max_bytes
      or v_entry.published_at > v_published_at + interval '1 minute');
    v_read := v_read + v_entry.size;
    s.cursor := v_entry.position + v_entry.size - 1;
    v_wanted := postrider.wanted_in(s, v_entry);
    continue when v_wanted = '{}';
    v_ids := v_ids || v_wanted;
    if not v_types @> v_entry.types then v_types := array(select unnest(v_types) union select unnest(v_entry.types)); end if;
    v_bytes := v_bytes + v_entry.bytes;
    v_keyed := v_keyed or v_entry.keyed;
    v_published_at := coalesce(v_published_at, v_entry.published_at);
    -- A longer stretch has longer runs, and so needs fewer rows.
    if v_keyed and p_in_runs then v_max_size := 8000; v_max_bytes := 4000000; end if;
  end loop;
  if v_read = 0 then return s.cursor; end if;

  if s.one_version and cardinality(v_types) > 1 then
    if exists (select from unnest(v_types) type where postrider.is_wanted(s.types, type)
      group by postrider.event_name(type) having count(*) > 1) then
      v_ids := array(
        select max(u.id) from unnest(v_ids) with ordinality u(id, n), postrider.message(u.id) m
        group by m.source, coalesce(m.versions, u.id::text) order by max(n));
    end if;
  end if;
  if v_keyed or cardinality(v_ids) > p_limit then p_lease := null; p_duration := 0; end if;
  perform postrider.enqueue(p_queue, v_ids, p_ordered => v_keyed, p_bytes => v_bytes, p_enqueued_at => v_published_at,
    p_in_runs => p_in_runs, p_lease => p_lease, p_delay => p_duration);
  update postrider.subscriptions set cursor = s.cursor where queue_id = p_queue;
  return s.cursor;
end $function$;

CREATE OR REPLACE FUNCTION postrider.find_queued(p_queue bigint, p_ids bigint[], p_key text, p_since timestamp with time zone DEFAULT NULL::timestamp with time zone)
 RETURNS TABLE(due_at timestamp with time zone, leased boolean)
 LANGUAGE plpgsql
 STABLE ROWS 1
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
 SET max_parallel_workers_per_gather TO '0'
AS $function$
declare
  v_from bigint := case when p_since is null then 0 else postrider.position_at(p_queue, p_since) end;
begin
  return query select b.due_at, b.lease is not null from postrider.batches b
  where b.queue_id = p_queue and b.key = p_key and b.position >= v_from and b.message_ids && p_ids
  order by b.position limit 1;
  if found then return; end if;
  return query select b.due_at, b.lease is not null from postrider.batches b
  where b.queue_id = p_queue and b.key is null and b.position >= v_from and b.message_ids && p_ids
  order by b.position limit 1;
end $function$;

CREATE OR REPLACE FUNCTION postrider.follow_clock(p_queue bigint, p_now timestamp with time zone, p_lease_duration double precision)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
declare
  v_ahead interval;
begin
  select taken_at - p_now into v_ahead from postrider.queues where id = p_queue and taken_at > p_now for no key update;
  if not found then return; end if;
  update postrider.batches
  set due_at = case when lease is null then greatest(p_now, due_at - v_ahead)
    else least(due_at, p_now + postrider.milliseconds(p_lease_duration)) end
  where queue_id = p_queue and due_at > p_now;
  perform postrider.reschedule(p_queue, p_now, p_taken_at => p_now);
end $function$;

CREATE OR REPLACE FUNCTION postrider.follow_webhook_clock(p_family text, p_duration double precision)
 RETURNS boolean
 LANGUAGE plpgsql
AS $function$
declare
  v_now timestamptz := postrider.now();
  v_queue bigint;
begin
  for v_queue in
    select q.id from postrider.family_queues(p_family) q, postrider.queue_state(q.id) state
    where state.taken_at > v_now + interval '10 seconds' order by q.id
  loop
    perform postrider.lock_queue(v_queue);
    perform postrider.hold_queue(v_queue, not_before - (taken_at - v_now)) from postrider.queue_state(v_queue) where taken_at > v_now;
    perform postrider.follow_clock(v_queue, v_now, p_duration);
    update postrider.webhook_subscriptions
    set health = jsonb_build_object('resetAt', postrider.epoch_milliseconds(v_now)), urgent_through = null where queue_id = v_queue;
  end loop;
  return found;
end $function$;

CREATE OR REPLACE FUNCTION postrider.forget_keys(p_queue bigint, p_ids bigint[])
 RETURNS void
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_now timestamptz := postrider.now();
  v_positions bigint[];
  v_keys text[];
begin
  perform postrider.lock_queue(p_queue);
  perform postrider.cut_batch(p_queue, position, array(select generate_series(position, position + size)))
  from postrider.places_of(p_ids, p_queue) where key is not null and size > 1 group by position, size;
  select array_agg(position), array_agg(distinct key) into v_positions, v_keys
  from postrider.holders(p_ids, p_queue) where key is not null and not in_hand;
  if v_positions is null then return; end if;
  update postrider.batches set key = null, due_at = v_now where ctid = any (postrider.batches_at(p_queue, v_positions));
  perform postrider.advance_keys(p_queue, v_keys, null, v_now);
  perform postrider.reschedule(p_queue, v_now), postrider.wake_queue(p_queue);
end $function$;

CREATE OR REPLACE FUNCTION postrider.free_held_keys(p_consumer integer, p_redeliver boolean)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
declare
  v_queue bigint := (select queue_id from postrider.consumers where id = p_consumer);
  v_ids bigint[];
  v_positions bigint[];
begin
  perform postrider.lock_queue(v_queue);
  select array_agg(d.id), array_agg(d.position) into v_ids, v_positions
  from postrider.dead_letters d, postrider.queued_at(v_queue, array[d.position]) q where d.consumer_id = p_consumer and q.parked;
  if v_ids is null then return; end if;
  if p_redeliver then
    perform postrider.close_dead_letters(v_queue, v_ids, null);
  else
    update postrider.dead_letters set position = null where id = any (v_ids);
    perform postrider.dequeue(v_queue, v_positions);
  end if;
end $function$;

CREATE OR REPLACE FUNCTION postrider.give_up_webhook(p_queue bigint, p_positions bigint[], p_announce boolean)
 RETURNS bigint[]
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_copies bigint[];
begin
  perform postrider.lock_queue(p_queue);
  p_positions := array(select position from postrider.queued_at(p_queue, p_positions) where not leased);
  select array_agg(postrider.store_copy(q.message_id,
    p_dead_letter => json_build_object('subscription', 'webhook-' || s.id, 'attempts', q.failures)))
  into v_copies from postrider.queued_at(p_queue, p_positions) q, postrider.webhook_subscriptions s
  where p_announce and s.queue_id = p_queue;
  perform postrider.conclude_webhook(p_queue, p_positions, 'given_up');
  return v_copies;
end $function$;

CREATE OR REPLACE FUNCTION postrider.given_id_in(p_event_id text, p_body text)
 RETURNS text
 LANGUAGE sql
 IMMUTABLE
AS $function$
  select case when substr(p_event_id, 15, 1) = '8'
    then substring(p_body from '"application/json","[a-z0-9]*givenid":("(?:[^"\\]|\\.)*")') end
$function$;

CREATE OR REPLACE FUNCTION postrider.google_webhook_changed()
 RETURNS trigger
 LANGUAGE plpgsql
AS $function$
declare
  v_now timestamptz := postrider.now();
begin
  if coalesce(new.sender, old.sender) = 'postrider' then return null; end if;
  insert into postrider.google_webhooks as h (id, registry, due_at, pending_since, matched_at)
  values (coalesce(new.id, old.id), coalesce(new.registry, old.registry), v_now + interval '30 seconds', v_now, v_now)
  on conflict (id) do update
  set changes = h.changes + 1, due_at = least(h.due_at, excluded.due_at), pending_since = coalesce(h.pending_since, v_now);
  return null;
end $function$;

CREATE OR REPLACE FUNCTION postrider.google_webhook_failed(p_registry text, p_subscription uuid, p_message_id bigint, p_letter text, p_attempts integer, p_extension text, p_delay double precision, p_forget_after double precision)
 RETURNS TABLE(o_position bigint, o_since timestamp with time zone, o_now timestamp with time zone)
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  s postrider.webhook_subscriptions;
  f postrider.google_failures;
  m record;
  v_copy bigint;
begin
  o_now := postrider.now();
  select organization, addressed_to, postrider.event_identity(source, event_id) as identity,
    postrider.is_webhook_test(addressed_to, type, event_id) as test into m
  from postrider.message(p_message_id);
  select * into s from postrider.webhook_subscriptions
  where id = p_subscription and registry = p_registry and sender <> 'postrider'
    and organization = m.organization and id::text = coalesce(m.addressed_to, id::text);
  if not postrider.lock_queue(s.queue_id) then return; end if;

  insert into postrider.google_failures as h values (s.id, m.identity, o_now, o_now, p_attempts, p_letter)
  on conflict (subscription_id, identity) do update
  set attempts = h.attempts + p_attempts, letter = p_letter, failed_at = o_now,
    first_failed_at = case when h.failed_at <= o_now - postrider.milliseconds(p_forget_after) then o_now else h.first_failed_at end
  where h.letter <> p_letter returning * into f;
  if not found then return; end if;
  perform postrider.record_attempts(p_subscription => s.id, p_succeeded => false, p_message_ids => array[p_message_id],
    p_attempts => array[f.attempts], p_causes => '{dead_lettered}',
    p_excerpts => array[format('Pub/Sub tried %s times, and does not report the answers', p_attempts)], p_url => s.url);
  if m.test then return; end if;

  -- Google may forward one message twice.
  perform from postrider.webhook_failures w, postrider.queued_at(s.queue_id, array[w.position]) q
  where w.subscription_id = s.id and w.identity = m.identity and not q.leased;
  if found then return; end if;
  v_copy := postrider.addressed_copy(p_message_id, s.id, p_extension);
  o_position := postrider.enqueue(s.queue_id, array[v_copy], p_ordered => false, p_delay => p_delay, p_failures => f.attempts);
  o_since := f.first_failed_at;
  perform postrider.open_failures(s.id, array[v_copy], array[o_position]), postrider.wake_queue(s.queue_id);
  return next;
end $function$;

CREATE OR REPLACE FUNCTION postrider.google_webhook_published(p_subscription uuid, p_message_ids bigint[], p_positions bigint[])
 RETURNS boolean
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  delete from postrider.webhook_failures where subscription_id = p_subscription and position = any (p_positions)
    and identity = any (array(select postrider.event_identity(source, event_id) from postrider.messages_at(p_message_ids)));
  return true;
end $function$;

CREATE OR REPLACE FUNCTION postrider.guard_commit()
 RETURNS void
 LANGUAGE plpgsql
AS $function$
begin
  execute 'declare postrider_commit_guard cursor with hold for select postrider.refuse_commit()';
end $function$;

CREATE OR REPLACE FUNCTION postrider.has_loose_letters(p_consumer integer)
 RETURNS boolean
 LANGUAGE plpgsql
 STABLE
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  return exists (select from postrider.dead_letters where consumer_id = p_consumer and keyed and position is null and message_id is not null);
end $function$;

CREATE OR REPLACE FUNCTION postrider.has_work(p_name text)
 RETURNS boolean
 LANGUAGE plpgsql
 STABLE
AS $function$
begin
  return exists (select from postrider.queues where name = p_name and due_at is not null);
end $function$;

CREATE OR REPLACE FUNCTION postrider.hashed_organization(p_organization text)
 RETURNS text
 LANGUAGE sql
 STABLE
AS $function$ select '#' || postrider.selector('', p_organization, null) $function$;

CREATE OR REPLACE FUNCTION postrider.hasten_webhook(p_queue bigint, p_positions bigint[])
 RETURNS void
 LANGUAGE plpgsql
AS $function$
declare
  v_first timestamptz := postrider.put_first(p_queue, p_positions);
  v_health jsonb;
begin
  update postrider.webhook_subscriptions set urgent_through = greatest(urgent_through, v_first)
  where queue_id = p_queue and v_first is not null returning health into v_health;
  if (v_health ->> 'heldUntil')::float8 > postrider.epoch_milliseconds(postrider.now()) or v_health #> '{failing,trials}' is not null then
    perform postrider.hold_queue(p_queue, null);
  end if;
  perform postrider.wake_queue(p_queue);
end $function$;

CREATE OR REPLACE FUNCTION postrider.hold_log(p_topic integer)
 RETURNS void
 LANGUAGE sql
AS $function$ select pg_advisory_xact_lock_shared(hashtext('postrider log'), p_topic) $function$;

CREATE OR REPLACE FUNCTION postrider.hold_queue(p_queue bigint, p_until timestamp with time zone)
 RETURNS void
 LANGUAGE sql
AS $function$ update postrider.queues set not_before = p_until where id = p_queue $function$;

CREATE OR REPLACE FUNCTION postrider.holders(p_ids bigint[], p_queue bigint DEFAULT NULL::bigint)
 RETURNS TABLE(queue_id bigint, message_id bigint, "position" bigint, key text, in_hand boolean)
 LANGUAGE sql
 STABLE
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
  select b.queue_id, b.message_id, b.position, b.key, b.lease is not null
    and coalesce(b.due_at, (select max(due_at) from postrider.batches where lease = b.lease)) > (select postrider.now())
  from postrider.places_of(p_ids, p_queue) b
$function$;

CREATE OR REPLACE FUNCTION postrider.holds_key(d postrider.dead_letters)
 RETURNS boolean
 LANGUAGE sql
 STABLE
AS $function$
  select d.position is not null and exists (
    select from postrider.consumers c, postrider.queued_at(c.queue_id, array[d.position]) q where c.id = d.consumer_id and q.parked)
$function$;

CREATE OR REPLACE FUNCTION postrider.index_events(p_through bigint, p_size integer, p_stretches integer)
 RETURNS integer
 LANGUAGE plpgsql
 SET jit TO 'off'
AS $function$
declare
  v_after bigint;
  v_done int := 0;
begin
  if not pg_try_advisory_xact_lock(hashtext('postrider event index'), 0) then return 0; end if;
  while v_done < p_stretches loop
    select coalesce(max(last_id), 0) into v_after from postrider.event_index where fields = 0;
    with stretch as materialized (
      select id, stored_at, postrider.given_id_in(event_id, body) as given, postrider.term(16, split_part(source, '/', 3)) as domain,
        postrider.term(1, to_json(subject)::text) as subject, postrider.term(2, type) as type,
        postrider.term(4, organization) as organization, postrider.term(8, event_id) as event
      from postrider.next_messages(v_after + 1, p_through, p_size))
    insert into postrider.event_index
    select first_id, last_id, earliest, latest, fields, array(
      select domain # subject * (fields & 1) # type * (fields >> 1 & 1) # organization * (fields >> 2 & 1)
        # event * (fields >> 3) from stretch
      union select domain # postrider.term(8, given) from stretch where fields = 8 and given is not null)
    from generate_series(0, 8) fields, (
      select min(id) as first_id, max(id) as last_id, min(stored_at) as earliest, max(stored_at) as latest
      from stretch having count(*) = p_size) whole
    on conflict do nothing;
    exit when not found;
    v_done := v_done + 1;
  end loop;
  return v_done;
end $function$;

CREATE OR REPLACE FUNCTION postrider.is_wanted(p_wanted text[], p_type text)
 RETURNS boolean
 LANGUAGE plpgsql
 IMMUTABLE
AS $function$
declare
  v_pattern text;
begin
  if p_wanted is null or p_type = any (p_wanted) then return true; end if;
  foreach v_pattern in array p_wanted loop
    if right(v_pattern, 1) = '*' and starts_with(p_type, left(v_pattern, -1)) then return true; end if;
  end loop;
  return false;
end $function$;

CREATE OR REPLACE FUNCTION postrider.is_webhook_test(p_addressed_to text, p_type text, p_id text)
 RETURNS boolean
 LANGUAGE sql
 IMMUTABLE
AS $function$ select p_addressed_to is not null and (p_type = 'webhook.test.v1' or p_id ~ '^test_[0-9a-f-]{36}$') $function$;

CREATE OR REPLACE FUNCTION postrider.keys_in_queue(p_queue bigint, p_keys text[])
 RETURNS SETOF text
 LANGUAGE plpgsql
 STABLE
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  return query select k from unnest(p_keys) k where (
    select position from postrider.batches where queue_id = p_queue and key = k order by position desc limit 1) is not null;
end $function$;

CREATE OR REPLACE FUNCTION postrider.latest_messages(p_first bigint, p_last bigint, p_limit integer DEFAULT NULL::integer)
 RETURNS SETOF postrider.messages
 LANGUAGE sql
 STABLE
AS $function$
  select * from postrider.messages where id between (select p_first) and (select p_last) order by id desc limit (select p_limit)
$function$;

CREATE OR REPLACE FUNCTION postrider.learn_webhook_versions(p_selections bigint[], p_ids bigint[])
 RETURNS void
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  insert into postrider.webhook_versions
  select distinct on (s.id, m.name) s.id, m.name, least(m.major, (s.versions ->> m.name)::int)
  from (
    select *, postrider.event_name(type) as name, postrider.webhook_major(type) as major from (
      select distinct organization, postrider.webhook_majors(versions) as versions,
        coalesce(postrider.event_name(type) || '.v' || substring(entry from '^(\d{1,9}):'), type) as type
      from postrider.messages_at(p_ids) left join string_to_table(versions, ' ') entry on true
      where addressed_to is null) m) m
    join postrider.webhook_selections s on s.id = any (p_selections) and s.organization = m.organization
  where m.major is not null and m.type ^@ any (s.prefixes) and m.type <> all (s.types)
    and not exists (select from postrider.webhook_versions v where v.selection_id = s.id and v.name = m.name)
    and case when s.versions is null then m.versions is not null
      when not s.versions ? m.name then true
      when m.versions is null then m.major <= (s.versions ->> m.name)::int
      else postrider.webhook_takes_version(s, m.type, m.versions) end
  order by s.id, m.name, m.versions is not null, case when m.versions is null or s.versions is null then m.major else -m.major end
  on conflict do nothing;
end $function$;

CREATE OR REPLACE FUNCTION postrider.leased(p_lease uuid, p_with_messages boolean DEFAULT true)
 RETURNS TABLE(first bigint, failures integer, interruptions integer, enqueued_at double precision, ordered boolean, ids text, packed text)
 LANGUAGE plpgsql
 STRICT
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  return query
  select b.position, b.failures, b.interruptions, postrider.epoch_milliseconds(b.enqueued_at), b.key is not null,
    coalesce(m.ids, array_to_string(b.message_ids, ',')), m.packed
  from postrider.batches b, lateral (
    select string_agg(id::text, ',') as ids, string_agg(postrider.packed(m), chr(30)) as packed
    from postrider.messages_at(b.message_ids) m where p_with_messages) m
  where b.lease = p_lease order by b.position;
end $function$;

CREATE OR REPLACE FUNCTION postrider.leased_bytes(p_lease uuid)
 RETURNS integer
 LANGUAGE plpgsql
AS $function$
begin
  return (select sum(bytes) from postrider.batches where lease = p_lease);
end $function$;

CREATE OR REPLACE FUNCTION postrider.leased_positions(p_queue bigint, p_leases uuid[])
 RETURNS TABLE("position" bigint, size integer)
 LANGUAGE sql
 STABLE
AS $function$ select position, size from postrider.batches where lease = any (p_leases) and queue_id + 0 = p_queue $function$;

CREATE OR REPLACE FUNCTION postrider.leased_until(p_queue bigint)
 RETURNS timestamp with time zone
 LANGUAGE plpgsql
 STABLE
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  return (select max(due_at) from postrider.batches where lease is not null and queue_id + 0 = p_queue);
end $function$;

CREATE OR REPLACE FUNCTION postrider.link_versions(p_types text[], p_ids text[])
 RETURNS text
 LANGUAGE sql
 STABLE
AS $function$
  select string_agg(postrider.major_of(type) || ':' || (
    select string_agg(case when byte < 128 and chr(byte) collate "C" ~ '[A-Za-z0-9_!~*''().-]' then chr(byte)
      else '%' || upper(to_hex(byte)) end, '' order by i)
    from convert_to(id, 'UTF8') bytes, generate_series(0, length(bytes) - 1) i, get_byte(bytes, i) byte), ' ' order by n)
  from unnest(p_types, p_ids) with ordinality v(type, id, n) having count(*) > 1
$function$;

CREATE OR REPLACE FUNCTION postrider.linked_messages(p_source text, p_versions text)
 RETURNS SETOF postrider.messages
 LANGUAGE plpgsql
 STABLE STRICT ROWS 2
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  return query
  select * from postrider.messages where versions = p_versions and source = p_source and addressed_to is null and dead_letter is null;
end $function$;

CREATE OR REPLACE FUNCTION postrider.list_topic(p_topic integer, p_from bigint, p_length integer, p_since timestamp with time zone, p_types text[], p_published timestamp with time zone[], p_stored timestamp with time zone[], p_positions bigint[], p_with_message_ids boolean)
 RETURNS TABLE(o_source text, o_type text, o_published_at timestamp with time zone, o_stored_at timestamp with time zone, o_position bigint, o_ids text, o_versions json, o_message_ids json)
 LANGUAGE plpgsql
 STABLE
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
 SET enable_sort TO 'off'
AS $function$
begin
  return query select * from (
    select m.source, m.type, min(published_at), min(m.stored_at), min(position), string_agg(m.event_id, chr(31)),
      json_agg(m.versions) filter (where m.versions is not null), json_agg(m.id) filter (where p_with_message_ids)
    from (
      select position, published_at, unnest(message_ids) as id from postrider.log
      where topic_id = p_topic and position >= p_from and position < p_from + p_length and published_at >= p_since
        and (types is null or types && p_types or exists (select from unnest(types) type where postrider.is_wanted(p_types, type)))
      ) entries, postrider.message(entries.id) m
    group by m.source, m.type, m.versions is null, width_bucket(published_at, p_published),
      width_bucket(m.stored_at, p_stored), width_bucket(position, p_positions) offset 0) grouped
  where postrider.is_wanted(p_types, type);
end $function$;

CREATE OR REPLACE FUNCTION postrider.lock_outbox(p_source text)
 RETURNS void
 LANGUAGE sql
AS $function$ select pg_advisory_xact_lock(hashtext('postrider relay'), hashtext(p_source)) $function$;

CREATE OR REPLACE FUNCTION postrider.lock_queue(p_queue bigint)
 RETURNS boolean
 LANGUAGE plpgsql
AS $function$
begin
  perform from postrider.queues where id = p_queue for no key update;
  return found;
end $function$;

CREATE OR REPLACE FUNCTION postrider.log_between(p_first bigint, p_last bigint)
 RETURNS SETOF postrider.log
 LANGUAGE sql
 STABLE
AS $function$
  select * from postrider.log where size > 1 and message_span && int8range(p_first, p_last, '[]')
  union all
  select * from postrider.log where size = 1 and message_ids[1] between p_first and p_last
$function$;

CREATE OR REPLACE FUNCTION postrider.major_of(p_type text)
 RETURNS numeric
 LANGUAGE sql
 IMMUTABLE
AS $function$ select split_part(p_type, '.v', -1)::numeric $function$;

CREATE OR REPLACE FUNCTION postrider.mark_served(p_queue bigint)
 RETURNS void
 LANGUAGE sql
AS $function$ update postrider.queues set served_at = postrider.now(), refused_at = null where id = p_queue $function$;

CREATE OR REPLACE FUNCTION postrider.message(p_id bigint)
 RETURNS SETOF postrider.messages
 LANGUAGE sql
 STABLE
AS $function$ select * from postrider.messages where id = p_id offset 0 $function$;

CREATE OR REPLACE FUNCTION postrider.messages_at(p_ids bigint[])
 RETURNS SETOF postrider.messages
 LANGUAGE sql
 STABLE
AS $function$ select m.* from unnest(p_ids) u, postrider.message(u) m $function$;

CREATE OR REPLACE FUNCTION postrider.messages_between(p_first bigint, p_last bigint DEFAULT '9007199254740991'::bigint)
 RETURNS SETOF postrider.messages
 LANGUAGE sql
 STABLE
AS $function$ select * from postrider.messages where id between p_first and p_last $function$;

CREATE OR REPLACE FUNCTION postrider.milliseconds(amount double precision)
 RETURNS interval
 LANGUAGE sql
 IMMUTABLE
AS $function$ select amount * interval '1 millisecond' $function$;

CREATE OR REPLACE FUNCTION postrider.milliseconds_until(moment timestamp with time zone)
 RETURNS double precision
 LANGUAGE sql
AS $function$ select date_part('epoch', moment - postrider.now()) * 1000 $function$;

CREATE OR REPLACE FUNCTION postrider.next_messages(p_first bigint, p_last bigint, p_limit integer DEFAULT NULL::integer)
 RETURNS SETOF postrider.messages
 LANGUAGE sql
 STABLE
AS $function$
  select * from postrider.messages where id between (select p_first) and (select p_last) order by id asc limit (select p_limit)
$function$;

CREATE OR REPLACE FUNCTION postrider.next_webhooks(p_registry text, p_family text, p_except bigint[], p_except_organizations text[], p_reliability integer, p_limit integer)
 RETURNS TABLE(queue bigint, generation integer, reliability integer, due_in double precision, paced boolean)
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_now timestamptz := postrider.now();
  v_soon timestamptz := v_now + interval '2 seconds';
  v_first timestamptz := (select ready_at from postrider.family_queues(p_family) where id <> all (p_except) order by ready_at limit 1);
begin
  if v_first is null then return; end if;
  return query
  select q.id, (select postrider.signing_generation(p_registry, v_now)), s.reliability, date_part('epoch', q.ready_at - v_now) * 1000,
    s.rate_limit is not null and q.due_at <= v_now and q.not_before <= v_soon
  from postrider.family_queues(p_family) q, lateral (
    select organization, rate_limit,
      case when health -> 'failing' is not null then 0 when health -> 'acceptedAt' is null then 1 else 2 end as reliability
    from postrider.webhook_subscriptions where queue_id = q.id offset 0) s
  where q.id <> all (p_except) and q.ready_at <= greatest(v_soon, v_first)
    and s.reliability >= p_reliability and s.organization <> all (p_except_organizations)
  order by q.ready_at limit p_limit;
end $function$;

CREATE OR REPLACE FUNCTION postrider.note_release()
 RETURNS trigger
 LANGUAGE plpgsql
AS $function$
begin
  if tg_level = 'ROW' then
    insert into postrider.released_blocks values (old.message_id / 1000);
  else
    insert into postrider.released_blocks select distinct unnest(message_ids) / 1000 from gone;
  end if;
  return null;
end $function$;

CREATE OR REPLACE FUNCTION postrider.now()
 RETURNS timestamp with time zone
 LANGUAGE sql
AS $function$select clock_timestamp()$function$;

CREATE OR REPLACE FUNCTION postrider.open_failures(p_subscription uuid, p_message_ids bigint[], p_positions bigint[], p_ago double precision[] DEFAULT NULL::double precision[], p_longest_gap double precision DEFAULT 0, p_undelivered boolean DEFAULT false)
 RETURNS boolean
 LANGUAGE plpgsql
AS $function$
declare
  v_now timestamptz := postrider.now();
begin
  insert into postrider.webhook_failures as f (subscription_id, identity, message_id, position, failed_at, first_failed_at, undelivered)
  select distinct on (2) p_subscription, postrider.event_identity(m.source, m.event_id), m.id, u.position,
    v_now - postrider.milliseconds(coalesce(u.ago, 0)), v_now - postrider.milliseconds(u.ago), p_undelivered
  from unnest(p_message_ids, p_positions, p_ago) u(id, position, ago), postrider.message(u.id) m
  where not postrider.is_webhook_test(m.addressed_to, m.type, m.event_id)
  on conflict (subscription_id, identity) do update
  set message_id = excluded.message_id, position = excluded.position, failed_at = excluded.failed_at, undelivered = p_undelivered,
    first_failed_at = case when p_ago is not null then coalesce(f.first_failed_at, excluded.first_failed_at) end,
    failing_for = case when p_ago is null or f.first_failed_at is null then 0
      else f.failing_for + greatest(0, least(p_longest_gap, date_part('epoch', excluded.failed_at - f.failed_at) * 1000)) end;
  return true;
end $function$;

CREATE OR REPLACE FUNCTION postrider.or_nulls(p_texts text[], p_count integer)
 RETURNS text[]
 LANGUAGE sql
 IMMUTABLE
AS $function$ select coalesce(p_texts, array_fill(null::text, array[p_count])) $function$;

CREATE OR REPLACE FUNCTION postrider.pack_message(p_type text, p_key text, p_event_id text, p_source text, p_organization text, p_subject text, p_body text, p_addressed_to text DEFAULT NULL::text, p_dead_letter text DEFAULT NULL::text, p_versions text DEFAULT NULL::text)
 RETURNS text
 LANGUAGE sql
 STABLE
AS $function$
  select concat(p_type, chr(31), p_key, chr(31), p_event_id, chr(31), p_source, chr(31), p_organization, chr(31),
    p_subject, chr(31), p_addressed_to, chr(31), p_versions, chr(31), p_dead_letter, chr(31), p_body)
$function$;

CREATE OR REPLACE FUNCTION postrider.packed(m postrider.messages)
 RETURNS text
 LANGUAGE sql
 STABLE
AS $function$
  select postrider.pack_message(
    m.type, m.key, m.event_id, m.source, m.organization, m.subject, m.body, m.addressed_to, m.dead_letter, m.versions)
$function$;

CREATE OR REPLACE FUNCTION postrider.packed_in(p_pieces int8multirange[])
 RETURNS TABLE(ids text, packed text)
 LANGUAGE plpgsql
 STABLE
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  return query select found.* from unnest(p_pieces) piece, lateral (
    select string_agg(m.id::text, ','), string_agg(postrider.packed(m), chr(30)) from (select unnest(piece)) ranges(r), lateral (
      select * from postrider.messages where id >= lower(r) and id < upper(r) offset 0) m
    having count(*) > 0) found;
end $function$;

CREATE OR REPLACE FUNCTION postrider.pass_on(p_queue bigint, OUT o_ids bigint[], OUT o_more boolean)
 RETURNS record
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  c_size constant int := 1000;
  s postrider.subscriptions;
  v_positions bigint[];
  v_entry record;
begin
  -- Looking takes no lock, so an idle subscription causes no writes.
  select * into s from postrider.subscriptions where queue_id = p_queue;
  if not found then raise exception 'The subscription was removed. Restart the service to create it again'; end if;
  o_more := s.cursor < postrider.topic_head(s.topic_id) or exists (select from postrider.queue_front(p_queue, 1));
  if not o_more then return; end if;
  perform postrider.hold_log(s.topic_id);
  perform postrider.lock_queue(p_queue);

  -- Expiry, or an earlier transport, has left these in its queue.
  v_positions := array(
    select position from (select position, sum(size) over (order by position) - size as ahead from postrider.queue_front(p_queue, c_size)) front
    where ahead < c_size);
  if v_positions <> '{}' then
    o_ids := array(select message_id from postrider.queued_at(p_queue, v_positions) order by position);
    perform postrider.dequeue(p_queue, v_positions);
    return;
  end if;

  select * into s from postrider.subscriptions where queue_id = p_queue;
  o_more := false;
  for v_entry in
    select position, size, message_ids from postrider.log where topic_id = s.topic_id and position > s.cursor order by position
  loop
    o_more := coalesce(cardinality(o_ids) + v_entry.size > c_size, false);
    exit when o_more;
    o_ids := o_ids || v_entry.message_ids;
    s.cursor := v_entry.position + v_entry.size - 1;
  end loop;
  update postrider.subscriptions set cursor = s.cursor where queue_id = p_queue and o_ids is not null;
end $function$;

CREATE OR REPLACE FUNCTION postrider.places_of(p_ids bigint[], p_queue bigint)
 RETURNS TABLE(queue_id bigint, "position" bigint, size integer, key text, lease uuid, due_at timestamp with time zone, message_id bigint, n bigint)
 LANGUAGE sql
 STABLE
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
  select queue_id, position, size, key, lease, due_at, id, n
  from postrider.span(p_ids) span, postrider.batches_between(lower(span), upper(span) - 1, p_queue),
    unnest(message_ids) with ordinality u(id, n)
  where (id in (select unnest(p_ids))) is true
$function$;

CREATE OR REPLACE FUNCTION postrider.position_at(p_queue bigint, p_time timestamp with time zone)
 RETURNS bigint
 LANGUAGE plpgsql
 STABLE
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_low bigint := 0;
  v_high bigint := (select last_position from postrider.queues where id = p_queue and due_at is not null);
  v_middle bigint;
begin
  while v_high - v_low > 100 loop
    v_middle := (v_low + v_high) / 2;
    -- The margin is for a statement that read the clock and then waited for the queue's lock.
    if (select enqueued_at from postrider.batches where queue_id = p_queue and position >= v_middle
      order by position limit 1) < p_time - interval '1 minute'
    then v_low := v_middle;
    else v_high := v_middle;
    end if;
  end loop;
  return v_low;
end $function$;

CREATE OR REPLACE FUNCTION postrider.publish(p_domain text, p_topic text, p_ids bigint[], p_bytes integer, p_keyed boolean, p_types text[] DEFAULT NULL::text[], p_list_types boolean DEFAULT true)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
declare
  v_topic int;
begin
  if coalesce(cardinality(p_ids), 0) = 0 then return; end if;
  v_topic := postrider.topic_id(p_domain, p_topic);
  if not p_list_types then
    p_types := null;
  elsif p_types is null then
    p_types := array(select distinct type from postrider.messages_at(p_ids));
  end if;
  -- Held until commit, so positions become visible in order and a cursor can skip nothing.
  perform pg_advisory_xact_lock(hashtext('postrider topic'), v_topic);
  insert into postrider.log (topic_id, position, published_at, bytes, keyed, types, message_ids, message_span)
  values (v_topic, postrider.topic_head(v_topic) + 1, postrider.now(), p_bytes, p_keyed, p_types, p_ids,
    case when cardinality(p_ids) > 1 then postrider.span(p_ids) end);
  -- Readers of a few events listen for their names, so that one which nobody wants wakes nobody.
  perform postrider.wake(concat_ws('/', p_domain, p_topic, left(postrider.event_name(type), 200)))
  from unnest(p_types || null::text) type;
end $function$;

CREATE OR REPLACE FUNCTION postrider.put_first(p_queue bigint, p_positions bigint[])
 RETURNS timestamp with time zone
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_first timestamptz;
begin
  select least(due_at, postrider.now()) - interval '1 microsecond' into v_first
  from postrider.queues where id = p_queue for no key update;
  -- "is true" keeps the planner off the index of due batches, which seems empty after a vacuum of the empty table.
  update postrider.batches set due_at = v_first
  where ctid = any (postrider.batches_at(p_queue, p_positions)) and (due_at is not null and lease is null) is true;
  if not found then return null; end if;
  perform postrider.reschedule(p_queue, v_first);
  return v_first;
end $function$;

CREATE OR REPLACE FUNCTION postrider.queue_front(p_queue bigint, p_limit integer, p_through bigint DEFAULT '9007199254740991'::bigint)
 RETURNS TABLE("position" bigint, size integer, enqueued_at timestamp with time zone, due_at timestamp with time zone, leased boolean)
 LANGUAGE sql
 STABLE
AS $function$
  select position, size, enqueued_at, due_at, lease is not null from postrider.batches
  where queue_id = p_queue and position <= p_through order by position limit p_limit
$function$;

CREATE OR REPLACE FUNCTION postrider.queue_id(p_name text)
 RETURNS bigint
 LANGUAGE plpgsql
 STABLE
AS $function$
begin
  return (select id from postrider.queues where name = p_name);
end $function$;

CREATE OR REPLACE FUNCTION postrider.queue_name(p_queue bigint)
 RETURNS text
 LANGUAGE sql
 STABLE
AS $function$ select name from postrider.queues where id = p_queue $function$;

CREATE OR REPLACE FUNCTION postrider.queue_state(p_queue bigint)
 RETURNS TABLE(due_at timestamp with time zone, not_before timestamp with time zone, last_position bigint, refusing boolean, taken_at timestamp with time zone)
 LANGUAGE sql
 STABLE
AS $function$ select due_at, not_before, last_position, refused_at is not null, taken_at from postrider.queues where id = p_queue $function$;

CREATE OR REPLACE FUNCTION postrider.queued(p_queue bigint)
 RETURNS TABLE(message_id bigint, parked boolean)
 LANGUAGE sql
 STABLE
AS $function$ select unnest(message_ids), parked from postrider.batches where queue_id = p_queue $function$;

CREATE OR REPLACE FUNCTION postrider.queued_at(p_queue bigint, p_positions bigint[])
 RETURNS TABLE("position" bigint, message_id bigint, failures integer, interruptions integer, leased boolean, parked boolean)
 LANGUAGE sql
 STABLE
AS $function$
  select b.position + u.n - 1, u.id, b.failures, b.interruptions, b.lease is not null, b.parked
  from unnest(p_positions) p, lateral (select * from postrider.batches where queue_id = p_queue and position = p offset 0) b,
    unnest(b.message_ids) with ordinality u(id, n)
$function$;

CREATE OR REPLACE FUNCTION postrider.queued_between(p_first bigint, p_last bigint)
 RETURNS SETOF bigint
 LANGUAGE plpgsql
 STABLE
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  return query select unnest(message_ids) from postrider.batches_between(p_first, p_last);
end $function$;

CREATE OR REPLACE FUNCTION postrider.rate_used_until(p_name text)
 RETURNS timestamp with time zone
 LANGUAGE sql
 STABLE
AS $function$ select to_timestamp(untils[cardinality(untils)] / 1000) from postrider.rate_limits where name = p_name $function$;

CREATE OR REPLACE FUNCTION postrider.record_attempts(p_subscription uuid, p_succeeded boolean, p_message_ids bigint[], p_attempts integer[], p_causes text[], p_excerpts text[], p_ages integer[] DEFAULT NULL::integer[], p_durations integer[] DEFAULT NULL::integer[], p_statuses smallint[] DEFAULT NULL::smallint[], p_stems text[] DEFAULT NULL::text[], p_url text DEFAULT NULL::text)
 RETURNS boolean
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_now timestamptz := postrider.now();
  v_count int := cardinality(p_message_ids);
  v_zeros int[] := array_fill(0, array[v_count]);
  v_span int8range := postrider.span(p_message_ids);
begin
  p_ages := coalesce(p_ages, v_zeros);
  p_durations := coalesce(p_durations, v_zeros);
  p_statuses := coalesce(p_statuses, v_zeros::smallint[]);
  if array_remove(p_causes, null) = '{}' then p_causes := null; end if;
  if array_remove(p_excerpts, null) = '{}' then p_excerpts := null; end if;
  if p_stems is null then
    p_stems := array(select distinct postrider.event_stem(event_id) from postrider.messages_at(p_message_ids));
  end if;
  if p_succeeded and v_count < 16 then
    p_stems := array(select distinct postrider.wide_stem(stem) from unnest(p_stems) stem);
    -- Only to the subscription's last row, so that history stays in order. An erasure may hold that, and want our queue.
    update postrider.webhook_attempts
    set ages = ages || array(select age - (date_part('epoch', v_now - recorded_at) * 1000)::int from unnest(p_ages) age),
      durations = durations || p_durations, attempts = attempts || p_attempts, statuses = statuses || p_statuses,
      message_ids = message_ids || p_message_ids, excerpts = case when coalesce(excerpts, p_excerpts) is not null
        then postrider.or_nulls(excerpts, cardinality(ages)) || postrider.or_nulls(p_excerpts, v_count) end
    where ctid = (
      select ctid from postrider.webhook_attempts where subscription_id = p_subscription and succeeded = any ('{true}') and id = (
        select max(last.id) from unnest('{true,false}'::boolean[]) outcome, lateral (
          select id from postrider.webhook_attempts where subscription_id = p_subscription and succeeded = outcome
          order by id desc limit 1) last) for update skip locked)
      and (recorded_at between v_now - interval '60000 ms' and v_now and message_span @> v_span and event_stems @> p_stems
        and url is not distinct from p_url and cardinality(ages) * 22 + coalesce(pg_column_size(excerpts), 0) < 700) is true;
    if found then return true; end if;
    v_span := postrider.span_with_room(p_message_ids);
  end if;
  insert into postrider.webhook_attempts (subscription_id, recorded_at, succeeded, ages, durations, attempts, statuses,
    causes, excerpts, message_ids, message_span, event_stems, url)
  values (p_subscription, v_now, p_succeeded, p_ages, p_durations, p_attempts, p_statuses,
    p_causes, p_excerpts, p_message_ids, v_span, p_stems, p_url);
  return true;
end $function$;

CREATE OR REPLACE FUNCTION postrider.record_dead_letters(p_queue text, p_subscription text, p_letters json)
 RETURNS bigint[]
 LANGUAGE plpgsql
AS $function$
declare
  v_now timestamptz := date_trunc('milliseconds', postrider.now());
  v_consumer int := (select id from postrider.consumers where queue_id = postrider.queue_id(p_queue));
  l record;
  m record;
  v_copies bigint[];
begin
  for l in select * from json_to_recordset(p_letters) r(key uuid, message_id bigint, position bigint, attempts int, error text) loop
    select * into m from postrider.message(l.message_id);
    -- Versions of one emit can have different keys. A letter holds only one, or the other would never be freed.
    perform postrider.dequeue(postrider.queue_id(p_queue), array[d.position]) from postrider.dead_letters d
    where d.consumer_id = v_consumer and d.key = l.key and d.position <> l.position and postrider.holds_key(d);
    insert into postrider.dead_letters as d (dead_at, message_id, position, keyed, key, consumer_id, attempts, type, error)
    values (v_now, m.id, l.position, m.key is not null, l.key, v_consumer, l.attempts, m.type, l.error)
    on conflict (consumer_id, key) do update
    set (dead_at, closed_at, message_id, position, keyed, attempts, error) = (excluded.dead_at, null,
      excluded.message_id, coalesce(excluded.position, d.position), excluded.keyed, excluded.attempts, excluded.error);
    v_copies := v_copies || postrider.store_copy(m.id,
      p_dead_letter => json_build_object('subscription', p_subscription, 'attempts', l.attempts, 'error', l.error));
  end loop;
  return v_copies;
end $function$;

CREATE OR REPLACE FUNCTION postrider.record_routing(p_registry text, p_selections bigint[], p_ids bigint[])
 RETURNS void
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_now timestamptz := postrider.now();
  v_span int8range := postrider.span(p_ids);
begin
  if cardinality(p_ids) < 16 then
    update postrider.webhook_routings
    set message_ids = message_ids || p_ids, delays = coalesce(delays, array_fill(0, array[cardinality(message_ids)]))
      || array_fill((extract(epoch from v_now - routed_at) * 1000000)::int, array[cardinality(p_ids)])
    where ctid = (
      select ctid from (
        select ctid, * from postrider.webhook_routings
        where registry = p_registry and routed_at between v_now - interval '60000 ms' and v_now order by routed_at desc limit 16) recent
      where origin = 'topic' and message_span @> v_span and selection_ids = p_selections and cardinality(message_ids) < 56 limit 1);
    if found then return; end if;
  end if;
  insert into postrider.webhook_routings (routed_at, registry, origin, selection_ids, message_ids, message_span)
  values (v_now, p_registry, 'topic', p_selections, p_ids, postrider.span_with_room(p_ids));
end $function$;

CREATE OR REPLACE FUNCTION postrider.redeliver_webhook(p_queue bigint, p_extension text, p_message_ids bigint[])
 RETURNS void
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  s postrider.webhook_subscriptions;
  m record;
  v_copy bigint;
  v_position bigint;
  v_positions bigint[] := '{}';
begin
  perform postrider.lock_queue(p_queue);
  select * into s from postrider.webhook_subscriptions where queue_id = p_queue;
  if not found then return; end if;
  for m in select id, postrider.event_identity(source, event_id) as identity from postrider.messages_at(p_message_ids) loop
    v_copy := postrider.addressed_copy(m.id, s.id, p_extension);
    -- An event that still waits for its retry is replaced where it stands: one copy, and its key keeps its order.
    select position into v_position from postrider.webhook_failures where subscription_id = s.id and identity = m.identity;
    if not postrider.retry_now(p_queue, v_position, v_copy) then
      v_position := postrider.enqueue(p_queue, array[v_copy], p_ordered => s.ordered);
      update postrider.webhook_failures set position = v_position, undelivered = false where subscription_id = s.id and identity = m.identity;
    end if;
    v_positions := v_positions || v_position;
  end loop;
  perform postrider.hasten_webhook(p_queue, v_positions);
end $function$;

CREATE OR REPLACE FUNCTION postrider.refuse(p_field text, p_rule text)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
begin
  raise invalid_parameter_value using message = format('postrider.emit: %s %s', p_field, p_rule);
end $function$;

CREATE OR REPLACE FUNCTION postrider.refuse_commit()
 RETURNS void
 LANGUAGE plpgsql
AS $function$
begin
  raise sqlstate '2D000' using message = 'A COMMIT or ROLLBACK was sent through tx, which only Postrider may end. Return to commit, throw to roll back, and use a savepoint in place of BEGIN';
end $function$;

CREATE OR REPLACE FUNCTION postrider.refuse_gap(p_missed boolean)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
begin
  if p_missed then
    raise exception 'Messages expired before the subscription read them' using errcode = 'PRGAP';
  end if;
end $function$;

CREATE OR REPLACE FUNCTION postrider.registered_type(p_type text, p_system text, p_domain text)
 RETURNS postrider.event_types
 LANGUAGE plpgsql
AS $function$
declare
  v_found postrider.event_types[] := array(
    select t from postrider.event_types t join postrider.systems using (domain, system)
    where type = postrider.trim_blanks(p_type) and system = coalesce(lower(postrider.trim_blanks(p_system)), system)
      and domain = coalesce(lower(postrider.trim_blanks(p_domain)), domain));
begin
  if cardinality(v_found) = 0 then
    perform postrider.refuse(format('the event type %L', left(p_type, 200)), format(
      'is not registered%s. Add its definition to the events option, and run migrate()',
      ' for ' || nullif(concat_ws('/', p_domain, p_system), '')));
  elsif cardinality(v_found) > 1 then
    perform postrider.refuse((v_found[1]).type, 'belongs to several systems. Name one with system =>, and domain => if need be');
  end if;
  return v_found[1];
end $function$;

CREATE OR REPLACE FUNCTION postrider.reindex_events(p_ids bigint[])
 RETURNS void
 LANGUAGE plpgsql
 SET jit TO 'off'
AS $function$
declare
  v record;
begin
  perform pg_advisory_xact_lock(hashtext('postrider event index'), 0);
  for v in
    select distinct i.* from unnest(p_ids) id, lateral (
      select first_id, last_id from postrider.event_index where fields = 0 and last_id >= id order by last_id limit 1) i
    where i.first_id <= id
  loop
    with stretch as materialized (select postrider.term(16, split_part(source, '/', 3)) as domain,
        postrider.term(1, to_json(subject)::text) as subject, postrider.term(2, type) as type,
        postrider.term(4, organization) as organization, postrider.term(8, event_id) as event from postrider.messages_between(v.first_id, v.last_id))
    update postrider.event_index set hashes = array(select distinct domain # subject * (fields & 1) # type * (fields >> 1 & 1) # organization * (fields >> 2 & 1)
        # event * (fields >> 3) from stretch)
    where fields = any ('{1,3,4,5,6,7}') and last_id = v.last_id;
  end loop;
end $function$;

CREATE OR REPLACE FUNCTION postrider.relay(p_source text, p_from bigint, p_system_topic text, p_external_topic text, p_direct boolean, OUT o_count integer, OUT o_last bigint, OUT o_more boolean, OUT o_scheduled_in double precision)
 RETURNS record
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_row record;
  v_ids bigint[];
  v_moved tid[];
  v_bytes int := 0;
  v_keyed boolean := false;
  v_types text[] := '{}';
  v_all bigint[];
  v_external bigint[];
begin
  o_count := 0;
  o_more := false;
  -- It is asked here so that scheduled events need no quick poll of their own.
  select postrider.milliseconds_until(due_at) into o_scheduled_in
  from postrider.scheduled_events where source = p_source order by due_at limit 1;
  perform from postrider.outbox where source = p_source and position >= p_from order by position limit 1;
  if not found then return; end if;
  perform postrider.lock_outbox(p_source);

  for v_row in select ctid, * from postrider.outbox where source = p_source and position >= p_from order by position loop
    o_more := o_count > 0 and (o_count + v_row.size > 1000 or v_bytes + v_row.bytes > 1000000);
    exit when o_more;
    v_ids := v_row.message_ids;
    if v_row.committed_at is not null then
      perform postrider.revise_messages(v_ids, ',"time":"' || postrider.event_time(v_row.written_at),
        ',"time":"' || postrider.event_time(v_row.committed_at), v_row.committed_at);
    end if;
    if v_row.has_caller_ids then v_ids := postrider.admit_emits(p_source, v_row.types, v_ids); end if;
    v_all := v_all || v_ids;
    if v_row.external_types = v_row.types then
      v_external := v_external || v_ids;
    elsif v_row.external_types <> '{}' then
      v_external := v_external || postrider.external_versions(v_ids, v_row.external_types);
    end if;
    if not v_types @> v_row.types then v_types := array(select distinct unnest(v_types || v_row.types)); end if;
    v_moved := v_moved || v_row.ctid;
    v_bytes := v_bytes + v_row.bytes;
    v_keyed := v_keyed or v_row.keyed;
    o_count := o_count + v_row.size;
    o_last := v_row.position;
  end loop;
  delete from postrider.outbox where ctid = any (v_moved);
  -- A crash that undoes this leaves the events in the outbox. Whoever acts on them commits durably, which saves this too.
  if p_direct and v_external is null then perform set_config('synchronous_commit', 'off', true); end if;

  perform postrider.send(p_source => p_source, p_topic => topic, p_direct => p_direct, p_ids => ids, p_bytes => v_bytes,
    p_keyed => v_keyed, p_types => v_types, p_list_types => listed)
  from (values (p_system_topic, v_all, true), (p_external_topic, v_external, false)) outlets(topic, ids, listed) where ids is not null;
end $function$;

CREATE OR REPLACE FUNCTION postrider.release_scheduled(p_source text, OUT o_count integer, OUT o_more boolean, OUT o_next_in double precision)
 RETURNS record
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_now timestamptz := postrider.now();
  v_row record;
  v_first record;
  v_run text[];
  v_released tid[];
  v_bytes int := 0;
begin
  o_count := 0;
  o_more := false;
  perform from postrider.scheduled_events where source = p_source and due_at <= v_now order by due_at limit 1;
  if found then
    -- One at a time for a system, or two batches could commit out of order.
    perform pg_advisory_xact_lock(hashtext('postrider release'), hashtext(p_source));
    -- A locked row is being cancelled or replaced, and its transaction decides.
    for v_row in
      select ctid, packed, types, external_types, keyed, has_caller_ids, row(types, external_types, keyed, has_caller_ids)::text as kind
      from postrider.scheduled_events where source = p_source and due_at <= v_now order by due_at, position for update skip locked
    loop
      o_more := o_count = 500 or o_count > 0 and v_bytes + octet_length(v_row.packed) > 1000000;
      exit when o_more;
      if v_run is null then
        v_first := v_row;
      elsif v_row.kind <> v_first.kind then
        perform postrider.write_outbox(p_source, v_first.types, v_first.external_types, v_first.keyed, v_first.has_caller_ids,
          array_to_string(v_run, chr(30)));
        v_first := v_row;
        v_run := null;
      end if;
      v_run := v_run || v_row.packed;
      v_released := v_released || v_row.ctid;
      v_bytes := v_bytes + octet_length(v_row.packed);
      o_count := o_count + 1;
    end loop;
    if v_run is not null then
      perform postrider.write_outbox(p_source, v_first.types, v_first.external_types, v_first.keyed, v_first.has_caller_ids,
        array_to_string(v_run, chr(30)));
      delete from postrider.scheduled_events where ctid = any (v_released);
    end if;
  end if;
  select postrider.milliseconds_until(due_at) into o_next_in
  from postrider.scheduled_events where source = p_source and due_at > v_now order by due_at limit 1;
end $function$;

CREATE OR REPLACE FUNCTION postrider.release_spans()
 RETURNS void
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_queue bigint := 0;
  v_front bigint;
begin
  loop
    select min(queue_id) into v_queue from postrider.queue_spans where queue_id > v_queue;
    exit when v_queue is null;
    select coalesce(min(position), (select last_position + 1 from postrider.queues where id = v_queue), 9007199254740991)
    into v_front from postrider.batches where queue_id = v_queue;
    with gone as (
      delete from postrider.queue_spans where queue_id = v_queue and last_position < v_front returning ids)
    insert into postrider.released_blocks
    select distinct generate_series(lower(ids) / 1000, (upper(ids) - 1) / 1000) from gone;
  end loop;
end $function$;

CREATE OR REPLACE FUNCTION postrider.remember_new_ids(p_source text, p_types text[], p_ids bigint[])
 RETURNS integer[]
 LANGUAGE plpgsql
AS $function$
declare
  v_others int[];
begin
  with given as materialized (
    select n - (n - 1) % cardinality(p_types) as first, m.event_id, m.organization,
      row_number() over (partition by m.event_id order by n) > 1 or exists (select from postrider.used_id(p_source, m.event_id)) as used
    from unnest(p_ids) with ordinality u(id, n), postrider.message(u.id) m),
  remembered as (
    insert into postrider.caller_event_ids (source, id, used_at, types, organization)
    select p_source, event_id, (select postrider.now()), p_types, organization from given
    where first not in (select first from given where used))
  select array(select distinct first from given where used order by first) into v_others;
  return v_others;
end $function$;

CREATE OR REPLACE FUNCTION postrider.renumber()
 RETURNS trigger
 LANGUAGE plpgsql
 SECURITY DEFINER
 SET search_path TO 'pg_catalog', 'pg_temp'
 SET enable_seqscan TO 'off'
AS $function$
declare
  v_now timestamptz := postrider.now();
  v_is_commit boolean := lower(left(current_query(), 8)) in ('commit', 'commit;');
  v_deferrals int;
  v_row tid;
begin
  if new.deferrals is null and pg_trigger_depth() = 1 then return null; end if;
  if v_is_commit then
    -- The triggers before this one may have taken long.
    v_now := v_now - greatest(clock_timestamp() - statement_timestamp() - interval '10 ms', interval '0');
  else
    v_deferrals := coalesce(nullif(current_setting('postrider.deferrals', true), ''), '0');
    if new.deferrals is null then
      set constraints postrider.renumber deferred;
      v_deferrals := set_config('postrider.deferrals', (v_deferrals + 1)::text, true);
    end if;
    if new.deferrals is distinct from v_deferrals then
      update postrider.outbox set deferrals = v_deferrals where ctid = new.ctid;
      return null;
    end if;
  end if;

  if v_now <= new.written_at + interval '50 ms' then v_now := null; end if;
  if new.keyed or v_now is not null then
    update postrider.outbox
    set position = case when keyed then nextval('postrider.message_ids') else position end, committed_at = v_now
    where ctid = new.ctid returning ctid into v_row;
  end if;
  if not v_is_commit then update postrider.outbox set deferrals = null where ctid = coalesce(v_row, new.ctid); end if;
  return null;
end $function$;

CREATE OR REPLACE FUNCTION postrider.reopen(p_consumer integer, p_keys uuid[], p_times double precision[])
 RETURNS SETOF uuid
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  if not exists (select from postrider.consumer_replays where consumer_id = p_consumer) then return; end if;
  return query with reopened as (
    delete from postrider.inbox where ctid = any (array(
      select (
        select ctid from postrider.inbox i where i.consumer_id = p_consumer and i.key = e.key
          and exists (select from postrider.replays_of(i, to_timestamp(e.time / 1000))))
      from unnest(p_keys, p_times) e(key, time)))
    returning *),
  kept as (
    insert into postrider.earlier_handlings select handled_at, key, consumer_id, attempt from reopened where outcome is null
    on conflict do nothing)
  select key from reopened;
end $function$;

CREATE OR REPLACE FUNCTION postrider.replace_first(p_text text, p_old text, p_new text)
 RETURNS text
 LANGUAGE sql
 IMMUTABLE
AS $function$
  select coalesce(
    split_part(p_text, p_old, 1) || p_new || right(p_text, 1 - nullif(strpos(p_text, p_old), 0) - length(p_old)), p_text)
$function$;

CREATE OR REPLACE FUNCTION postrider.replays_of(i postrider.inbox, p_time timestamp with time zone)
 RETURNS SETOF postrider.consumer_replays
 LANGUAGE sql
 STABLE
AS $function$
  select * from postrider.consumer_replays r
  where r.consumer_id = i.consumer_id and p_time >= r.since and i.outcome is distinct from 'erased' and case
    when i.handled_at < r.requested_at then r.reprocess or (i.outcome in ('out_of_order', 'discarded', 'expired')
      and not exists (select from postrider.earlier_handlings h where h.consumer_id = i.consumer_id and h.key = i.key offset 0))
    -- It was waiting when the replay began, and so ran before an earlier event of its key was reprocessed.
    else r.reprocess and exists (
      select from postrider.inbox e join postrider.earlier_handlings h using (consumer_id, key)
      where e.consumer_id = i.consumer_id and e.order_key = i.order_key
        and (e.event_time, e.key) < (i.event_time, i.key) and e.handled_at > i.handled_at) end
$function$;

CREATE OR REPLACE FUNCTION postrider.reschedule(p_queue bigint, p_since timestamp with time zone, p_removed bigint DEFAULT 0, p_taken_at timestamp with time zone DEFAULT NULL::timestamp with time zone)
 RETURNS timestamp with time zone
 LANGUAGE plpgsql
AS $function$
declare
  v_due timestamptz;
begin
  update postrider.queues q
  set size = greatest(0, size - p_removed), taken_at = coalesce(p_taken_at, taken_at), due_at = (
    select b.due_at from postrider.batches b
    where b.queue_id = p_queue and b.due_at >= least(q.due_at, p_since) order by b.due_at limit 1)
  where q.id = p_queue returning q.due_at into v_due;
  return v_due;
end $function$;

CREATE OR REPLACE FUNCTION postrider.reserve_names(p_domain text, p_system text, p_topic text, p_names text[])
 RETURNS boolean
 LANGUAGE plpgsql
AS $function$
begin
  perform pg_advisory_xact_lock(hashtext('postrider consumer names'), hashtext(p_domain || '/' || p_system));
  return not exists (
    select from postrider.consumers
    where domain = p_domain and system = p_system and topic = p_topic and (name::text || former_names) && p_names);
end $function$;

CREATE OR REPLACE FUNCTION postrider.retention_of(p_topic postrider.topics)
 RETURNS interval
 LANGUAGE sql
 IMMUTABLE
AS $function$ select coalesce(p_topic.retention, interval '168 hours') $function$;

CREATE OR REPLACE FUNCTION postrider.retry_all_now(p_queue bigint)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
declare
  v_now timestamptz := postrider.now();
begin
  perform postrider.lock_queue(p_queue);
  update postrider.batches set due_at = v_now where queue_id = p_queue and due_at > v_now and lease is null;
  perform postrider.reschedule(p_queue, v_now);
end $function$;

CREATE OR REPLACE FUNCTION postrider.retry_now(p_queue bigint, p_position bigint, p_message_id bigint DEFAULT NULL::bigint)
 RETURNS boolean
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_now timestamptz := postrider.now();
begin
  perform postrider.lock_queue(p_queue);
  update postrider.queues set size = size + 1 where id = p_queue
    and (select parked from postrider.batches where queue_id = p_queue and position = p_position);
  update postrider.batches
  set due_at = case when parked or due_at > v_now then v_now else due_at end, parked = false,
    failures = failures * (not parked)::int, interruptions = interruptions * (not parked)::int,
    message_ids = array[coalesce(p_message_id, message_ids[1])]
  where queue_id = p_queue and position = p_position and size = 1 and lease is null;
  if not found then return false; end if;
  -- Its span no longer says what it holds, and the spans must leave no hole.
  if p_message_id is not null then delete from postrider.queue_spans where queue_id = p_queue and last_position >= p_position; end if;
  update postrider.queues set due_at = least(due_at, v_now) where id = p_queue;
  return true;
end $function$;

CREATE OR REPLACE FUNCTION postrider.revise_messages(p_ids bigint[], p_old text, p_new text, p_stored_at timestamp with time zone)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
begin
  -- "||" fetches a large body once, where each use of the column would fetch it again.
  update postrider.messages
  set body = (select postrider.replace_first(whole, p_old, p_new) from (select body || '' as whole offset 0) fetched),
    stored_at = p_stored_at
  where id = any (p_ids) and body <> '"erased"';
end $function$;

CREATE OR REPLACE FUNCTION postrider.rewind(p_queue bigint, p_time timestamp with time zone, p_types text[] DEFAULT NULL::text[])
 RETURNS void
 LANGUAGE plpgsql
AS $function$
declare
  s postrider.subscriptions;
  v_cursor bigint;
begin
  perform postrider.hold_log(topic_id) from postrider.subscriptions where queue_id = p_queue;
  perform postrider.lock_queue(p_queue);
  select * into s from postrider.subscriptions where queue_id = p_queue;
  select least(min(position) - 1, s.cursor) into v_cursor from postrider.log where topic_id = s.topic_id and published_at >= p_time;
  if p_types is null then
    -- These will be read from the log again, in their order.
    perform postrider.dequeue_messages(p_queue, p_leased_too => false, p_ids => array(
      select unnest(message_ids) from postrider.log where topic_id = s.topic_id and position > v_cursor and position <= s.cursor));
  end if;
  update postrider.subscriptions
  set cursor = v_cursor, again_through = greatest(again_through, s.cursor), again_types = case when p_types is null then null
    when s.cursor >= s.again_through then p_types when again_types is not null then again_types || p_types end
  where queue_id = p_queue;
  perform postrider.wake_queue(p_queue);
end $function$;

CREATE OR REPLACE FUNCTION postrider.route_webhooks(p_registry text, p_ids bigint[])
 RETURNS void
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  c_batch_bytes constant int := 1024 * 1024;
  v_kinds record;
  v_selections bigint[];
  v_patterns bigint[];
  v record;
begin
  -- An array cannot hold arrays of different lengths, so each kind's places in p_ids are kept as text.
  select array_agg(organization) as organizations, array_agg(type) as types, array_agg(majors) as majors,
    array_agg(addressed_to) as addressees, array_agg(keyed) as keyed, array_agg(bytes) as bytes,
    array_agg(places::text) as places, array_agg(p_ids[places[1]]) as samples
  into v_kinds from (
    select organization, type, postrider.webhook_majors(versions) as majors, addressed_to,
      bool_or(key is not null) as keyed, sum(octet_length(body)) as bytes, array_agg(n::int) as places
    from unnest(p_ids) with ordinality u(id, n), postrider.message(u.id) m group by 1, 2, 3, 4) kinds;
  select coalesce(array_agg(s.id order by s.id), '{}'), array_agg(s.id) filter (where s.prefixes <> '{}' and w.sender = 'postrider')
  into v_selections, v_patterns
  from postrider.webhook_selections s, lateral (select sender from postrider.webhook_subscriptions where id = s.subscription_id offset 0) w
  where s.organization = any (v_kinds.organizations) and s.registry = p_registry and s.until is null;
  perform postrider.record_routing(p_registry, v_selections, p_ids);
  if v_selections = '{}' then return; end if;
  if v_patterns is not null then perform postrider.learn_webhook_versions(v_patterns, v_kinds.samples); end if;

  -- Queues are locked in the order of their ids, so that two routers cannot deadlock.
  for v in
    select w.queue_id, w.ordered and owed.keyed as keyed, owed.ids, owed.bytes from (
      select subscription_id, array_agg(p_ids[n] order by n) as ids, sum(bytes) filter (where place = 1) as bytes, bool_or(keyed) as keyed
      from (
        select s.subscription_id, k.keyed, k.bytes, case when s.filter is null or k.addressed_to is not null then k.places::int[] else array(
          select n from unnest(k.places::int[]) n, postrider.message(p_ids[n]) m
          where postrider.webhook_filter_passes(s.filter, m.subject, m.body)) end as places
        from unnest(v_kinds.organizations, v_kinds.types, v_kinds.majors, v_kinds.addressees, v_kinds.keyed, v_kinds.bytes, v_kinds.places)
          k(organization, type, majors, addressed_to, keyed, bytes, places)
          join postrider.webhook_selections s on s.id = any (v_selections) and s.organization = k.organization
        where postrider.webhook_skips_kind(s, k.type, k.majors, k.addressed_to) is null offset 0) taken,
        unnest(places) with ordinality u(n, place)
      group by 1) owed,
      lateral (select * from postrider.webhook_subscriptions where id = owed.subscription_id and sender = 'postrider' offset 0) w
    order by w.queue_id
  loop
    perform postrider.enqueue(v.queue_id, v.ids, p_ordered => v.keyed, p_bytes => case when v.bytes <= c_batch_bytes then v.bytes::int end),
      postrider.wake_queue(v.queue_id);
  end loop;
end $function$;

CREATE OR REPLACE FUNCTION postrider.routed_since(p_registry text, p_since timestamp with time zone)
 RETURNS TABLE(routing_id bigint, message_id bigint, n integer, routed_at timestamp with time zone, origin text, selection_ids bigint[])
 LANGUAGE sql
 STABLE
AS $function$
  select id, message_id, n, case when delay is null then routed_at else routed_at + delay * interval '1 microsecond' end,
    origin, selection_ids
  from (
    select id, origin, selection_ids, routed_at, unnest(message_ids), generate_series(1, cardinality(message_ids)), unnest(delays)
    from postrider.webhook_routings where registry = p_registry and routed_at >= p_since - interval '60000 ms')
    r(id, origin, selection_ids, routed_at, message_id, n, delay)
  where routed_at >= p_since or routed_at + delay * interval '1 microsecond' >= p_since
$function$;

CREATE OR REPLACE FUNCTION postrider.save_health(p_queue bigint, p_revision integer, p_from jsonb, p_to jsonb, p_hold_until double precision DEFAULT NULL::double precision)
 RETURNS boolean
 LANGUAGE plpgsql
AS $function$
begin
  perform postrider.lock_queue(p_queue);
  update postrider.webhook_subscriptions set health = p_to, urgent_through = case when p_hold_until is null then urgent_through end
  where queue_id = p_queue and revision = p_revision and health = p_from;
  if not found then return false; end if;
  if p_hold_until is not null then perform postrider.hold_queue(p_queue, to_timestamp(p_hold_until / 1000)); end if;
  return true;
end $function$;

CREATE OR REPLACE FUNCTION postrider.schedule(p_source text, p_types text[], p_external_types text[], p_keyed boolean, p_has_caller_ids boolean, p_packed text, p_event_id text, p_organization text, p_subject text, p_schedule_key text, p_deliver_at timestamp with time zone, p_delay interval)
 RETURNS integer
 LANGUAGE plpgsql
AS $function$
declare
  v_now timestamptz := postrider.now();
begin
  -- The insert waits for a transaction that is writing the same key, and that one's event is then replaced.
  for attempt in 1..1000 loop
    insert into postrider.scheduled_events (due_at, scheduled_at, keyed, has_caller_ids, source, schedule_key, event_id,
      organization, subject, types, external_types, packed)
    values (coalesce(p_deliver_at, v_now + p_delay), v_now, p_keyed, p_has_caller_ids, p_source, p_schedule_key, p_event_id,
      p_organization, p_subject, p_types, p_external_types, p_packed)
    on conflict do nothing;
    if found then return 1; end if;
    perform postrider.cancel_scheduled(p_source, p_schedule_key);
  end loop;
  raise serialization_failure using message = 'The scheduled event with this key could not be replaced';
end $function$;

CREATE OR REPLACE FUNCTION postrider.selector(p_scope text, p_organization text, p_subject text)
 RETURNS uuid
 LANGUAGE sql
 STABLE
AS $function$
  select encode(substr(sha256(convert_to(concat(p_scope, chr(31), p_organization, chr(31), p_subject), 'UTF8')), 1, 16), 'hex')::uuid
$function$;

CREATE OR REPLACE FUNCTION postrider.selectors_of(p_source text, p_organization text, p_subject text)
 RETURNS uuid[]
 LANGUAGE sql
 STABLE
AS $function$
  select array(
    select distinct postrider.selector(scope, p_organization, subject)
    from unnest(array[p_source, split_part(p_source, '/', 3)]) scope, unnest(array[p_subject, null]) subject
    where p_organization is not null or scope = p_source and subject is not null)
$function$;

CREATE OR REPLACE FUNCTION postrider.send(p_source text, p_topic text, p_direct boolean, p_ids bigint[], p_bytes integer DEFAULT NULL::integer, p_keyed boolean DEFAULT true, p_types text[] DEFAULT NULL::text[], p_list_types boolean DEFAULT true)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
declare
  v_queue text := format('outbound:%s/%s', p_source, p_topic);
begin
  if coalesce(cardinality(p_ids), 0) = 0 then return; end if;
  if p_direct and not postrider.has_work(v_queue) then
    perform postrider.publish(p_domain => split_part(p_source, '/', 3), p_topic => p_topic, p_ids => p_ids,
      p_bytes => coalesce(p_bytes, (select sum(octet_length(body))::int from postrider.messages_at(p_ids))),
      p_keyed => p_keyed, p_types => p_types, p_list_types => p_list_types);
  else
    perform postrider.enqueue(postrider.ensure_queue(v_queue), p_ids, p_ordered => p_keyed, p_bytes => p_bytes),
      postrider.wake(v_queue);
  end if;
end $function$;

CREATE OR REPLACE FUNCTION postrider.set_family(p_queue bigint, p_family text)
 RETURNS void
 LANGUAGE sql
AS $function$ update postrider.queues set family = p_family where id = p_queue $function$;

CREATE OR REPLACE FUNCTION postrider.settle(p_queue bigint, p_lease uuid, p_done int8multirange DEFAULT NULL::int8multirange, p_kept json DEFAULT '[]'::json)
 RETURNS boolean
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_now timestamptz := postrider.now();
  v_cuts bigint[];
  v_run record;
  v_keys text[];
  v_positions bigint[];
  v_since timestamptz := v_now;
  v_parked int := 0;
  v_done bigint;
  v_leased_until timestamptz;
begin
  perform from postrider.queues where id = p_queue for no key update;
  if p_done is not null then
    perform from postrider.batches where lease = p_lease and queue_id + 0 = p_queue limit 1;
    if not found then return false; end if;
    v_cuts := array(
      select unnest(array[lower(r), upper(r)]) from unnest(p_done) r
      union select unnest(array[first, last + 1]) from json_to_recordset(p_kept) k(first bigint, last bigint) order by 1);
    perform postrider.cut_batch(p_queue, position, v_cuts) from postrider.batches
    where lease = p_lease and width_bucket(position, v_cuts) <> width_bucket(position + size - 1, v_cuts);
  end if;

  with done as (
    delete from postrider.batches where lease = p_lease and queue_id + 0 = p_queue and (p_done is null or position <@ p_done)
    returning key, position, size, due_at, key is not null and due_at is not null as led)
  select array_agg(key) filter (where led), array_agg(position) filter (where led), coalesce(sum(size), 0), max(due_at)
  into v_keys, v_positions, v_done, v_leased_until from done;
  if p_done is null and v_done = 0 then return false; end if;
  if v_keys is not null then perform postrider.advance_keys(p_queue, v_keys, v_positions, v_now, v_leased_until); end if;

  if p_done is not null then
    for v_run in
      select * from json_to_recordset(p_kept) k(first bigint, last bigint, delay float8, failures int, interruptions int)
    loop
      update postrider.batches
      set lease = null, due_at = case when due_at is not null then v_now + postrider.milliseconds(v_run.delay) end,
        parked = v_run.delay is null, failures = v_run.failures, interruptions = v_run.interruptions
      where queue_id = p_queue and position between v_run.first and v_run.last and lease is not distinct from p_lease;
      v_parked := v_parked + (found and v_run.delay is null)::int;
      v_since := least(v_since, v_now + postrider.milliseconds(v_run.delay));
    end loop;
  end if;
  perform postrider.reschedule(p_queue, v_since, p_removed => v_done + v_parked);
  return true;
end $function$;

CREATE OR REPLACE FUNCTION postrider.signing_generation(p_registry text, p_at timestamp with time zone)
 RETURNS integer
 LANGUAGE plpgsql
 STABLE
AS $function$
begin
  return (select coalesce(max(generation) filter (where signs_from <= p_at), min(generation))
    from postrider.signing_keys where registry = p_registry);
end $function$;

CREATE OR REPLACE FUNCTION postrider.single_out(p_queue bigint, p_share double precision)
 RETURNS bigint
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_now timestamptz := postrider.now();
  v_first bigint := (select position from postrider.batches where queue_id = p_queue order by position limit 1);
  v_position bigint := v_first + p_share * ((select last_position from postrider.queues where id = p_queue) - v_first);
  b record;
begin
  select position, size into b from (
    (select position, size from postrider.batches where queue_id = p_queue and position <= v_position
      and coalesce(due_at <= v_now, false) and lease is null and failures = 0 order by position desc limit 1)
    union all
    (select position, size from postrider.batches where queue_id = p_queue and position > v_position
      and coalesce(due_at <= v_now, false) and lease is null and failures = 0 order by position limit 1)
    union all
    (select position, size from postrider.batches where queue_id = p_queue and position <= v_position
      and coalesce(due_at <= v_now, false) and lease is null order by position desc limit 1)) choices limit 1;
  v_position := greatest(b.position, least(v_position, b.position + b.size - 1));
  if b.size > 1 then perform postrider.cut_batch(p_queue, b.position, array[v_position, v_position + 1]); end if;
  return case when b.size > 0 then v_position end;
end $function$;

CREATE OR REPLACE FUNCTION postrider.skip_out_of_order(p_consumer integer, p_events json)
 RETURNS SETOF uuid
 LANGUAGE sql
AS $function$
  with late as (
    select distinct on (e.key) e.key, t.type
    from json_to_recordset(p_events) e(key uuid, types text[], ordering_key text, time timestamptz)
    join postrider.consumer_types t on t.consumer_id = p_consumer and e.time <= t.caught_up_at
      and exists (select from unnest(e.types) type where postrider.is_wanted(array[t.type], type))
    -- A person has asked for a dead letter or a replay.
    where not exists (select from postrider.dead_letters d where d.consumer_id = p_consumer and d.key = e.key) and not exists (
        select from postrider.consumer_replays r
        where r.consumer_id = p_consumer and r.requested_at >= t.caught_up_at and e.time >= r.since)
      -- 0.1.0 did not record the keys of what it handled.
      and (e.time < (select upgraded_at from postrider.consumers where id = p_consumer) or exists (
        select from postrider.inbox i
        where i.consumer_id = p_consumer and i.order_key = hashtextextended(e.ordering_key collate "C", 0) and i.event_time >= e.time
          -- Events of one transaction share their time, and only UUIDv7s tell their order.
          and (i.event_time > e.time or i.handled_at < t.caught_up_at and (i.key > e.key or get_byte(uuid_send(e.key), 6) >> 4 <> 7))))),
  closed as (
    insert into postrider.inbox (handled_at, key, consumer_id, attempt, outcome)
    select postrider.now(), key, p_consumer, 0, 'out_of_order' from late on conflict do nothing returning key),
  counted as (
    update postrider.consumer_types t set out_of_order = out_of_order + n.events
    from (select type, count(*) as events from late join closed using (key) group by type) n
    where t.consumer_id = p_consumer and t.type = n.type)
  select key from closed
$function$;

CREATE OR REPLACE FUNCTION postrider.span(p_ids bigint[])
 RETURNS int8range
 LANGUAGE plpgsql
 IMMUTABLE STRICT
AS $function$
begin
  if cardinality(p_ids) = 1 then return int8range(p_ids[1], p_ids[1], '[]'); end if;
  return (select int8range(min(id), max(id), '[]') from unnest(p_ids) id);
end $function$;

CREATE OR REPLACE FUNCTION postrider.span_with_room(p_ids bigint[])
 RETURNS int8range
 LANGUAGE plpgsql
 IMMUTABLE
AS $function$
declare
  v_span int8range := postrider.span(p_ids);
begin
  return case when cardinality(p_ids) < 16 then int8range(lower(v_span) - 100, upper(v_span) + 1000) else v_span end;
end $function$;

CREATE OR REPLACE FUNCTION postrider.spanned_through(p_queue bigint)
 RETURNS bigint
 LANGUAGE sql
 STABLE
AS $function$ select coalesce(max(last_position), 0) from postrider.queue_spans where queue_id = p_queue $function$;

CREATE OR REPLACE FUNCTION postrider.spend_attempt(p_queue bigint, p_lease uuid, p_position bigint)
 RETURNS boolean
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  perform postrider.lock_queue(p_queue);
  perform postrider.cut_batch(p_queue, position, array[p_position, p_position + 1]) from postrider.batches
  where lease = p_lease and size > 1 and p_position - position between 0 and size - 1;
  update postrider.batches set failures = failures + 1
  where queue_id = p_queue and position = p_position and lease is not distinct from p_lease;
  return found;
end $function$;

CREATE OR REPLACE FUNCTION postrider.store_arrivals(p_packed text)
 RETURNS bigint[]
 LANGUAGE plpgsql
AS $function$
declare
  v_ids bigint[] := postrider.store_messages(p_packed);
  v_latest timestamptz := (select max(erased_at) from postrider.tombstones);
begin
  if v_latest is not null then
    -- Most are newer than every erasure, and need no hashing. A blank one's copy may have gained an error.
    perform postrider.blank_messages(array(
      select id from postrider.messages_at(v_ids)
      where case when postrider.time_in(body) <= v_latest then postrider.time_in(body) <= postrider.erased_through(source, organization, subject)
        else body = '"erased"' and dead_letter is not null end));
  end if;
  return v_ids;
end $function$;

CREATE OR REPLACE FUNCTION postrider.store_copy(p_id bigint, p_body text DEFAULT NULL::text, p_addressed_to text DEFAULT NULL::text, p_dead_letter json DEFAULT NULL::json, p_versions text DEFAULT NULL::text)
 RETURNS bigint
 LANGUAGE plpgsql
AS $function$
declare
  m postrider.messages;
begin
  select * into m from postrider.messages where id = p_id;
  m.body := coalesce(p_body, m.body);
  m.addressed_to := coalesce(p_addressed_to, m.addressed_to);
  m.versions := coalesce(p_versions, m.versions);
  m.dead_letter := p_dead_letter;
  return (postrider.store_arrivals(postrider.packed(m)))[1];
end $function$;

CREATE OR REPLACE FUNCTION postrider.store_messages(p_packed text, p_at timestamp with time zone DEFAULT postrider.now())
 RETURNS bigint[]
 LANGUAGE plpgsql
AS $function$
declare
  v_ids bigint[];
begin
  with stored as (
    insert into postrider.messages
  (stored_at, type, key, event_id, source, organization, subject, addressed_to, versions, dead_letter, body)
    select p_at, coalesce(f[1], ''), f[2], coalesce(f[3], ''), coalesce(f[4], ''), f[5], f[6], f[7], f[8], f[9], coalesce(f[10], '')
    from (select string_to_array(unnest(string_to_array(p_packed, chr(30))), chr(31), '') as f offset 0) fields
    returning id)
  select array_agg(id order by id) into v_ids from stored;
  return v_ids;
end $function$;

CREATE OR REPLACE FUNCTION postrider.store_renamed(p_ids bigint[], p_types text[], p_event_ids text[], p_given text)
 RETURNS bigint[]
 LANGUAGE plpgsql
AS $function$
declare
  c_last_attribute constant text := ',"datacontenttype":"application/json"';
  v_link text := postrider.link_versions(p_types, p_event_ids);
  v_copies bigint[];
  v_body text;
  m record;
begin
  for i in 1..cardinality(p_ids) loop
    select message.*, (select namespace from postrider.systems where format('//%s/%s', domain, system) = source) into m
    from postrider.message(p_ids[i]) message;
    v_body := postrider.replace_first(m.body, ',"id":' || to_json(m.event_id)::text, ',"id":' || to_json(p_event_ids[i])::text);
    v_body := postrider.replace_first(v_body, c_last_attribute,
      concat(c_last_attribute, ',"' || m.namespace || 'givenid":' || to_json(p_given)::text));
    if v_link is not null then
      v_body := postrider.replace_first(v_body, 'versions":"' || m.versions || '"', 'versions":"' || v_link || '"');
    end if;
    v_copies := v_copies || postrider.store_messages(postrider.pack_message(p_type => m.type, p_key => m.key,
      p_event_id => p_event_ids[i], p_source => m.source, p_organization => m.organization, p_subject => m.subject,
      p_body => v_body, p_versions => v_link), m.stored_at);
  end loop;
  return v_copies;
end $function$;

CREATE OR REPLACE FUNCTION postrider.subscribe(p_queue bigint, p_topic integer, p_types text[], p_from_now boolean, p_rebuilds boolean, p_one_version boolean)
 RETURNS integer
 LANGUAGE sql
AS $function$
  select postrider.hold_log(p_topic);
  insert into postrider.subscriptions as s (queue_id, topic_id, types, cursor, rebuilds, one_version)
  select p_queue, id, p_types, case when p_from_now then postrider.topic_head(id) else expired_through end,
    p_rebuilds, p_one_version
  from postrider.topics where id = p_topic
  on conflict (queue_id) do update
  set rebuilds = p_rebuilds, one_version = p_one_version, types = case when s.types is not null and p_types is not null
    then array(select unnest(s.types) union select unnest(p_types)) end
  where s.topic_id = p_topic;

  select topic_id from postrider.subscriptions where queue_id = p_queue;
$function$;

CREATE OR REPLACE FUNCTION postrider.take(p_queue bigint, p_limit integer, p_duration double precision, p_in_runs boolean DEFAULT false, OUT o_lease uuid, OUT o_bytes integer, OUT o_next_in double precision)
 RETURNS record
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  c_max_bytes constant int := 4 * 1024 * 1024;
  v_now timestamptz := postrider.now();
  v_due timestamptz;
  v_taken_at timestamptz;
  v_batch record;
  v_positions bigint[] := '{}';
  v_lapsed uuid[] := '{}';
  v_size int := 0;
  v_count int;
  v_piece int;
  v_run_bytes bigint := case when not p_in_runs then 0 end;
begin
  -- Looking takes no lock, so an idle queue causes no writes.
  select due_at, taken_at into v_due, v_taken_at from postrider.queues where id = p_queue;
  if v_due is not null and v_taken_at > v_now + interval '10 seconds' then
    perform postrider.follow_clock(p_queue, v_now, p_duration);
    v_due := v_now;
  end if;
  if v_due <= v_now then
    select due_at into v_due from postrider.queues where id = p_queue for no key update;
    o_bytes := 0;
    for v_batch in
      select position, size, bytes, lease, key is not null as keyed from postrider.batches
      where queue_id = p_queue and due_at between v_due and v_now order by due_at, position limit p_limit
    loop
      v_piece := p_limit;
      if v_batch.keyed and v_batch.size > 1 then
        if v_run_bytes is null then
          -- Runs are shortened until every key that is due fits in.
          select c_max_bytes / case when sum(bytes) > c_max_bytes then count(*) else 1 end into v_run_bytes from (
            select bytes from postrider.batches
            where queue_id = p_queue and due_at between v_due and v_now order by due_at, position limit p_limit) due;
        end if;
        v_piece := least(v_batch.size, greatest(1, v_run_bytes * v_batch.size / greatest(v_batch.bytes, 1)));
        v_batch.bytes := v_batch.bytes::bigint * v_piece / v_batch.size;
      end if;
      v_count := case when v_batch.keyed then 1 else v_batch.size end;
      exit when v_size > 0 and (v_size + v_count > p_limit or o_bytes + v_batch.bytes > c_max_bytes);
      if v_batch.lease is not null and v_batch.lease <> all (v_lapsed) then
        -- Void all of it, so that its holder can settle none of it.
        update postrider.batches set lease = null, interruptions = interruptions + 1 where lease = v_batch.lease;
        v_lapsed := v_lapsed || v_batch.lease;
      end if;
      if v_batch.size > v_piece then
        perform postrider.cut_batch(p_queue, v_batch.position,
          array(select generate_series(v_batch.position, v_batch.position + v_batch.size, v_piece)));
      end if;
      v_positions := v_positions || v_batch.position;
      v_size := v_size + v_count;
      o_bytes := o_bytes + v_batch.bytes;
    end loop;
    if v_size > 0 then
      o_lease := gen_random_uuid();
      update postrider.batches set lease = o_lease, due_at = v_now + postrider.milliseconds(p_duration)
      where ctid = any (postrider.batches_at(p_queue, v_positions));
    end if;
    v_due := postrider.reschedule(p_queue, v_now, p_taken_at => v_now);
  end if;
  o_next_in := postrider.milliseconds_until(v_due);
end $function$;

CREATE OR REPLACE FUNCTION postrider.take_singly(p_queue bigint, p_limit integer, p_duration double precision)
 RETURNS uuid[]
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_taken uuid := (postrider.take(p_queue, p_limit, p_duration)).o_lease;
  v_leases uuid[];
begin
  perform postrider.cut_batch(p_queue, position, array(select generate_series(position, position + size)))
  from postrider.batches where lease = v_taken and size > 1;
  with leased as (update postrider.batches set lease = gen_random_uuid() where lease = v_taken returning lease)
  select coalesce(array_agg(lease), '{}') into v_leases from leased;
  return v_leases;
end $function$;

CREATE OR REPLACE FUNCTION postrider.take_subscribed(p_queue bigint, p_limit integer, p_duration double precision, p_in_runs boolean DEFAULT false, OUT o_lease uuid, OUT o_bytes integer, OUT o_next_in double precision)
 RETURNS record
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_cursor bigint;
  v_head bigint;
  v_missed boolean;
  v_idle boolean;
begin
  select cursor, postrider.topic_head(topic_id), missed, due_at is null into v_cursor, v_head, v_missed, v_idle
  from postrider.subscriptions, postrider.queue_state(p_queue) where queue_id = p_queue;
  if not found then raise exception 'The subscription was removed. Restart the service to create it again'; end if;
  if v_missed then perform postrider.refuse_gap(v_missed); end if;
  if v_idle and v_cursor >= v_head then return; end if;

  -- A reader that wants more than one stretch gets them from a take.
  v_idle := v_idle and p_limit <= 1000;
  if v_idle then
    o_lease := gen_random_uuid();
    v_cursor := postrider.fill(p_queue, p_in_runs, o_lease, p_limit, p_duration);
    o_bytes := postrider.leased_bytes(o_lease);
    o_next_in := p_duration;
  end if;
  if o_bytes is null then
    -- Messages that wait behind their key are not due, so a blocked key never stops the reading.
    for stretch in 1 + v_idle::int .. (p_limit + 999) / 1000 loop
      exit when v_cursor >= v_head or postrider.count_due(p_queue, p_limit, postrider.now()) >= p_limit;
      v_cursor := postrider.fill(p_queue, p_in_runs);
    end loop;
    select * into o_lease, o_bytes, o_next_in from postrider.take(p_queue, p_limit, p_duration, p_in_runs);
  end if;
  if v_cursor < v_head then o_next_in := 0; end if;
end $function$;

CREATE OR REPLACE FUNCTION postrider.take_webhook(p_queue bigint, p_limit integer, p_duration double precision, p_revision integer, p_timeout double precision, OUT o_lease uuid, OUT o_bytes integer, OUT o_next_in double precision)
 RETURNS record
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
declare
  v_now timestamptz;
  s postrider.webhook_subscriptions;
  v_trials int;
  v_urgent int;
  v_rate record;
  v_held_until timestamptz;
begin
  perform postrider.lock_queue(p_queue);
  select * into s from postrider.webhook_subscriptions where queue_id = p_queue;
  v_now := postrider.now();
  v_held_until := to_timestamp((s.health ->> 'heldUntil')::float8 / 1000);
  if s.revision is distinct from p_revision or (select not_before from postrider.queue_state(p_queue)) > v_now then
    -- The sender looks again, and finds out which.
    o_next_in := 0;
    return;
  end if;

  -- Each request uses the limit itself. This only keeps a backlog from being taken and put back.
  if s.rate_limit is not null then
    v_rate := postrider.use_rate(p_name => s.id::text, p_max => s.rate_limit, p_per => 1000, p_count => 0);
    if v_rate.o_room = 0 then
      perform postrider.hold_queue(p_queue, v_now + postrider.milliseconds(v_rate.o_wait));
      o_next_in := 0;
      return;
    end if;
    p_limit := least(p_limit, v_rate.o_room);
  end if;

  if s.urgent_through is not null then
    v_urgent := postrider.count_due(p_queue, p_limit, s.urgent_through);
    if v_urgent = 0 then
      update postrider.webhook_subscriptions set urgent_through = null where id = s.id;
      if v_held_until > v_now then
        perform postrider.hold_queue(p_queue, v_held_until);
        o_next_in := 0;
        return;
      end if;
    end if;
  end if;

  if v_urgent > 0 then
    p_limit := least(p_limit, v_urgent);
  elsif s.health #> '{failing,trials}' is not null then
    v_trials := (s.health #>> '{failing,trials}')::int + coalesce((s.health #>> '{failing,searches}')::int, 0);
    p_limit := 1;
    -- Trials are in turn the newest event and one from a new part of the queue, so that bad ones do not hide that the
    -- endpoint works. Multiples of the golden ratio spread evenly.
    perform postrider.put_first(p_queue, array[
      postrider.single_out(p_queue, case when v_trials % 2 = 0 then 1 else (v_trials / 2 * 0.618034) % 1 end)]);
  end if;
  select * into o_lease, o_bytes, o_next_in from postrider.take(p_queue, p_limit, p_duration);
  if o_lease is null or v_trials is null then return; end if;
  perform postrider.hold_queue(p_queue, v_now + postrider.milliseconds(p_timeout + p_duration));
  o_next_in := 0;
end $function$;

CREATE OR REPLACE FUNCTION postrider.term(p_field integer, p_value text)
 RETURNS integer
 LANGUAGE sql
 IMMUTABLE
AS $function$ select (hashtextextended(coalesce(p_value, '') collate "C", p_field) >> 32)::int $function$;

CREATE OR REPLACE FUNCTION postrider.time_in(p_body text)
 RETURNS timestamp with time zone
 LANGUAGE plpgsql
 STABLE
AS $function$
declare
  v_head text := split_part(p_body, ',"data":', 1);
begin
  if starts_with(v_head, '{"specversion":"1.0",') and strpos(v_head, ',"time":"') > 0 then
    return split_part(split_part(v_head, ',"time":"', 2), '"', 1);
  end if;
  return p_body::json ->> 'time';
exception when data_exception or statement_too_complex or feature_not_supported then
  return null;
end $function$;

CREATE OR REPLACE FUNCTION postrider.topic_head(p_topic integer)
 RETURNS bigint
 LANGUAGE plpgsql
 STABLE
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  return coalesce(
    (select position + size - 1 from postrider.log where topic_id = p_topic order by position desc limit 1),
    (select expired_through from postrider.topics where id = p_topic));
end $function$;

CREATE OR REPLACE FUNCTION postrider.topic_id(p_domain text, p_name text)
 RETURNS integer
 LANGUAGE plpgsql
AS $function$
declare
  v_id int;
begin
  loop
    select id into v_id from postrider.topics where domain = p_domain and name = p_name;
    if found then return v_id; end if;
    insert into postrider.topics (domain, name) values (p_domain, p_name) on conflict do nothing;
  end loop;
end $function$;

CREATE OR REPLACE FUNCTION postrider.trim_blanks(p_text text)
 RETURNS text
 LANGUAGE sql
 STABLE
AS $function$ select btrim(p_text, E' \t\r\n' || convert_from('\xefbbbf', 'UTF8')) $function$;

CREATE OR REPLACE FUNCTION postrider.unhandled_among(p_consumers integer[], p_keys uuid[], p_lowest uuid, p_highest uuid, p_scanned integer)
 RETURNS TABLE(o_consumer integer, o_outcome text, o_keys text)
 LANGUAGE plpgsql
 STABLE
 SET enable_seqscan TO 'off'
 SET enable_bitmapscan TO 'off'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
AS $function$
begin
  return query select id, outcome, string_agg(key::text, ',') from (
    select c.id, e.key, coalesce((
      select coalesce(outcome, '') from postrider.inbox i where i.consumer_id = c.id and i.key = e.key), 'missing') as outcome
    from unnest(p_consumers) c(id), lateral (
      select unnest(p_keys) except
      select key from (
        select key, outcome from postrider.inbox where consumer_id = c.id and key between p_lowest and p_highest
        order by key limit p_scanned) near
      where outcome is null) e(key) offset 0) each
  where outcome <> '' group by id, outcome;
end $function$;

CREATE OR REPLACE FUNCTION postrider.untried_positions(p_queue bigint, p_limit integer)
 RETURNS bigint[]
 LANGUAGE sql
 STABLE
AS $function$
  select array(
    select position from postrider.batches
    where queue_id = p_queue and failures = 0 and lease is null and due_at <= (select postrider.now()) order by due_at limit p_limit)
$function$;

CREATE OR REPLACE FUNCTION postrider.use_rate(p_name text, p_max integer, p_per double precision, p_count integer, p_spare integer DEFAULT 0, p_valid_for double precision DEFAULT 0, p_unused integer DEFAULT 0, p_unused_until double precision DEFAULT 0, OUT o_room integer, OUT o_wait double precision, OUT o_granted integer, OUT o_until double precision)
 RETURNS record
 LANGUAGE plpgsql
AS $function$
declare
  c_step constant float8 := p_per / 100;
  c_margin constant float8 := least(1000, p_per / 20);
  r postrider.rate_limits;
  v_now float8;
begin
  if p_count > 0 then perform pg_advisory_xact_lock(hashtext('postrider rate'), hashtext(p_name)); end if;
  v_now := postrider.epoch_milliseconds(postrider.now());
  -- No grant counts for so long, unless the clock was ahead or the window has been shortened.
  update postrider.rate_limits set untils = array(select least(unnest(untils), v_now + p_per))
  where name = p_name and v_now + p_per + c_step + 120000 < any (untils);
  select array_agg(until order by until), array_agg(used order by until), p_max - coalesce(sum(used), 0)
  into r.untils, r.uses, o_room
  from (
    select until, greatest(0, sum(used) - case when until = p_unused_until then p_unused else 0 end)::int as used
    from postrider.rate_limits l, unnest(l.untils, l.uses) e(until, used) where name = p_name and until > v_now group by 1) live;
  o_wait := coalesce((
    select min(until) - v_now from (
      select until, sum(used) over (order by until) as freed from unnest(r.untils, r.uses) e(until, used)) e
    where o_room < greatest(p_count, 1) and o_room + freed >= greatest(p_count, 1)), 0);
  o_room := greatest(o_room, 0);
  o_granted := case when p_count > o_room then 0 else p_count + least(p_spare, (o_room - p_count) / 16) end;
  o_until := ceil((v_now + p_valid_for + p_per + c_margin) / c_step) * c_step;
  if o_granted = 0 and p_unused = 0 then return; end if;
  insert into postrider.rate_limits values (p_name, r.untils || o_until, r.uses || o_granted)
  on conflict (name) do update set untils = excluded.untils, uses = excluded.uses;
end $function$;

CREATE OR REPLACE FUNCTION postrider.used_id(p_source text, p_id text)
 RETURNS SETOF postrider.caller_event_ids
 LANGUAGE sql
 STABLE
AS $function$ select * from postrider.caller_event_ids where source = p_source and id = p_id offset 0 $function$;

CREATE OR REPLACE FUNCTION postrider.uuid_v7()
 RETURNS uuid
 LANGUAGE sql
AS $function$
  select encode(set_bit(set_bit(overlay(uuid_send(gen_random_uuid())
    placing substring(int8send(floor(date_part('epoch', postrider.now()) * 1000)::bigint) from 3) from 1),
    52, 1), 53, 1), 'hex')::uuid
$function$;

CREATE OR REPLACE FUNCTION postrider.wake(name text)
 RETURNS void
 LANGUAGE sql
AS $function$ select pg_notify('postrider', name) $function$;

CREATE OR REPLACE FUNCTION postrider.wake_queue(p_queue bigint)
 RETURNS void
 LANGUAGE sql
AS $function$ select postrider.wake(coalesce(family, name)) from postrider.queues where id = p_queue $function$;

CREATE OR REPLACE FUNCTION postrider.wanted_in(s postrider.subscriptions, l postrider.log)
 RETURNS bigint[]
 LANGUAGE plpgsql
 STABLE
AS $function$
declare
  v_wanted text[] := case when l.position <= s.again_through then coalesce(s.again_types, s.types) else s.types end;
  v_types text[];
begin
  if v_wanted is null or v_wanted @> l.types then return l.message_ids; end if;
  if l.types is null then l.types := array(select distinct type from postrider.messages_at(l.message_ids)); end if;
  v_types := array(select type from unnest(l.types) type where postrider.is_wanted(v_wanted, type));
  if v_types = '{}' then return '{}'; elsif v_types @> l.types then return l.message_ids; end if;
  return array(
    select u.id from unnest(l.message_ids) with ordinality u(id, n), postrider.message(u.id) m where m.type = any (v_types) order by n);
end $function$;

CREATE OR REPLACE FUNCTION postrider.webhook_attempts_between(p_first bigint, p_last bigint)
 RETURNS SETOF postrider.webhook_attempts
 LANGUAGE sql
 STABLE
AS $function$ select * from postrider.webhook_attempts where message_span && int8range(p_first, p_last, '[]') $function$;

CREATE OR REPLACE FUNCTION postrider.webhook_filter_passes(p_filter jsonb, p_subject text, p_body text)
 RETURNS boolean
 LANGUAGE plpgsql
 IMMUTABLE
AS $function$
begin
  if p_filter ? 'subject' and not p_filter -> 'subject' @> jsonb_build_array(coalesce(p_subject, '')) then return false; end if;
  if p_filter - 'subject' = '{}' then return true; end if;
  if strpos(p_body, '\u') > 0 then
    p_body := regexp_replace(replace(p_body, '\\', '\u005c'),
      '\\u0000|\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]..', '\\ufffd', 'gi');
  end if;
  return not exists (
    select from jsonb_each(p_filter - 'subject'), lateral (select (p_body::json #> string_to_array(key, '.'))::jsonb) f(actual)
    where actual is null or not value @> jsonb_build_array(actual));
exception when data_exception or statement_too_complex or feature_not_supported then
  return false;
end $function$;

CREATE OR REPLACE FUNCTION postrider.webhook_major(p_type text)
 RETURNS integer
 LANGUAGE sql
 IMMUTABLE
AS $function$ select substring(p_type from '\.v(\d{1,9})$')::int $function$;

CREATE OR REPLACE FUNCTION postrider.webhook_majors(p_versions text)
 RETURNS text
 LANGUAGE sql
 IMMUTABLE
AS $function$
  select case when split_part(p_versions, ' ', 3) <> '' then regexp_replace(p_versions, ':\S+', ':', 'g')
    else split_part(p_versions, ':', 1) || ': ' || split_part(split_part(p_versions, ' ', 2), ':', 1) || ':' end
$function$;

CREATE OR REPLACE FUNCTION postrider.webhook_revised()
 RETURNS trigger
 LANGUAGE plpgsql
AS $function$
declare
  v_now timestamptz := postrider.now();
  v_family text := case when new.pause_reason is not null then null
    when new.sender <> 'postrider' then 'google-webhooks:' || new.registry when new.mode = 'push' then 'webhooks:' || new.registry end;
begin
  perform postrider.set_family(new.queue_id, v_family);
  if v_family is null then return new; end if;
  -- The owner may have mended the endpoint, so it gets a fresh start.
  if old.pause_reason is not null or (new.url, new.headers, new.secret) is distinct from (old.url, old.headers, old.secret) then
    new.health := jsonb_strip_nulls(
      jsonb_build_object('resetAt', postrider.epoch_milliseconds(v_now), 'acceptedAt', old.health -> 'acceptedAt'));
    new.parked := false;
    new.urgent_through := null;
    update postrider.webhook_failures set first_failed_at = null where subscription_id = new.id and first_failed_at is not null;
    update postrider.google_failures set first_failed_at = v_now where subscription_id = new.id;
    perform postrider.retry_all_now(new.queue_id), postrider.hold_queue(new.queue_id, null);
  end if;
  perform postrider.wake(v_family);
  return new;
end $function$;

CREATE OR REPLACE FUNCTION postrider.webhook_routings_between(p_first bigint, p_last bigint)
 RETURNS SETOF postrider.webhook_routings
 LANGUAGE sql
 STABLE
AS $function$ select * from postrider.webhook_routings where message_span && int8range(p_first, p_last, '[]') $function$;

CREATE OR REPLACE FUNCTION postrider.webhook_selection_changed()
 RETURNS trigger
 LANGUAGE plpgsql
AS $function$
declare
  v_now timestamptz := postrider.now();
  v_before postrider.webhook_selections;
  v_named jsonb;
  v_id bigint;
begin
  if tg_op = 'UPDATE' and (new.types, new.filter) is not distinct from (old.types, old.filter) then return null; end if;
  update postrider.webhook_selections set until = v_now where subscription_id = old.id and until is null returning * into v_before;
  if tg_op = 'DELETE' then
    delete from postrider.rate_limits where name = old.id::text;
    update postrider.webhook_failures set undelivered = true where subscription_id = old.id and not undelivered;
    return null;
  end if;
  select coalesce(jsonb_object_agg(postrider.event_name(t), postrider.webhook_major(t) order by postrider.webhook_major(t)), '{}')
  into v_named from unnest(v_before.types) t where postrider.webhook_major(t) is not null;
  insert into postrider.webhook_selections (subscription_id, registry, organization, since, types, prefixes, filter, versions)
  values (new.id, new.registry, new.organization, v_now, new.types,
    array(select left(t, -1) from unnest(new.types) t where right(t, 1) = '*'), new.filter,
    case when new.versions is not null then (
      select coalesce(jsonb_object_agg(key, value), '{}') from jsonb_each(new.versions)
      where not coalesce(key || '.' ^@ any (v_before.prefixes), false)) || coalesce(v_before.versions, '{}') || v_named end)
  returning id into v_id;
  insert into postrider.webhook_versions
  select v_id, name, major from postrider.webhook_versions where selection_id = v_before.id and not v_named ? name;
  return null;
end $function$;

CREATE OR REPLACE FUNCTION postrider.webhook_skips(s postrider.webhook_selections, p_type text, p_versions text, p_addressed_to text, p_subject text, p_body text)
 RETURNS text
 LANGUAGE sql
 STABLE
AS $function$
  select coalesce(postrider.webhook_skips_kind(s, p_type, p_versions, p_addressed_to), case when p_addressed_to is null
    and s.filter is not null and not postrider.webhook_filter_passes(s.filter, p_subject, p_body) then 'filter' end)
$function$;

CREATE OR REPLACE FUNCTION postrider.webhook_skips_kind(s postrider.webhook_selections, p_type text, p_versions text, p_addressed_to text)
 RETURNS text
 LANGUAGE sql
 STABLE
AS $function$
  select case
    when p_addressed_to is not null then case when p_addressed_to <> s.subscription_id::text then 'addressed' end
    when not (p_type = any (s.types) or p_type ^@ any (s.prefixes)) then 'type'
    when p_versions is not null and p_type <> all (s.types)
      and not postrider.webhook_takes_version(s, p_type, p_versions) then 'version' end
$function$;

CREATE OR REPLACE FUNCTION postrider.webhook_takes_version(s postrider.webhook_selections, p_type text, p_versions text)
 RETURNS boolean
 LANGUAGE plpgsql
 STABLE
AS $function$
declare
  v_name text collate "C" := postrider.event_name(p_type);
  v_had int;
  v_entry text;
  v_major int;
  v_nearest int;
begin
  select major into v_had from postrider.webhook_versions where selection_id = s.id and name = v_name;
  v_had := coalesce(v_had, (s.versions ->> v_name)::int, 0);
  foreach v_entry in array string_to_array(p_versions, ' ') loop
    continue when v_entry !~ '^\d{1,9}:';
    v_major := split_part(v_entry, ':', 1);
    if v_name || '.v' || v_major = any (s.types) then return false; end if;
    if v_nearest is null or abs(v_major - v_had) < abs(v_nearest - v_had) then v_nearest := v_major; end if;
  end loop;
  return v_nearest is null or v_name || '.v' || v_nearest = p_type;
end $function$;

CREATE OR REPLACE FUNCTION postrider.wide_stem(p_stem text)
 RETURNS text
 LANGUAGE sql
 IMMUTABLE
AS $function$ select case when length(p_stem) = 12 and p_stem ~ '^[0-9a-f]{8}-' then left(p_stem, 10) else p_stem end $function$;

CREATE OR REPLACE FUNCTION postrider.write_event(p_source text, p_type text, p_external_types text, p_has_caller_id text, p_key text, p_event_id text, p_organization text, p_subject text, p_body text)
 RETURNS integer
 LANGUAGE plpgsql
AS $function$
declare
  v_now timestamptz := postrider.now();
  v_id bigint;
begin
  insert into postrider.messages
  (stored_at, type, key, event_id, source, organization, subject, addressed_to, versions, dead_letter, body)
  values (v_now, p_type, nullif(p_key, ''), p_event_id, p_source, nullif(p_organization, ''), nullif(p_subject, ''), null, null,
    null, replace(p_body, chr(29), postrider.event_time(v_now)))
  returning id into v_id;
  insert into postrider.outbox (position, bytes, external_types, keyed, has_caller_ids, source, types, message_ids, written_at)
  values (v_id, octet_length(p_body), p_external_types::text[], p_key <> '', p_has_caller_id = 'true', p_source, array[p_type],
    array[v_id], v_now);
  return 1;
end $function$;

CREATE OR REPLACE FUNCTION postrider.write_outbox(p_source text, p_types text[], p_external_types text[], p_keyed boolean, p_has_caller_ids boolean, p_packed text)
 RETURNS integer
 LANGUAGE plpgsql
AS $function$
declare
  v_now timestamptz := postrider.now();
  v_packed text := replace(p_packed, chr(29), postrider.event_time(v_now));
  v_ids bigint[] := postrider.store_messages(v_packed, v_now);
begin
  insert into postrider.outbox (position, bytes, external_types, keyed, has_caller_ids, source, types, message_ids, written_at)
  values (v_ids[cardinality(v_ids)], octet_length(v_packed), p_external_types, p_keyed, p_has_caller_ids, p_source, p_types,
    v_ids, v_now);
  return cardinality(v_ids);
end $function$;
