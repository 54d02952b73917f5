import { UsageError } from '../../../src/core/errors.ts';
import { parseJson, stringifyJson } from '../../../src/core/json.ts';
import { adviceFor, type Ruled } from '../../desk.ts';
import { interruption, print, printJson, remark } from '../../terminal/index.ts';
import { atDesk, jsonArgument, type DeskOptions } from './session.ts';
import { printCalls } from './show.ts';
import { actionText, actorText, moment, shortId } from '../../wording/holds.ts';

export interface RulingOptions extends DeskOptions {
  reason: string;
  calls?: string;
  decision?: string;
  input?: string[];
  message?: string;
  follow?: boolean;
}

const oneLine = (json: string) => stringifyJson(parseJson(json));

export async function approve(file: string, id: string, options: RulingOptions): Promise<void> {
  const { reason, follow } = options;
  const decision = await jsonArgument(options.decision);
  const inputs = options.input && ((await Promise.all(options.input.map(jsonArgument))) as string[]);
  const signal = interruption();
  const { proposal, ...ruled } = await atDesk(file, options, async (desk, me) => {
    // Without --calls, the calls are fetched here so that the approver at least sees afterwards what was approved.
    const proposal = options.calls === undefined ? await desk.proposal(me, id) : undefined;
    if (proposal?.decisionSchema && decision === undefined) {
      throw new UsageError(`Hold ${id} is a review. Give your decision with --decision.`);
    }
    const callsHash = options.calls ?? proposal?.callsHash ?? '';
    return { proposal, ...(await desk.approve(me, id, { reason, callsHash, decision, inputs, follow }, signal)) };
  });
  tell(ruled, options.json && { ...ruled, proposal });
  if (!ruled.won || options.json) return;
  if (decision !== undefined) print(`Decision  ${oneLine(decision)}`);
  else if (proposal)
    printCalls(proposal.calls.map((call, index) => ({ ...call, input: oneLine(inputs?.[index] ?? call.input) })));
}

export async function reject(file: string, id: string, options: RulingOptions): Promise<void> {
  const ruled = await atDesk(file, options, (desk, me) => desk.reject(me, id, options.reason, options.message));
  tell(ruled, options.json && ruled);
}

function tell(ruled: Ruled, json: object | undefined): void {
  if (json) printJson(json);
  else print(sentenceOf(ruled));
  if (ruled.stalled) remark(ruled.stalled);
  if (!ruled.won || ruled.stalled || ruled.next) process.exitCode = 1;
}

function sentenceOf({ holdId, won, verdict, outcome, next }: Ruled): string {
  const ruled = { ...verdict, event: verdict.action };
  const [hold, done] = [`Hold ${shortId(holdId)}`, actionText(ruled).toLowerCase() + actorText(ruled)];
  if (!won) return `${hold} was already ${done} at ${moment(verdict.time)}. Nothing has changed.`;
  if (verdict.action === 'reject') {
    return `${hold} is ${done}. Its calls will not run${verdict.supplied ? ', and the model will be told' : ''}.`;
  }
  if (!next) return `${hold} is ${done}. ${outcome ? 'It passed the gate.' : 'It has yet to pass the gate.'}`;
  const { code } = next.cause;
  return `${hold} is ${done}, but is now held as ${shortId(next.id)} for ${code}. ${adviceFor(code).why}`;
}
