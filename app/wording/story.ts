import type { Effect } from '../../src/oncall/api.ts';
import type { AuditEntry, ItemStory, PastJob, StoryCall } from '../../src/oncall/story-api.ts';

export const STATE_WORDS: Record<ItemStory['state'], string> = {
  deciding: 'being decided',
  held: 'waiting for a person',
  queued: 'queued',
  done: 'done',
  failed: 'failed',
  closed: 'closed with no decision',
};

export const CALL_WORDS: Record<StoryCall['status'], string> = {
  queued: 'queued',
  ok: 'done',
  undone: 'undone',
  error: 'failed',
  skipped: 'not run',
  unknown: 'in doubt',
};

export const NO_SUCH_ITEM =
  'No item has that id. It may not have been decided yet, or it finished more than a dedupe window ago.';

export function effectText({ state, calls, tool = 'a call', code }: Effect): string {
  if (state === 'failed')
    return code === 'unknown' ? `${tool} is in doubt` : `${tool} failed${code ? ` with ${code}` : ''}`;
  return state === 'queued' ? 'queued' : calls === 0 ? 'nothing to carry out' : 'done';
}

/** A spreadsheet runs a cell that begins like a formula, even in quotes, so such a cell gets an apostrophe first. */
function cell(value: string | number | string[] = ''): string {
  const text = Array.isArray(value) ? value.join(' ') : String(value);
  return `"${text.replace(/^(?=\s*[=+\-@＝＋－＠]|[\t\r\n])/, "'").replaceAll('"', '""')}"`;
}

/** The byte order mark makes Excel read the file as UTF-8. */
function toCsv<Row extends object>(rows: readonly Row[], columns: readonly (keyof Row & string)[]): string {
  const lines = [columns, ...rows.map((row) => columns.map((column) => row[column] as string))];
  return `\uFEFF${lines.map((line) => `${line.map((value) => cell(value)).join()}\r\n`).join('')}`;
}

export const entriesCsv = (entries: readonly AuditEntry[]) =>
  toCsv(entries, [
    'time',
    'action',
    'actor',
    'reason',
    'subject',
    'jobId',
    'resolution',
    'changed',
    'outcome',
    'code',
    'tool',
    'shown',
  ]);

export const jobsCsv = (jobs: readonly PastJob[]) =>
  toCsv(jobs, ['startedAt', 'endedAt', 'action', 'actor', 'reason', 'verdicts', 'jobId']);
