import pg from 'pg';

/** A statement whose result nobody needs. */
export interface Statement {
  readonly text: string;
  readonly values: string[];
}

/** The part of pg's query protocol that its type definitions leave out. */
interface WireQuery {
  binary?: boolean;
  readonly types?: unknown;
  readonly _result: { _types?: unknown };
  prepare(connection: pg.Connection): void;
  handleRowDescription(message: unknown): void;
  handleDataRow(message: unknown): void;
  handleCommandComplete(message: unknown, connection: pg.Connection): void;
}

export const Query = pg.Query as unknown as new (
  text: string,
  done: (error: Error | null, result: pg.QueryResult) => void,
) => WireQuery;

class PipelinedQuery extends Query implements pg.Submittable {
  /** The statements ahead of the query's own that have not completed. */
  ahead: Statement[] = [];

  /** Replaces pg's own, which reads fields that the connection of an application's older pg does not have. */
  submit(connection: pg.Connection): void {
    // A pool can ask for binary results, and our own parsers read text.
    if (this.types) this.binary = false;
    connection.stream.cork?.();
    try {
      for (const { text, values } of this.ahead) {
        connection.parse({ name: '', text, types: [] }, true);
        connection.bind({ values }, true);
        connection.execute({}, true);
      }
      this.prepare(connection);
    } finally {
      connection.stream.uncork?.();
    }
  }

  override handleDataRow(message: unknown): void {
    if (this.ahead.length === 0) super.handleDataRow(message);
  }

  override handleCommandComplete(message: unknown, connection: pg.Connection): void {
    if (!this.ahead.shift()) super.handleCommandComplete(message, connection);
  }
}

/**
 * Sends several statements in one packet. They share one Sync, so none runs unless those before it did.
 * Each is taken off `ahead` as it completes.
 */
export function sendTogether(
  client: pg.ClientBase,
  ahead: Statement[],
  { text, values, types, query_timeout }: pg.QueryConfig & { readonly query_timeout?: number },
): Promise<pg.QueryResult> {
  return new Promise<pg.QueryResult>((resolve, reject) => {
    // Given a config object, pg would copy it by its property descriptors, which is slow.
    const query = new PipelinedQuery(text, (error, result) => (error ? reject(error) : resolve(result)));
    query._result._types = types;
    client.query(Object.assign(query, { values, types, ahead, query_timeout }));
  }).catch((error: Error) => {
    Error.captureStackTrace(error);
    throw error;
  });
}
