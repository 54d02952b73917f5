// How figures and users' text are shown, in the commands and on the console's page alike. It runs in a browser too.

import type { Usage } from '../../schemas/index.ts';

const LOCALE = 'en-US';

export const figure = (value: number) => value.toLocaleString(LOCALE);

export const counted = (count: number, noun: string) => `${figure(count)} ${noun}${count === 1 ? '' : 's'}`;

/** One item can cost a fraction of a cent. */
export const dollars = (value: number) =>
  value.toLocaleString(LOCALE, { style: 'currency', currency: 'USD', maximumFractionDigits: value < 1 ? 4 : 2 });

/** The API counts the cached part of a prompt apart from its input. */
export const tokensText = ({ inputTokens, cacheReadTokens, cacheWriteTokens, outputTokens }: Usage) =>
  `${figure(inputTokens + cacheReadTokens + cacheWriteTokens)} in, ${figure(outputTokens)} out`;

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
] as const;

export function duration(ms: number): string {
  // Two of a unit at least, because "1 h" would stand for anything up to two.
  const [name, size] = UNITS.find(([, each]) => ms >= 2 * each) ?? ['s', 1000];
  return `${Math.floor(Math.max(ms, 0) / size)} ${name}`;
}

export const issueText = ({ path, code }: { path?: string; code?: string }) => [path, code].filter(Boolean).join(' ');

export const issuesText = (issues: readonly { path: string; code: string }[]) => issues.map(issueText).join(', ');

/** Characters that hide or reorder text could make an approver read another call than the one that would run. */
const INVISIBLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

/** Text that shows as it is, on one line. The escapes are JSON's, so JSON stays JSON with the same value. */
export const printable = (text: string) =>
  text.replaceAll(INVISIBLE, (found) =>
    found
      .split('')
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
      .join(''),
  );
