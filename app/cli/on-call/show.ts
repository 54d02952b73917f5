import { UsageError } from '../../../src/core/errors.ts';
import type { Bytes, HistoryEvent, HoldDetail, Proposal, Remedy, Revealed, RulingDetail } from '../../desk.ts';
import { dollars, issuesText, tokensText } from '../../wording/index.ts';
import { print, printJson, printTable } from '../../terminal/index.ts';
import { atDesk, type DeskOptions } from './session.ts';
import { actionText, moment, quoted, shortId } from '../../wording/holds.ts';
import { effectText } from '../../wording/story.ts';

export type ShowOptions = DeskOptions & { reveal?: true; reason?: string };

const COMMANDS: Record<Remedy, [command: string, ...options: string[]]> = {
  replay: ['dlq replay'],
  correct: ['dlq replay', '--value @item.json'],
  done: ['dlq replay', '--done'],
  not_done: ['dlq replay', '--not-done'],
  new_key: ['dlq replay', '--separate'],
  discard: ['dlq discard'],
  approve: ['approvals approve'],
  decide: ['approvals approve', '--decision @decision.json'],
  reject: ['approvals reject'],
};

export async function show(file: string, id: string, options: ShowOptions, withCalls: boolean): Promise<void> {
  if (options.reveal && !options.reason) throw new UsageError('--reveal goes on the record. Say why with --reason.');
  const { hold, proposal, ruling, revealed } = await atDesk(file, options, async (desk, me) => {
    const hold = await desk.show(me, id);
    const mayDecide = withCalls && hold.queue === 'approvals' && me.roles.includes('approve');
    const revealed = options.reveal && (await desk.reveal(me, hold.id, options.reason ?? ''));
    if (!mayDecide) return { hold, revealed };
    if (hold.open) return { hold, revealed, proposal: await desk.proposal(me, hold.id) };
    return { hold, revealed, ruling: await desk.ruling(me, hold.id) };
  });
  if (options.json) return printJson({ ...hold, proposal, ruling, revealed });

  printFacts(hold);
  if (proposal) printProposal(proposal);
  if (ruling) printRuling(ruling);
  if (revealed) printRevealed(revealed);
  const remedies = hold.remedies.map((remedy) => {
    const [command, ...flags] = COMMANDS[remedy];
    if (remedy === 'approve') flags.push(`--calls ${hold.callsHash}`);
    return ['  intentgate', command, quoted(file), shortId(hold.id), ...flags, '--reason "..."'].join(' ');
  });
  if (hold.open) print('', 'To close it:', ...remedies);
}

type Field = [label: string, text: string | false | undefined];

export function printFields(fields: Field[]): void {
  // This avoids `printTable`, which would pad every line to the length of a revealed item.
  const given = fields.filter(([, text]) => text);
  const width = given.reduce((widest, [label]) => Math.max(widest, label.length), 0);
  for (const [label, text] of given) print(`${label.padEnd(width)}  ${text}`);
}

function printFacts(hold: HoldDetail): void {
  const { cause, origin, usage, cost, earlier } = hold;
  const spent =
    usage && `${hold.attempts} (tokens: ${tokensText(usage)}${cost === undefined ? '' : `, ${dollars(cost)}`})`;
  printFields([
    ['Hold', `${hold.id} (${hold.open ? 'open' : 'closed'})`],
    ['Code', `${cause.code}, in the ${cause.stage}`],
    ['Why', hold.why],
    ['Mend', hold.mend],
    ['Tool', cause.tool],
    ['Issues', issuesText(hold.issues)],
    ['Cause', cause.id],
    ['Contract', cause.contract],
    ['Item ref', hold.itemRef],
    ['Origin', `${origin.topic}, partition ${origin.partition}, offset ${origin.offset}`],
    ['Item', cause.stage === 'executor' && hold.shown !== '{}' && hold.shown],
    ['Preview', hold.preview],
    ['Earlier work', earlier && `${earlier.shown}, ${earlier.state} at ${moment(earlier.time)}`],
    ['Corrected to', hold.corrected],
    ['Answers', spent],
    ['Intent', hold.intentId],
    ['Idempotency key', hold.idempotencyKey],
    ['Expires', hold.open && hold.expiresAt && moment(hold.expiresAt)],
    ['Waiting', hold.stalled],
    ['Left out', hold.dropped?.join(', ')],
    ['Warning', hold.newerWrite && 'A later item of the same key has had a write, or the hold is too old to tell.'],
  ]);
  if (hold.failures.length > 0) {
    print('');
    printTable([
      ['ATTEMPT', 'CODE', 'TOOL', 'ISSUES'],
      ...hold.failures.map((each) => [each.attempt, each.code, each.tool ?? '-', issuesText(each.issues) || '-']),
    ]);
  }
  printHistory(hold.history);
}

export function printHistory(history: readonly HistoryEvent[]): void {
  print('');
  printTable([
    ['TIME', 'HOLD', 'EVENT', 'OUTCOME', 'ACTOR', 'REASON'],
    ...history.map((each) => {
      const { time, holdId, code, changed, times, effect, actor = '', reason = '' } = each;
      const outcome = effect ? effectText(effect) : (each.outcome ?? '');
      const event = [
        actionText(each).toLowerCase(),
        code,
        changed?.length && `(${changed.join(', ')})`,
        times && `${times} times`,
      ];
      return [moment(time), shortId(holdId), event.filter(Boolean).join(' '), outcome, actor, reason];
    }),
  ]);
}

function printProposal({
  calls,
  reasons,
  objection,
  item,
  earlier,
  decision,
  decisionSchema,
  principal,
}: Proposal): void {
  print('');
  printFields([
    ...reasons.map(({ call, reason }): Field => ['Asked because', reason && `${reason} (call ${call + 1})`]),
    ['Last refused', objection],
    ['Item', item ?? '(it cannot be decoded here)'],
    ['Principal', principal],
    ...earlier.map(({ tool, input, status, result = '' }): Field => [
      'Earlier',
      `${tool} ${input} ${status} ${result}`,
    ]),
    ['Decision', decision],
    ['Schema', decisionSchema],
  ]);
  printCalls(calls);
}

export function printCalls(calls: Proposal['calls']): void {
  printFields(calls.map(({ tool, input }, index) => [`Call ${index + 1}`, `${tool} ${input}`]));
}

function printRuling({ decision, changes, message }: RulingDetail): void {
  print('');
  printFields([
    ['Decided', decision],
    ['Message', message],
    ...changes.map(({ tool, field, from = 'nothing', to = 'nothing' }): Field => [
      'Changed',
      `${tool} ${field} from ${from} to ${to}`,
    ]),
  ]);
}

function printRevealed(revealed: Revealed): void {
  const { key, headers, value, principal, corrected, call, message, supplied, answers } = revealed;
  const text = (bytes: Bytes | null) =>
    !bytes ? '(none)' : bytes.encoding === 'utf8' ? bytes.text : `(base64) ${bytes.text}`;
  print('');
  printFields([
    ['Key', text(key)],
    ...headers.map(({ name, value: bytes }): Field => ['Header', `${name}: ${text(bytes)}`]),
    ['Principal', principal],
    ['Value', text(value)],
    ['Corrected', corrected],
    ['Call', call && `${call.tool} ${call.input}`],
    ['Earlier', revealed.earlier],
    ['Handler said', message],
    ['Closed with', supplied],
    ...answers.map(({ stopReason, content }, index): Field => [`Answer ${index + 1}`, `${stopReason} ${content}`]),
  ]);
}
