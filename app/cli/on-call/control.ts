import { UsageError } from '../../../src/core/errors.ts';
import type { Desk, Operator, PauseRequest, Queued, UndoRequest } from '../../desk.ts';
import { counted } from '../../wording/index.ts';
import { interruption, print, printJson, printTable, remark } from '../../terminal/index.ts';
import { queuedText } from '../../wording/recall.ts';
import { printQueued } from './recall.ts';
import { atDesk, type DeskOptions } from './session.ts';
import { moment } from '../../wording/holds.ts';

export type PauseOptions = DeskOptions & PauseRequest;
export type UndoOptions = DeskOptions & Omit<UndoRequest, 'itemId'>;

export async function setPause(action: 'pause' | 'resume', file: string, options: PauseOptions): Promise<void> {
  const { stage, reason } = options;
  const { stages, queued } = await atDesk(file, options, async (desk, me) => {
    const waiting = action === 'resume' && stage !== 'decider' ? await queuedInPause(desk, me) : undefined;
    if (waiting && !options.json) {
      print(queuedText(waiting.total));
      printQueued(waiting);
    }
    return { stages: await desk[action](me, { stage, reason }), queued: waiting };
  });
  if (options.json) return printJson({ stages, queued });
  for (const { stage: name, running, paused } of stages) {
    const state = paused ? `paused by ${paused.actor} at ${moment(paused.time)}: ${paused.reason}` : 'not paused';
    print(`${name}${running ? '' : ' (none is running)'}: ${state}`);
  }
}

async function queuedInPause(desk: Desk, me: Operator): Promise<Queued | undefined> {
  if (!me.roles.includes('view')) return undefined;
  const isPaused = (await desk.stages(me)).some(({ stage, paused }) => stage === 'executor' && paused);
  return isPaused ? desk.queued(me) : undefined;
}

export async function undo(file: string, itemId: string, options: UndoOptions): Promise<void> {
  const { principal, itemRef, reason, dryRun, reveal } = options;
  if (!reason && (reveal ?? !dryRun)) {
    throw new UsageError(`${reveal ? '--reveal' : 'An undo'} goes on the record. Say why with --reason.`);
  }
  const signal = interruption();
  const request = { itemId, principal, itemRef, reason, dryRun, reveal };
  const report = await atDesk(file, options, (desk, me) => desk.undo(me, request, { signal }));
  const { steps, stalled } = report;
  const count = (state: string) => steps.filter((step) => step.state === state).length;
  if (signal.aborted) process.exitCode = 130;
  else if (count('failed') > 0 || stalled) process.exitCode = 1;
  if (stalled) remark(stalled);
  if (options.json) return printJson(report);
  if (steps.length === 0) return print('The item has no finished write of its own, so there is nothing to undo.');

  print(
    dryRun
      ? `Would undo ${counted(count('planned'), 'write')}, in this order:`
      : `Undid ${counted(count('undone'), 'write')}.`,
  );
  printTable([
    ['TOOL', 'ASKED FOR', 'STATE', 'INPUT'],
    ...steps.map(({ tool, time, state, code, input }) => [tool, moment(time), code ?? state.replace('_', ' '), input]),
  ]);
  if (count('pending') > 0) print('What is pending will run without this command.');
  if (count('failed') > 0) print('What failed is now a dead letter. See `intentgate dlq list`.');
}
