import type { Command } from 'commander';
import { deskCommand, HOLD_ID, listCommand, showCommand, withReason } from './hold-options.ts';
import type { RulingOptions } from '../on-call/rulings.ts';
import { withExample } from '../../terminal/index.ts';

export function addApprovalCommands(program: Command): void {
  const approvals = withExample(program.command('approvals'), 'intentgate approvals list pipeline.ts').description(
    'list, show, approve or reject what waits for a person',
  );

  withExample(listCommand(approvals, 'approvals', 50), 'intentgate approvals list pipeline.ts --tool refund_order')
    .summary('list the open approvals and reviews')
    .description('Lists the calls that await approval and the items that await review, oldest first.');

  withExample(showCommand(approvals, { withCalls: true }), 'intentgate approvals show pipeline.ts 3f9c2a71d0be')
    .summary('show the exact calls')
    .description(
      'Shows why approval is asked, the item’s showApprovers fields and the exact calls. Seeing them is recorded.',
    );

  withExample(
    rulingCommand(approvals, 'approve'),
    'intentgate approvals approve pipeline.ts 3f9c2a71d0be --reason "checked the order"',
    'intentgate approvals approve pipeline.ts 3f9c2a71d0be --input @refund.json --reason "only one chair broke"',
    'intentgate approvals approve pipeline.ts 3f9c2a71d0be --decision @decision.json --reason "outside the policy"',
  )
    .summary('release the calls, or close a review')
    .description('Releases the held calls without asking the model. The tools’ allow and rule are checked again.')
    .option('--calls <hash>', 'only if the calls are those that `approvals show` gave this hash for')
    .option('--decision <json>', 'your decision, or @file: a review needs it')
    .option(
      '--input <json>',
      'another input for the call, or @file; with several calls, one for each',
      (each: string, all?: string[]) => [...(all ?? []), each],
    )
    .option('--include-newer', 'approve even if the item’s key has had a newer write')
    .option('--no-follow', 'do not wait for the calls to be carried out');

  withExample(
    rulingCommand(approvals, 'reject'),
    'intentgate approvals reject pipeline.ts 3f9c2a71d0be --reason "fraud"',
  )
    .summary('refuse the calls')
    .description('Closes an approval or a review for good. Without --message, nothing more is published for its item.')
    .option('--message <text>', 'in a conversation: tell the model this, and let it answer');
}

function rulingCommand(approvals: Command, action: 'approve' | 'reject'): Command {
  return withReason(deskCommand(approvals.command(action)).argument('<id>', HOLD_ID), { required: true }).action(
    async (file: string, id: string, options: RulingOptions) => {
      await (await import('../on-call/rulings.ts'))[action](file, id, options);
    },
  );
}
