import { UsageError } from '../../../src/core/errors.ts';
import type { Filter, JobReport, ReplayRequest } from '../../desk.ts';
import { counted, figure } from '../../wording/index.ts';
import { startProgress, type Progress } from '../../terminal/progress.ts';
import { interruption, print, printJson, printTable, remark } from '../../terminal/index.ts';
import { atDesk, filterOf, jsonArgument, type DeskOptions } from './session.ts';
import { recoveredText, shortId, whereOf } from '../../wording/holds.ts';

export interface JobOptions
  extends DeskOptions, Filter, Pick<ReplayRequest, 'reason' | 'dryRun' | 'limit' | 'rate' | 'includeNewer' | 'follow'> {
  all?: true;
  value?: string;
  result?: string;
  done?: true;
  notDone?: true;
  separate?: true;
}

const ENDINGS = {
  discarded: 'discarded',
  failedAgain: 'failed again',
  awaitingApproval: 'now awaiting approval',
  needless: 'already done, or passed over',
  closedByOthers: 'closed by someone else first',
  pending: 'sent, and will run without this command',
  unsent: 'still open: run the command again to go on',
};

export async function runJob(action: JobReport['action'], file: string, ids: string[], options: JobOptions) {
  const request = await requestOf(action, ids, options);
  const signal = interruption();
  const bar = progressBar(action === 'replay' ? 'Replaying' : 'Discarding');
  const report = await atDesk(file, options, (desk, me) =>
    desk[action](me, request, { signal, onProgress: bar.show }),
  ).finally(bar.end);

  if (options.json) printJson(report);
  else printReport(report);
  if (report.stalled) remark(report.stalled);
  if (report.interrupted) process.exitCode = 130;
  else if (!report.dryRun && !hasSucceeded(report, ids.length > 0)) process.exitCode = 1;
}

/** A filter may match holds that are then left alone, but each hold that was named must have been acted on. */
function hasSucceeded(
  { total, failedAgain, unsent, pending, stalled, closedByOthers, setAside }: JobReport,
  isNamed: boolean,
) {
  if (failedAgain + unsent > 0 || (stalled && pending > 0)) return false;
  return isNamed ? closedByOthers + setAside.length === 0 : total > 0 || setAside.length === 0;
}

async function requestOf(action: string, ids: string[], options: JobOptions): Promise<ReplayRequest> {
  const { reason, dryRun, limit, rate, includeNewer, follow, all, done, notDone, separate } = options;
  const filter = filterOf(options);
  const isFiltered = all ?? Object.values(filter).some((each) => each !== undefined);
  if (isFiltered === ids.length > 0) {
    throw new UsageError(`Say what to ${action} in one way: by ids, or by filters such as --cause, or with --all.`);
  }
  if (!reason && !dryRun)
    throw new UsageError(`A ${action} goes on the record. Say why with --reason, or try --dry-run.`);
  if (options.result !== undefined && !done) throw new UsageError('--result is for a write that happened. Add --done.');
  return {
    ...(isFiltered ? { filter } : { ids }),
    resolution: done ? 'done' : notDone ? 'not_done' : separate && 'new_key',
    value: await jsonArgument(options.value ?? options.result),
    reason,
    dryRun,
    limit,
    rate,
    includeNewer,
    follow,
  };
}

/** Shows a job's progress. If the job stalls, it also prints the reason, once for each new reason. */
function progressBar(label: string) {
  let bar: Progress | undefined;
  let said: string | undefined;
  function end(): void {
    bar?.end();
    bar = undefined;
  }
  function show({ total, unsent, pending, stalled }: JobReport): void {
    if (stalled && stalled !== said && total > unsent) {
      end();
      remark((said = stalled));
    }
    (bar ??= startProgress(label, total)).update(total - unsent - pending);
  }
  return { show, end };
}

function printReport(report: JobReport): void {
  const { action, dryRun, total, causes, failures, setAside } = report;
  const printCauses = (list: JobReport['causes']) =>
    printTable(list.map((cause) => ['', cause.count, cause.id, cause.stage, cause.code, whereOf(cause)]));

  if (total === 0) {
    print(`Nothing to ${action}${setAside.length > 0 || report.interrupted ? '' : ': no open dead letter matches'}.`);
  } else if (dryRun) {
    print(`Would ${action} ${counted(report.unsent, 'dead letter')}.`);
    printCauses(causes);
  } else {
    print(`${report.interrupted ? 'Interrupted. ' : ''}Of ${counted(total, 'dead letter')}:`);
    const words = { recovered: recoveredText(report), ...ENDINGS };
    const endings = Object.keys(words) as (keyof typeof words)[];
    printTable(endings.filter((name) => report[name] > 0).map((name) => ['', report[name], words[name]]));
  }
  if (failures.length > 0) {
    print('The new dead letters:');
    printCauses(failures);
  }
  for (const { kind, why, count, ids } of setAside) {
    print(`${figure(count)} set aside, because ${why}.`);
    print(`  ${ids.map(shortId).join(' ')}${count > ids.length ? ' ...' : ''}`);
    if (kind === 'newer_write') print('  To replay them all the same, add --include-newer.');
  }
}
