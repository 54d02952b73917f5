import { expect, test } from 'vitest';
import { readSettings } from '../../app/project/dot-env-syntax.ts';

test.each([
  ['a line of spaces', 'A=1\n \n\t\nB=2', { A: '1', B: '2' }],
  ['indented comments', '  # A=0\nA=1 # one\n#\nB=2', { A: '1', B: '2' }],
  ['an empty value', 'A=\nB=2\nC= # none\nD=""', { A: '', B: '2', C: '', D: '' }],
  ['export, and spaces', "export  A = 1 \r\n  B='2'\r", { A: '1', B: '2' }],
  ['a quoted #', 'A="p#ss" # why\nB=a=b:c', { A: 'p#ss', B: 'a=b:c' }],
  ['a quote inside a value', "A=it's\nB=it's", { A: "it's", B: "it's" }],
  ['a value of several lines', 'A="-----\n# x\nAB==\n-----"\nB=2', { A: '-----\n# x\nAB==\n-----', B: '2' }],
  ['a name given twice', 'A=1\nA=2', { A: '2' }],
])('.env may have %s', (_, text, settings) => {
  expect(readSettings(text)).toEqual({ settings, faults: [] });
});

test.each([
  ['B 2', 'not a setting'],
  ['set B=2', 'not a setting'],
  ['$env:B="2"', 'not a setting'],
  ['B\0=\x002\0', 'not a setting'],
  ['B=p#ss', 'cuts the value short'],
  ['B=#fff', 'cuts the value short'],
  ['B="2', 'not closed'],
  ['B="2" 3', 'not closed'],
  ['B="2\nC=3\nD=4"', 'not closed'],
  ['B="2\nC="3"', 'not closed'],
])('%j is a fault, and not passed over', (text, problem) => {
  expect(readSettings(`A=1\n${text}`).faults).toMatchObject([{ line: 2, problem: expect.stringContaining(problem) }]);
});
