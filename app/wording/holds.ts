import type { Cause, HistoryEvent, JobReport } from '../../src/oncall/api.ts';
import { issueText } from './index.ts';

const SHORT_ID = 12;

export const shortId = (id: string) => id.slice(0, SHORT_ID);
export const moment = (time: string) => `${time.slice(0, 19)}Z`;

/** Quotes a word where needed, so that a printed command is safe to paste into a shell. */
export const quoted = (word: string) => (/^[\w./@:-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

/** Says where a failure happened: the tool, the schema path and the schema keyword, as far as they are known. */
export const whereOf = ({ tool, path, issue }: Cause) =>
  [tool, issueText({ path, code: issue })].filter(Boolean).join(' ');

const EVENTS = {
  held: 'Held',
  reveal: 'Revealed',
  replay: 'Replayed',
  discard: 'Discarded',
  approve: 'Approved',
  reject: 'Rejected',
  expire: 'Expired',
};
const RESOLUTIONS = { done: 'Closed as done', not_done: 'Closed as not done', new_key: 'Replayed as separate work' };
const SUPPLIED = {
  item: 'Corrected and replayed',
  result: RESOLUTIONS.done,
  decision: 'Decided',
  inputs: 'Changed and approved',
  message: 'Rejected with a message',
};

type Ruled = Pick<HistoryEvent, 'event' | 'actor' | 'resolution' | 'supplied' | 'changed'>;

/** What a person did, such as "Changed and approved". */
export const actionText = ({ event, resolution, supplied }: Ruled) =>
  supplied ? SUPPLIED[supplied] : resolution ? RESOLUTIONS[resolution] : EVENTS[event];

/** Such as " by kim, who changed cents". It follows `actionText`. */
export const actorText = ({ actor, changed }: Ruled) =>
  `${actor ? ` by ${actor}` : ''}${changed?.length ? `, who changed ${changed.join(', ')}` : ''}`;

export const verdictText = (ruled: Ruled) => actionText(ruled) + actorText(ruled);

/** A write that a person closes as done is only recorded: nothing runs, so nothing is recovered. */
export const recoveredText = ({ resolution }: JobReport) => (resolution === 'done' ? 'recorded as done' : 'recovered');
