import type { Cause } from '../../src/oncall/api.ts';
import { issueText } from './index.ts';

const SHORT_ID = 12;

export const shortId = (id: string) => id.slice(0, SHORT_ID);
export const moment = (time: string) => `${time.slice(0, 19)}Z`;

/** For a command that the reader will paste into a shell. */
export const quoted = (word: string) => (/^[\w./@:-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

/** The tool, schema path and keyword, where there are any. */
export const whereOf = ({ tool, path, issue }: Cause) =>
  [tool, issueText({ path, code: issue })].filter(Boolean).join(' ');
