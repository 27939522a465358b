import { HIGH_CHURN, type Migration } from '../../../db/schema-part.js';

export const expiry: Migration = {
  sql: `
-- Which messages a run of a long queue's positions has. Expiry writes it, so that batches need no index on messages.
create table postrider.queue_spans (
  queue_id bigint not null,
  first_position bigint not null,
  last_position bigint not null,
  ids int8range not null,
  primary key (queue_id, last_position)
);
create index queue_spans_by_ids on postrider.queue_spans using gist (ids);

-- Blocks of message ids in which some holder has let go of a message since expiry last looked.
create table postrider.released_blocks (
  block bigint not null,
  n bigint generated always as identity,
  primary key (block, n)
) ${HIGH_CHURN};

-- How far each walk has come, and where it is in its lap over what it has passed.
create table postrider.walks (
  name text collate "C" primary key,
  frontier bigint not null default 0,
  lap_at bigint not null default 0,
  lap_end bigint not null default 0
);`,
};
