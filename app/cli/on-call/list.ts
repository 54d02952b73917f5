import type { CauseGroup, Filter, HoldPage, PageRequest, Queue } from '../../desk.ts';
import { counted, figure } from '../../wording/index.ts';
import { print, printJson, printTable } from '../../terminal/index.ts';
import { atDesk, filterOf, type DeskOptions } from './session.ts';
import { moment, quoted, shortId, whereOf } from '../../wording/holds.ts';

export type ListOptions = DeskOptions & Filter & Pick<PageRequest, 'limit' | 'after' | 'newestFirst'>;

const PREVIEW_CHARACTERS = 80;
const NOUNS = { deadLetters: 'open dead letter', approvals: 'open approval' };

export async function list(queue: Queue, file: string, options: ListOptions): Promise<void> {
  const filter = filterOf(options);
  const { limit, after, newestFirst } = options;
  const [causes, page] = await atDesk(file, options, (desk, me) =>
    Promise.all([desk.causes(me, queue, filter), desk.list(me, queue, { ...filter, limit, after, newestFirst })]),
  );
  if (options.json) return printJson({ causes, ...page });
  const [largest] = causes;
  if (!largest) return print(`No ${NOUNS[queue]}s${Object.values(filter).some(Boolean) ? ' match' : ''}.`);

  print(`${counted(page.total, NOUNS[queue])}, ${counted(causes.length, 'cause')}.`, '');
  if (!after) printCauses(causes);
  printHolds(queue, page);
  const [group, pipeline] = [queue === 'approvals' ? 'approvals' : 'dlq', quoted(file)];
  print('');
  if (page.next) print(`${figure(page.holds.length)} shown. For the next page, add --after ${page.next}`);
  print(`Next: intentgate ${group} show ${pipeline} ${shortId(page.holds[0]?.id ?? 'ID')}`);
  if (queue === 'deadLetters') print(`      intentgate dlq replay ${pipeline} --cause ${largest.id} --dry-run`);
}

function printCauses(causes: readonly CauseGroup[]): void {
  printTable([
    ['CAUSE', 'COUNT', 'STAGE', 'CODE', 'WHERE', 'CONTRACT', 'FIRST SEEN', 'LAST SEEN'],
    ...causes.map((cause) => {
      const { id, count, stage, code, contract = '-', firstSeen, lastSeen } = cause;
      return [id, count, stage, code, whereOf(cause) || '-', contract, moment(firstSeen), moment(lastSeen)];
    }),
  ]);
  const advice = new Set(causes.map(({ code, why, mend }) => `${code}: ${why} ${mend}`));
  print('', ...advice, '');
}

function printHolds(queue: Queue, { holds }: HoldPage): void {
  printTable([
    ['ID', queue === 'approvals' ? 'EXPIRES' : 'HELD', 'CODE', 'PREVIEW'],
    ...holds.map(({ id, time, expiresAt, cause, preview, altered }) => {
      const cut = preview.length > PREVIEW_CHARACTERS ? `${preview.slice(0, PREVIEW_CHARACTERS - 1)}…` : preview;
      return [shortId(id), moment(expiresAt ?? time), cause.code, altered ? '(its signature does not verify)' : cut];
    }),
  ]);
}
