// How figures and users' text are shown, in the commands and on the console's page alike. It runs in a browser too.

import type { Usage } from '../../schemas/index.ts';

const LOCALE = 'en-US';

export const figure = (value: number) => value.toLocaleString(LOCALE);

export const capitalized = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

export const counted = (count: number, noun: string) => `${figure(count)} ${noun}${count === 1 ? '' : 's'}`;

/** Amounts under a dollar get up to four decimals, because one item can cost a fraction of a cent. */
export const dollars = (value: number) =>
  value.toLocaleString(LOCALE, { style: 'currency', currency: 'USD', maximumFractionDigits: value < 1 ? 4 : 2 });

/** The API reports cached tokens separately from input tokens, so they are added here to give the whole prompt. */
export const tokensText = ({ inputTokens, cacheReadTokens, cacheWriteTokens, outputTokens }: Usage) =>
  `${figure(inputTokens + cacheReadTokens + cacheWriteTokens)} in, ${figure(outputTokens)} out`;

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
] as const;

export function duration(ms: number): string {
  // A unit is used only from two upwards, because rounding 119 minutes down to "1 h" would mislead.
  const [name, size] = UNITS.find(([, each]) => ms >= 2 * each) ?? ['s', 1000];
  return `${Math.floor(Math.max(ms, 0) / size)} ${name}`;
}

export const issueText = ({ path, code }: { path?: string; code?: string }) => [path, code].filter(Boolean).join(' ');

export const issuesText = (issues: readonly { path: string; code: string }[]) => issues.map(issueText).join(', ');

/** These characters hide or reorder text, so they could make a call look different from the one that would run. */
const INVISIBLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

/** Escapes line breaks and invisible characters. It uses JSON's escapes, so that JSON text keeps its value. */
export const printable = (text: string) =>
  text.replaceAll(INVISIBLE, (found) =>
    found
      .split('')
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
      .join(''),
  );
