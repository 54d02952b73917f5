import { UsageError } from '../../../src/core/errors.ts';
import { parseJson, stringifyJson } from '../../../src/core/json.ts';
import { adviceFor, type Effect, type Ruled } from '../../desk.ts';
import { interruption, print, printJson, remark } from '../../terminal/index.ts';
import { atDesk, jsonArgument, type DeskOptions } from './session.ts';
import { printCalls } from './show.ts';
import { actionText, actorText, moment, shortId } from '../../wording/holds.ts';
import { effectText } from '../../wording/story.ts';

export interface RulingOptions extends DeskOptions {
  reason: string;
  calls?: string;
  decision?: string;
  input?: string[];
  message?: string;
  includeNewer?: boolean;
  follow?: boolean;
}

const oneLine = (json: string) => stringifyJson(parseJson(json));

export async function approve(file: string, id: string, options: RulingOptions): Promise<void> {
  const { reason, includeNewer, follow } = options;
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
    return {
      proposal,
      ...(await desk.approve(me, id, { reason, callsHash, decision, inputs, includeNewer, follow }, signal)),
    };
  });
  tell(ruled, options.json && { ...ruled, proposal });
  if (ruled.won && follow !== false && ruled.effect?.state !== 'done') process.exitCode = signal.aborted ? 130 : 1;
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
  if (!ruled.won) process.exitCode = 1;
}

function effectSentence(effect: Effect): string {
  const { state, calls, holdId } = effect;
  if (state === 'queued') return 'It passed the gate. Its calls are queued, and will run without this command.';
  if (state === 'done') return `It passed the gate, and ${calls === 0 ? 'makes no call' : 'its calls are done'}.`;
  return `It passed the gate, but ${effectText(effect)}.${holdId ? ` See dead letter ${shortId(holdId)}.` : ''}`;
}

function sentenceOf({ holdId, won, verdict, effect, next }: Ruled): string {
  const ruled = { ...verdict, event: verdict.action };
  const [hold, done] = [`Hold ${shortId(holdId)}`, actionText(ruled).toLowerCase() + actorText(ruled)];
  if (!won) return `${hold} was already ${done} at ${moment(verdict.time)}. Nothing has changed.`;
  if (verdict.action === 'reject') {
    return `${hold} is ${done}. Its calls will not run${verdict.supplied ? ', and the model will be told' : ''}.`;
  }
  if (!next) return `${hold} is ${done}. ${effect ? effectSentence(effect) : 'It has no outcome yet.'}`;
  const { code } = next.cause;
  return `${hold} is ${done}, but is now held as ${shortId(next.id)} for ${code}. ${adviceFor(code).why}`;
}
