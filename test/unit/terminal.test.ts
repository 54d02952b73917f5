import { expect, test, vi } from 'vitest';
import { print, printJson } from '../../app/terminal/index.ts';

function outputOf(work) {
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  try {
    work();
    return write.mock.calls.map(([text]) => text).join('');
  } finally {
    write.mockRestore();
  }
}

test('characters that take no room are shown, and JSON keeps its value', () => {
  const value = { to: 'a\u200db\u2060c\u00add\u{e0041}\u3164' };
  expect(outputOf(() => print(`${value.to}\né`))).toBe('a\\u200db\\u2060c\\u00add\\udb40\\udc41\\u3164\\u000aé\n');
  expect(JSON.parse(outputOf(() => printJson(value)))).toEqual(value);
});

test('JSON may have more lines than a call may have arguments', () => {
  expect(JSON.parse(outputOf(() => printJson(Array(600_000).fill(1))))).toHaveLength(600_000);
});
