import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);

const OPENING_QUOTE = /^[^=:]*[=:]\s*(['"`])/;
const HASH_IN_VALUE = /^[^=:]*[=:]\s*(?:[^\s'"`#][^#]*)?(?<!\s)#/;
/** The last line of a PEM block can end in `=` too, so a name must have a value after it to count. */
const SETTING = /^\s*(?:export\s+)?[A-Z][A-Z\d_]*\s*=\s*[^\s="'`]/;

export interface Fault {
  line: number;
  /** The lines concerned. They may contain a secret, so they are never shown. */
  text: string;
  problem: string;
}

/**
 * Reads the text of a .env file. dotenv passes over whatever it does not understand, so it is given one setting at a
 * time, and the lines that it would lose or cut short are listed as faults.
 */
export function readSettings(text: string): { settings: Record<string, string>; faults: Fault[] } {
  const { parse } = require('dotenv') as typeof import('dotenv');
  const lines = text.split(/\r\n?|\n/);
  const settings: Record<string, string> = {};
  const faults: Fault[] = [];
  for (let at = 0; at < lines.length; at++) {
    if (/^\s*(#|$)/.test(lines[at] as string)) continue;
    const own = linesOfSetting(lines, at);
    const parsed = parse(own.join('\n'));
    const problem = problemOf(own, Object.values(parsed));
    if (problem) faults.push({ line: at + 1, text: own.join('\n'), problem });
    Object.assign(settings, parsed);
    at += own.length - 1;
  }
  return { settings, faults };
}

/** A quoted value runs on to the line that has its closing quote. */
function linesOfSetting(lines: string[], at: number): string[] {
  const [opening = '', quote] = OPENING_QUOTE.exec(lines[at] as string) ?? [];
  const rest = [(lines[at] as string).slice(opening.length), ...lines.slice(at + 1)];
  const closing = quote ? rest.findIndex((line) => line.replaceAll(`\\${quote}`, '').includes(quote)) : 0;
  return lines.slice(at, at + Math.max(closing, 0) + 1);
}

function problemOf([first = '', ...more]: string[], [value]: string[]): string | undefined {
  if (value === undefined) return 'this is not a setting. Write NAME=value, or start a comment with #';
  const quote = OPENING_QUOTE.exec(first)?.[1];
  // dotenv leaves the opening quote in the value when it finds no closing one at the end of a line.
  const isUnclosed = quote && (value.startsWith(quote) || more.some((line) => SETTING.test(line)));
  if (isUnclosed) return `a ${quote} is opened and not closed at the end of the value. Close it`;
  if (HASH_IN_VALUE.test(first))
    return 'a # cuts the value short. Put the value in quotes, or a space before a comment';
  return undefined;
}
