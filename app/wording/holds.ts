import type { Cause } from '../../src/oncall/api.ts';
import { issueText } from './index.ts';

const SHORT_ID = 12;

export const shortId = (id: string) => id.slice(0, SHORT_ID);
export const moment = (time: string) => `${time.slice(0, 19)}Z`;

/** Quotes a word where needed, so that a printed command is safe to paste into a shell. */
export const quoted = (word: string) => (/^[\w./@:-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

/** Says where a failure happened: the tool, the schema path and the schema keyword, as far as they are known. */
export const whereOf = ({ tool, path, issue }: Cause) =>
  [tool, issueText({ path, code: issue })].filter(Boolean).join(' ');
