import type { Cause } from '../../desk/index.ts';

const SHORT_ID = 12;

export const shortId = (id: string) => id.slice(0, SHORT_ID);
export const figure = (count: number) => count.toLocaleString('en-US');
export const counted = (count: number, noun: string) => `${figure(count)} ${noun}${count === 1 ? '' : 's'}`;
export const moment = (time: string) => `${time.slice(0, 19)}Z`;

/** For a command that the reader will paste into a shell. */
export const quoted = (word: string) => (/^[\w./@:-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

export const issueText = (path: string | undefined, code: string | undefined) => [path, code].filter(Boolean).join(' ');

/** The tool, schema path and keyword, where there are any. */
export const whereOf = ({ tool, path, issue }: Cause) => [tool, issueText(path, issue)].filter(Boolean).join(' ');
