import assert from 'node:assert/strict';
import { request } from 'undici';
import { payloads, TYPE } from './events.js';
import { inParallel } from './harness.js';

export function clientOf(origin: string) {
  return async (path: string, key: string, body: unknown, type = 'application/json') => {
    const headers = { authorization: `Bearer ${key}`, 'content-type': type };
    const reply = await request(origin + path, { method: 'POST', headers, body: JSON.stringify(body) });
    assert(reply.statusCode < 300, `${path} answered ${reply.statusCode}`);
    return reply.body.json();
  };
}

/** Posts one event, which loads the routes. It returns the work to time: one event a request, 16 at a time. */
export async function prepareIngest(origin: string, key: string, count: number, bytes: number) {
  const post = clientOf(origin);
  const head = { specversion: '1.0', source: '//example.com/farm', type: TYPE };
  const send = (data: { n: number }) =>
    post('/v1/events', key, { ...head, id: `e${data.n}`, data }, 'application/cloudevents+json');
  await send({ ...payloads(1)[0], n: -1 });
  return () => inParallel(payloads(count, { bytes }).values(), send);
}
