/**
 * Fills a database that has one consumer with what handled events leave behind, by SQL. Before them come the messages of
 * an old ordered backlog, which the topic has let go of. `expire()` puts the first events past every horizon.
 * The log, the attempts, the given ids and the failures get one row for every `perRow` events.
 */
export async function storeHistory(query, { events, expiring, backlog, perRow = 1 }) {
  const [young, old] = [`now() - interval '1 day'`, `now() - interval '90 days'`];
  const rows = (first, last) => `generate_series(${first}::bigint, ${last}, ${perRow}) n,
    lateral (select array(select generate_series(n, n + ${perRow - 1})) as ids, int8range(n, n + ${perRow}) as span) r`;
  const keyAt = (time) => `(select lpad(to_hex(postrider.epoch_milliseconds(${time})::bigint), 12, '0') || '7')`;
  const key = (time) => `(${keyAt(time)} || lpad(to_hex(n), 19, '0'))::uuid`;
  const records = (first, last, time) => [
    `insert into postrider.inbox (handled_at, key, consumer_id, attempt)
      select ${time}, ${key(time)}, 1, 1 from generate_series(${first}, ${last}) n`,
    `insert into postrider.consumer_failures (failed_at, key, consumer_id, attempt, error)
      select ${time}, ${key(time)}, 1, 1, 'down' from generate_series(${first}, ${last}, ${perRow}) n`,
    `insert into postrider.caller_event_ids (source, id, used_at)
      select '//example.com/farm', n, ${time} from generate_series(${first}, ${last}, ${perRow}) n`,
    `insert into postrider.webhook_attempts (subscription_id, recorded_at, succeeded, ages, durations, attempts, statuses,
        message_ids, message_span, event_stems)
      select md5('')::uuid, ${time}, true, '{0}', '{0}', '{1}', '{200}', ids, span, '{}' from ${rows(first, last)}`,
  ];
  const [first, kept, last] = [backlog + 1, backlog + expiring + 1, backlog + events];
  const run = async (statements) => {
    for (const statement of statements) await query(statement);
  };
  const stored = run([
    `insert into postrider.messages (id, stored_at, type, event_id, source, body)
      select n, case when n < ${kept} then ${old} else ${young} end, 'old.v1', n, '//example.com/farm', repeat('x', 100)
      from generate_series(1, ${last}) n`,
    `select setval('postrider.message_ids', ${last})`,
    `insert into postrider.queues (name, last_position, size) values ('paused', ${backlog}, ${backlog})`,
    `insert into postrider.batches (queue_id, position, enqueued_at, bytes, key, message_ids)
      select (select postrider.queue_id('paused')), n, ${old}, 100, n % 100, array[n] from generate_series(1, ${backlog}) n`,
    `insert into postrider.log (topic_id, position, published_at, bytes, keyed, types, message_ids, message_span)
      select (select topic_id from postrider.subscriptions join postrider.consumers using (queue_id)), n - ${backlog}, ${young},
        100, false, '{old.v1}', ids, span
      from ${rows(first, last)}`,
    'update postrider.subscriptions set cursor = postrider.topic_head(topic_id)',
    `insert into postrider.event_index
      select n, n + 499, now(), now(), fields, '{}' from generate_series(1, ${last}, 500) n, generate_series(0, 8) fields`,
  ]);
  await Promise.all([stored, run(records(kept, last, young))]);
  await query('vacuum analyze');
  return {
    expire: () =>
      run([
        `update postrider.log set published_at = ${old} where message_span && int8range(${first}, ${kept})`,
        ...records(first, kept - 1, old),
        'vacuum analyze',
      ]),
  };
}
