import { expect, test } from 'vitest';
import { rawJson } from '../event/json.js';
import { exactJson } from '../event/json-text.js';
import { checkJsonText } from './json-text.js';

test.each([
  ['{\n  "a": 1,\n}', 'line 3, column 1: remove the comma before it'],
  ['{"a": [1,\r\n ]}', 'line 2, column 2: remove the comma before it'],
  ['{"a": secret}', 'line 1, column 7'],
  ['{"a": True}', 'line 1, column 7'],
  ['{"a": “b”}', 'line 1, column 7: JSON takes only straight double quotes'],
  ['// note\n{}', 'line 1, column 1: JSON has no comments'],
  ['{"a": 1}\n{"a": 2}', 'line 2, column 1'],
  ['{"a": "b', 'line 1, column 9: the text ends too early'],
])('the fault in %j is at %s', (text, place) => {
  expect(() => checkJsonText('The data', text)).toThrow(
    new RegExp(`^The data must be valid JSON; the fault is at ${place}$`),
  );
});

test('raw JSON is printed as it was written, on one line, and cannot steer the terminal', () => {
  const event = rawJson('{"n":9007199254740993,\r\n"text":"$& \u009b\u202e"}');
  expect(exactJson({ none: null, all: [event, rawJson('1.0')] }, 0)).toBe(
    '{"none":null,"all":[{"n":9007199254740993, "text":"$& \\u009b\\u202e"},1.0]}',
  );
});
