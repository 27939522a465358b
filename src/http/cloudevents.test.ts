import { expect, test } from 'vitest';
import { readPostedEvents } from './cloudevents.js';

const requestWith = (headers) => new Request('http://localhost', { headers });

test.each([
  ['"cow 7"', 'cow 7'],
  ['"a \\"b\\" \\\\ %C3%A9"', 'a "b" \\ é'],
  ['%22cow%22', '"cow"'],
  ['"a" and "b"', '"a" and "b"'],
  ['5"', '5"'],
])('the header value %s is read as %s', (header, subject) => {
  const [{ attributes }] = readPostedEvents(requestWith({ 'ce-subject': header }), '{}', 1000);
  expect(attributes).toEqual({ subject });
});

test('the events of a batch keep their data only as text', () => {
  expect(readPostedEvents(requestWith({}), ' [ {"id":"a","data":{"n":1.0}} ,\n[] ] ', 1000)).toEqual([
    { attributes: { id: 'a', data: null }, data: '{"n":1.0}' },
    { attributes: [], data: undefined },
  ]);
});

test.each(['[{},]', '[,{}]', '[{}:{}]', '[{}}', '[{}', '[{}] {}', '[{}][{}]', '[{} {}]', '[{"a":}]', '['])(
  'the batch %s is refused',
  (body) => expect(() => readPostedEvents(requestWith({}), body, 1000)).toThrow('must be valid JSON'),
);
