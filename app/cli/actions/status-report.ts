import { REPORT_EVERY_MS } from '../../../src/state/activity.ts';
import { UsageError } from '../../../src/core/errors.ts';
import { sleep } from '../../../src/core/waiting.ts';
import { connect } from '../../connect.ts';
import { readStatus, type StageStatus, type Status, type WorkerRole } from '../../status.ts';
import { counted, dollars, duration, figure } from '../../wording/index.ts';
import { batchRows } from '../../wording/batches.ts';
import { loadPipeline } from '../../project/load.ts';
import { moment, quoted } from '../../wording/holds.ts';
import { interruption, print, printJson, printTable, remark } from '../../terminal/index.ts';

const CLEAR_SCREEN = '\x1b[H\x1b[J';
const MOST_TOOLS_NAMED = 8;

export async function showStatus(file: string, { watch, json }: { watch?: true; json?: true }): Promise<void> {
  const runtime = await connect(await loadPipeline(file), 'reader');
  try {
    if (!watch) {
      const status = await readStatus(runtime);
      return json ? printJson(status) : printStatus(status, file);
    }
    for (const interrupted = interruption(); !interrupted.aborted;) {
      try {
        const status = await readStatus(runtime);
        if (json) {
          print(JSON.stringify(status));
        } else {
          process.stdout.write(process.stdout.isTTY ? CLEAR_SCREEN : '\n');
          printStatus(status, file);
        }
      } catch (error) {
        // Keep watching through an outage of Kafka or Redis, since the user wants to see it end.
        if (!(error instanceof UsageError)) throw error;
        remark(`intentgate: ${error.message}`);
      }
      await sleep(REPORT_EVERY_MS, interrupted).catch(() => {});
    }
  } finally {
    await runtime.close();
  }
}

function printStatus(status: Status, file: string): void {
  const stages = Object.entries(status.stages).filter(([, stage]) => stage) as [WorkerRole, StageStatus][];
  print(`${status.pipeline} at ${moment(status.time)}`, '');
  printTable([
    ['STAGE', 'STATE', 'WORKERS', 'LAG', 'PER SECOND', 'LAST MINUTE'],
    ...stages.map(([role, { state, workers, lag, perSecond, outcomes }]) => [
      role,
      state === 'running' ? state : state.toUpperCase(),
      workers,
      lag ?? '?',
      perSecond,
      listOf(outcomes) || '-',
    ]),
  ]);
  const reasons = stages.flatMap(([role, stage]) => reasonsOf(role, stage, status.toolsWithoutExecutor, quoted(file)));
  reasons.push(...status.workers.flatMap(delaysOf));
  if (reasons.length > 0) print('', ...reasons);

  const { meanMs, ...requests } = status.model;
  const pace = meanMs === null ? '' : `; ${figure(meanMs)} ms an answer`;
  print('');
  printTable([
    ['Dead letters', holdsLine(status.holds.deadLetters, `dlq list ${quoted(file)}`)],
    ['Approvals', holdsLine(status.holds.approvals, `approvals list ${quoted(file)}`)],
    ['Model', `${listOf(requests) || 'no requests'} in the last minute${pace}`],
    ['Spend today', spendLine(status.spendToday)],
    ['Cost today', costLine(status.costToday)],
    ...status.limits.map(({ name, used, max, windowMs }) => [
      `Limit ${name}`,
      `${figure(used)} of ${figure(max)} in any ${duration(windowMs)}`,
    ]),
    ...(status.batches ? batchRows(status.batches) : []),
  ]);
  if (status.workers.length === 0) return;
  print('');
  printTable([
    ['WORKER', 'ROLE', 'HOST', 'PID', 'UP', 'LAG', 'STATE'],
    ...status.workers.map(({ id, role, host, pid, startedAt, lag, state, troubles }) => {
      const parts = Object.keys(troubles).join(', ');
      const up = duration(Date.parse(status.time) - Date.parse(startedAt));
      return [id, role, host, String(pid), up, lag ?? '-', parts ? `${state}; held up by ${parts}` : state];
    }),
  ]);
}

function delaysOf({ role, delays = [] }: Status['workers'][number]): string[] {
  return delays.map(({ records, waitsFor, oldest: { ms, topic, partition, offset } }) => {
    const oldest = `The oldest, ${topic}[${partition}] at offset ${offset}, was read ${duration(ms)} ago.`;
    return `${role}: Waiting for ${waitsFor}: ${counted(records, 'record')}. ${oldest}`;
  });
}

function reasonsOf(role: WorkerRole, { pause, workers, troubles }: StageStatus, tools: string[], file: string) {
  const reasons = [...troubles];
  if (workers === 0) {
    reasons.unshift(`No worker is up. Start one: intentgate ${role === 'decider' ? `run ${file}` : 'execute <file>'}`);
  } else if (role === 'executor' && tools.length > 0) {
    const more = tools.length > MOST_TOOLS_NAMED ? ` and ${figure(tools.length - MOST_TOOLS_NAMED)} more` : '';
    reasons.push(`No worker has a handler for ${tools.slice(0, MOST_TOOLS_NAMED).join(', ')}${more}.`);
  }
  if (pause) {
    const paused = `Paused by ${pause.actor} at ${moment(pause.time)}: ${pause.reason}`;
    reasons.unshift(paused, `To go on: intentgate resume ${file} --stage ${role} --reason <why>`);
  }
  return reasons.map((reason) => `${role}: ${reason}`);
}

/** Lists the counts that are not zero, as in "1,200 accepted, 3 dead-lettered". */
function listOf(counts: Record<string, number>): string {
  return Object.entries(counts)
    .filter(([, count]) => count > 0)
    .map(([name, count]) => `${figure(count)} ${name.replace('dead_letter', 'dead-lettered')}`)
    .join(', ');
}

function holdsLine({ open, oldestAgeMs }: Status['holds']['approvals'], command: string): string {
  if (oldestAgeMs === null) return 'none';
  return `${figure(open)} open, the oldest for ${duration(oldestAgeMs)}. See: intentgate ${command}`;
}

function spendLine({ dollars: sum, cap, unpricedAnswers }: Status['spendToday']): string {
  const spent = `${sum === null ? 'unknown' : dollars(sum)}${cap === null ? '' : ` of ${dollars(cap)}`} since 00:00 UTC`;
  if (unpricedAnswers === 0) return spent;
  return `${spent}. No price is known for ${counted(unpricedAnswers, 'answer')}: add the model to the pipeline's prices.`;
}

function costLine({ dollarsPerThousand, cacheShare, ...counts }: Status['costToday']): string {
  const { escalatedAnswers, fallbackAnswers, abandonedRequests } = counts;
  const parts = [
    dollarsPerThousand !== null && `${dollars(dollarsPerThousand)} for 1,000 decisions`,
    cacheShare !== null && `${Math.round(100 * cacheShare)}% of prompt tokens from the cache`,
    escalatedAnswers > 0 && `${counted(escalatedAnswers, 'answer')} by escalate`,
    fallbackAnswers > 0 && `${counted(fallbackAnswers, 'answer')} by the fallback`,
    abandonedRequests > 0 && `${counted(abandonedRequests, 'abandoned request')} by estimate`,
  ];
  return parts.filter(Boolean).join('; ') || 'no answers yet';
}
