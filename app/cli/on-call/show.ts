import { UsageError } from '../../../src/core/errors.ts';
import type { Bytes, HoldDetail, Proposal, Remedy, Revealed } from '../../desk.ts';
import { dollars, issuesText, tokensText } from '../../wording/index.ts';
import { print, printJson, printTable } from '../../terminal/index.ts';
import { atDesk, type DeskOptions } from './session.ts';
import { moment, quoted, shortId } from '../../wording/holds.ts';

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
  const { hold, proposal, revealed } = await atDesk(file, options, async (desk, me) => {
    const hold = await desk.show(me, id);
    const mayDecide = withCalls && hold.open && hold.queue === 'approvals' && me.roles.includes('approve');
    const revealed = options.reveal && (await desk.reveal(me, hold.id, options.reason ?? ''));
    return { hold, revealed, proposal: mayDecide ? await desk.proposal(me, hold.id) : undefined };
  });
  if (options.json) return printJson({ ...hold, proposal, revealed });

  printFacts(hold);
  if (proposal) printProposal(proposal);
  if (revealed) printRevealed(revealed);
  const remedies = hold.remedies.map((remedy) => {
    const [command, ...flags] = COMMANDS[remedy];
    if (remedy === 'approve') flags.push(`--calls ${hold.callsHash}`);
    return ['  intentgate', command, quoted(file), shortId(hold.id), ...flags, '--reason "..."'].join(' ');
  });
  if (hold.open) print('', 'To close it:', ...remedies);
}

type Field = [label: string, text: string | false | undefined];

function printFields(fields: Field[]): void {
  // This avoids `printTable`, which would pad every line to the length of a revealed item.
  const given = fields.filter(([, text]) => text);
  const width = given.reduce((widest, [label]) => Math.max(widest, label.length), 0);
  for (const [label, text] of given) print(`${label.padEnd(width)}  ${text}`);
}

function printFacts(hold: HoldDetail): void {
  const { cause, origin, usage, cost } = hold;
  const spent =
    usage && `${hold.attempts} (tokens: ${tokensText(usage)}${cost === undefined ? '' : `, ${dollars(cost)}`})`;
  printFields([
    ['Hold', `${hold.id} (${hold.open ? 'open' : 'closed'})`],
    ['Code', `${cause.code}, in the ${cause.stage}`],
    ['Why', hold.why],
    ['Mend', hold.open && hold.mend],
    ['Tool', cause.tool],
    ['Issues', issuesText(hold.issues)],
    ['Cause', cause.id],
    ['Contract', cause.contract],
    ['Origin', `${origin.topic}, partition ${origin.partition}, offset ${origin.offset}`],
    ['Preview', hold.preview],
    ['Answers', spent],
    ['Intent', hold.intentId],
    ['Idempotency key', hold.idempotencyKey],
    ['Expires', hold.open && hold.expiresAt && moment(hold.expiresAt)],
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
  print('');
  printTable([
    ['TIME', 'HOLD', 'EVENT', 'OUTCOME', 'ACTOR', 'REASON'],
    ...hold.history.map(({ time, holdId, event, code, resolution, outcome = '', actor = '', reason = '' }) => {
      return [moment(time), shortId(holdId), `${event} ${code ?? resolution ?? ''}`, outcome, actor, reason];
    }),
  ]);
}

export function printProposal({ calls, decision, decisionSchema, principal }: Proposal): void {
  print('');
  printFields([
    ['Principal', principal],
    ['Decision', decision],
    ['Schema', decisionSchema],
    ...calls.map(({ tool, input }, index): Field => [`Call ${index + 1}`, `${tool} ${input}`]),
  ]);
}

function printRevealed({ key, headers, value, principal, corrected, answers }: Revealed): void {
  const text = (bytes: Bytes | null) =>
    !bytes ? '(none)' : bytes.encoding === 'utf8' ? bytes.text : `(base64) ${bytes.text}`;
  print('');
  printFields([
    ['Key', text(key)],
    ...headers.map(({ name, value: bytes }): Field => ['Header', `${name}: ${text(bytes)}`]),
    ['Principal', principal],
    ['Value', text(value)],
    ['Corrected', corrected],
    ...answers.map(({ stopReason, content }, index): Field => [`Answer ${index + 1}`, `${stopReason} ${content}`]),
  ]);
}
