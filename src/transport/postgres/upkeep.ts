import sql from 'sql-template-tag';
import type { Database } from '../../db/database.js';
import { type Chore, Chores } from '../../delivery/chores.js';
import type { Step } from '../../delivery/job.js';
import { embeddedVacuum, messageExpiry } from '../../delivery/queue/expiry.js';
import type { Scheduler } from '../../delivery/scheduler.js';
import { HOUR } from '../../support/duration.js';

/** Takes the database's topics in turn. The cursor is the id of the last one that is finished. */
export function logExpiry(db: Database): Chore {
  return {
    name: 'log expiry',
    every: HOUR,
    async run(finished) {
      const [topic] = await db.query<{ id: number; more: boolean }>(sql`
        select id, postrider.expire_log(id) as more
        from (select id from postrider.topics where id > ${finished} order by id limit 1) next`);
      return topic?.more ? finished : topic?.id;
    },
  };
}

/** A shared broker database keeps its own schedule, which all the systems that use it serve. */
export class BrokerChores extends Chores {
  readonly #migrated: () => Promise<void>;

  constructor(broker: Database, scheduler: Scheduler, migrated: () => Promise<void>) {
    super(broker, scheduler);
    this.#migrated = migrated;
    this.add(...messageExpiry(broker));
    if (broker.embedded) this.add(embeddedVacuum(broker));
  }

  override async step(): Promise<Step> {
    await this.#migrated();
    return super.step();
  }
}
