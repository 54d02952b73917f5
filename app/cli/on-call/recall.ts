import { UsageError } from '../../../src/core/errors.ts';
import type { Queued, RecallReport, RecallRequest } from '../../desk.ts';
import { interruption, print, printJson, printTable, remark } from '../../terminal/index.ts';
import { moment } from '../../wording/holds.ts';
import { counted, figure } from '../../wording/index.ts';
import { NO_CONTRACT, RECALL_STATES, recallText } from '../../wording/recall.ts';
import { atDesk, type DeskOptions } from './session.ts';

export type RecallOptions = DeskOptions & RecallRequest;

export function printQueued({ groups }: Queued): void {
  if (groups.length === 0) return;
  printTable([
    ['CONTRACT', 'TOOL', 'QUEUED', 'OLDEST', 'NEWEST'],
    ...groups.map(({ contract = NO_CONTRACT, tool, count, oldest, newest }) => {
      return [contract, tool, figure(count), moment(oldest), moment(newest)];
    }),
  ]);
}

export async function recall(file: string, options: RecallOptions): Promise<void> {
  const { contract, tool, since, until, all, reason, dryRun } = options;
  if (!reason && !dryRun) throw new UsageError('A recall goes on the record. Say why with --reason.');
  const signal = interruption();
  const request = { contract, tool, since, until, all, reason, dryRun };
  const report = await atDesk(file, options, (desk, me) => desk.recall(me, request, { signal }));
  // A filter that matches nothing is more likely mistyped than needless, and a script must not go on to resume.
  const hasFailed = report.recalled < report.total - report.noEffect || (report.total === 0 && !all);
  if (signal.aborted) process.exitCode = 130;
  else if (hasFailed && !dryRun) process.exitCode = 1;
  if (report.stalled) remark(report.stalled);
  if (options.json) return printJson(report);

  if (dryRun) print(`Would recall ${counted(report.total, 'queued intent')}, except any that has started.`);
  printQueued(report);
  if (!dryRun) printEndings(report);
}

function printEndings(report: RecallReport): void {
  print(recallText(report));
  const missed = report.intents.filter(({ state }) => state !== 'recalled' && state !== 'pending');
  if (missed.length > 0) {
    printTable([
      ['ITEM', 'TOOL', 'STATE', 'DEAD LETTER'],
      ...missed.map(({ itemId, tool, state, holdId = '' }) => [itemId, tool, RECALL_STATES[state], holdId]),
    ]);
  }
  if (report.recalled > 0) print('See what was recalled with `intentgate dlq list --code recalled`.');
  if (report.ran > 0) print('Reverse what ran with `intentgate undo`.');
  if (report.inDoubt > 0) print('For what is in doubt, look at the target, and then close its dead letter.');
  if (report.pending > 0) print('What has not started will not run.');
}
