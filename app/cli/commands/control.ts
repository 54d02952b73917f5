import { Option, type Command } from 'commander';
import type { PauseOptions, UndoOptions } from '../on-call/control.ts';
import type { RecallOptions } from '../on-call/recall.ts';
import { deskCommand, withReason } from './hold-options.ts';
import { withExample } from '../../terminal/index.ts';

export function addControlCommands(program: Command): void {
  withExample(pauseCommand(program, 'pause'), 'intentgate pause pipeline.ts --stage executor --reason "wrong refunds"')
    .summary('stop the deciders and executors from starting work')
    .description(
      'Workers start nothing new within about a second, and finish what is under way. It outlasts restarts.',
    );

  withExample(pauseCommand(program, 'resume'), 'intentgate resume pipeline.ts --reason "fix deployed"')
    .summary('end a pause')
    .description('Says what is queued for a paused executor, and lets paused workers go on from where they stopped.');

  withExample(
    withReason(deskCommand(program.command('recall')), { required: false }),
    'intentgate recall pipeline.ts --dry-run',
    'intentgate recall pipeline.ts --tool refund_order --since 2h --reason "wrong refunds"',
  )
    .summary('stop queued intents from running')
    .description('Turns queued intents that have not started into dead letters, and says which of them ran instead.')
    .option('--contract <hash>', 'only this version of the prompt and schemas')
    .option('--tool <name>', 'only this tool')
    .option('--since <when>', 'only those decided since a time, or an age such as 2h')
    .option('--until <when>', 'only those decided until a time or age')
    .option('--all', 'every queued intent')
    .option('--dry-run', 'only say what is queued, by contract and tool')
    .action(async (file: string, options: RecallOptions) => {
      await (await import('../on-call/recall.ts')).recall(file, options);
    });

  const undo = deskCommand(program.command('undo')).argument('<item id>', 'the itemId of its decision');
  withExample(
    withReason(undo, { required: false }),
    'intentgate undo pipeline.ts T-1042 --dry-run',
    'intentgate undo pipeline.ts T-1042 --reason "refunded in error"',
  )
    .summary('reverse an item’s writes')
    .description('Has the executor run compensate for each of the item’s writes, last first and once each.')
    .option('--dry-run', 'only list the writes')
    .option('--reveal', 'show each write’s exact input; needs --reason, and is recorded')
    .option('--principal <id>', 'whose item it is, if several have the id')
    .option('--item-ref <ref>', 'the itemRef of its decision, if one principal has several with the id')
    .action(async (file: string, itemId: string, options: UndoOptions) => {
      await (await import('../on-call/control.ts')).undo(file, itemId, options);
    });
}

function pauseCommand(program: Command, action: 'pause' | 'resume'): Command {
  return withReason(deskCommand(program.command(action)), { required: true })
    .addOption(new Option('--stage <stage>', 'only this stage (default: both)').choices(['decider', 'executor']))
    .action(async (file: string, options: PauseOptions) => {
      await (await import('../on-call/control.ts')).setPause(action, file, options);
    });
}
