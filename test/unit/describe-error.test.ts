import { expect, test } from 'vitest';
import { describeError } from '../../src/adapters/describe-error.ts';

const PASTED = `Cannot parse:
    at hush (/home/hush/card.js:41:11)
    at file:///hush/a.js:1:1
    at file://hush/a.js:1:1
    at ${import.meta.filename}:4111111111111111:1`;

test.for([
  ['is left alone', (message) => message],
  ['is cut to its first line', (message) => message.split('\n')[0]],
  ['is emptied', () => ''],
  ['is replaced', () => 'Something else'],
])('an error’s place is where it was thrown, when a message that quotes a stack trace %s', ([, change]) => {
  const error = new TypeError(PASTED);
  // Reading the stack fixes its text, as a logger would.
  expect(error.stack).toContain('hush');
  error.message = change(error.message);
  expect(describeError(error)).toEqual({
    error: 'TypeError',
    at: expect.stringMatching(/describe-error\.test\.ts:\d\d:\d+$/),
  });
});
