import type { JsonObject } from '../event/definition.js';
import { checkJsonObject, parseJson } from '../event/json.js';
import { type AnyRequest, readBody } from '../receiver/request.js';
import { invalid } from '../support/errors.js';

/** Pub/Sub's limit on an acknowledgement, and twice what the largest subscription takes. */
const MAX_BODY_BYTES = 512 * 1024;
const UTF8 = new TextDecoder('utf-8', { fatal: true });

export async function readText(request: AnyRequest, maxBytes: number = MAX_BODY_BYTES): Promise<string> {
  const bytes = await readBody(request, maxBytes);
  try {
    return UTF8.decode(bytes);
  } catch {
    throw invalid('The body', 'must be UTF-8 text, and not compressed');
  }
}

/** No body counts as an empty object. The call that is given the result checks its shape. */
export function parseObject<Shape = JsonObject>(text: string): Shape {
  const body = parseJson('The body', text.trim() || '{}');
  checkJsonObject('body', body);
  return body as Shape;
}
