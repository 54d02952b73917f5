import { Option, type Command } from 'commander';
import { wholeNumber, withExample } from '../../terminal/index.ts';
import type { DeskOptions } from '../on-call/session.ts';
import type { AuditOptions, ItemOptions } from '../on-call/story.ts';
import { deskCommand, withReason } from './hold-options.ts';

export function addStoryCommands(program: Command): void {
  const item = deskCommand(program.command('item')).argument('[item id]', 'the item’s own id');
  withExample(withReason(item, { required: false }), 'intentgate item pipeline.ts T-1042')
    .summary('tell what happened to an item')
    .description('Shows an item’s decision, holds, verdicts, calls and results. Exits with 1 if no item has the id.')
    .option('--reveal', 'show the exact decision, inputs and results; needs --reason, and is recorded')
    .option('--item-ref <ref>', 'in place of the id: the itemRef of a hold or a decision')
    .option('--principal <id>', 'also look under a principal that the source had before a deploy')
    .action(async (file: string, itemId: string | undefined, options: ItemOptions) => {
      await (await import('../on-call/story.ts')).item(file, itemId, options);
    });

  const contract = deskCommand(program.command('contract')).argument('<hash>', 'as on a hold or a decision');
  withExample(contract, 'intentgate contract pipeline.ts 9c41d07be2a35f68')
    .summary('show the instructions and schemas behind a hash')
    .description('Shows the model, instructions and schemas that a contract hash stands for, in any deploy.')
    .action(async (file: string, hash: string, options: DeskOptions) => {
      await (await import('../on-call/story.ts')).contract(file, hash, options);
    });

  withExample(
    deskCommand(program.command('audit')),
    'intentgate audit pipeline.ts --action approve --since 7d',
    'intentgate audit pipeline.ts --since 2027-01-01 --csv > audit.csv',
  )
    .summary('list who did what, when and why')
    .description('Lists the verdicts that closed holds, and the reveals, pauses and undos, newest first.')
    .option('--since <when>', 'only since a time, or an age such as 2h')
    .option('--until <when>', 'only until a time or age')
    .option('--by <name>', 'only what this person did')
    .option('--action <action>', 'only approve, reject, replay, discard, expire, reveal, pause, resume, undo or recall')
    .option('--job <id>', 'only the verdicts of this job')
    .option('--jobs', 'list the replays and discards as jobs')
    .option('--limit <count>', 'only the latest so many (default: 100, or 100,000 with --csv)', wholeNumber(1, 100_000))
    .addOption(new Option('--csv', 'print CSV for a spreadsheet').conflicts('json'))
    .action(async (file: string, options: AuditOptions) => {
      await (await import('../on-call/story.ts')).audit(file, options);
    });
}
