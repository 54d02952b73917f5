import { UsageError } from '../../../src/core/errors.ts';
import { adviceFor, type Ruled } from '../../desk.ts';
import { interruption, print, printJson, remark } from '../../terminal/index.ts';
import { atDesk, jsonArgument, type DeskOptions } from './session.ts';
import { printProposal } from './show.ts';
import { moment, shortId } from '../../wording/holds.ts';

export interface RulingOptions extends DeskOptions {
  reason: string;
  calls?: string;
  decision?: string;
  follow?: boolean;
}

const PAST = { approve: 'approved', reject: 'rejected', expire: 'expired', replay: 'replayed', discard: 'discarded' };

export async function approve(file: string, id: string, options: RulingOptions): Promise<void> {
  const { reason, follow } = options;
  const decision = await jsonArgument(options.decision);
  const signal = interruption();
  const { proposal, ...ruled } = await atDesk(file, options, async (desk, me) => {
    // Without --calls, the calls are fetched here so that the approver at least sees afterwards what was approved.
    const proposal = options.calls === undefined ? await desk.proposal(me, id) : undefined;
    if (proposal?.decisionSchema && decision === undefined) {
      throw new UsageError(`Hold ${id} is a review. Give your decision with --decision.`);
    }
    const callsHash = options.calls ?? proposal?.callsHash ?? '';
    return { proposal, ...(await desk.approve(me, id, { reason, callsHash, decision, follow }, signal)) };
  });
  tell(ruled, options.json && { ...ruled, proposal });
  if (proposal?.calls.length && ruled.won && !options.json) printProposal(proposal);
}

export async function reject(file: string, id: string, options: RulingOptions): Promise<void> {
  const ruled = await atDesk(file, options, (desk, me) => desk.reject(me, id, options.reason));
  tell(ruled, options.json && ruled);
}

function tell(ruled: Ruled, json: object | undefined): void {
  if (json) printJson(json);
  else print(sentenceOf(ruled));
  if (ruled.stalled) remark(ruled.stalled);
  if (!ruled.won || ruled.next?.queue === 'deadLetters') process.exitCode = 1;
}

function sentenceOf({ holdId, won, verdict: { action, actor, time }, outcome, next }: Ruled): string {
  const hold = `Hold ${shortId(holdId)}`;
  if (!won) return `${hold} was already ${PAST[action]} by ${actor} at ${moment(time)}. Nothing has changed.`;
  if (action === 'reject') return `${hold} is rejected. Its calls will not run.`;
  if (!next) return `${hold} is approved. ${outcome ? 'It passed the gate.' : 'It has yet to pass the gate.'}`;
  const { code } = next.cause;
  return `${hold} is approved, but is now held as ${shortId(next.id)} for ${code}. ${adviceFor(code).why}`;
}
