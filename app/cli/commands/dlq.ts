import { Option, type Command } from 'commander';
import type { JobOptions } from '../on-call/jobs.ts';
import { deskCommand, listCommand, showCommand, withFilter, withReason } from './hold-options.ts';
import { wholeNumber, withExample } from '../../terminal/index.ts';

export function addDlqCommands(program: Command): void {
  const dlq = withExample(
    program.command('dlq'),
    'intentgate dlq list pipeline.ts',
    'intentgate dlq replay pipeline.ts --code schema_invalid --reason "schema mended"',
  ).description('list, show, replay or discard dead letters');

  withExample(listCommand(dlq, 'deadLetters', 10), 'intentgate dlq list pipeline.ts --since 2h')
    .summary('group the open dead letters by cause')
    .description('Groups the open dead letters by cause, says how to mend each, and lists a page of them.');

  withExample(
    showCommand(dlq, { withCalls: false }),
    'intentgate dlq show pipeline.ts 3f9c2a71d0be',
    'intentgate dlq show pipeline.ts 3f9c2a71d0be --reveal --reason "incident 212"',
  )
    .summary('show one dead letter')
    .description('Shows a dead letter’s redacted preview, attempts and history, and the ways to close it.');

  withExample(
    jobCommand(dlq, 'replay'),
    'intentgate dlq replay pipeline.ts --cause 5b1e07c4aa --limit 10 --reason "trying the fix"',
    'intentgate dlq replay pipeline.ts --all --since 6h --rate 200 --reason "bad deploy rolled back"',
    'intentgate dlq replay pipeline.ts 3f9c2a71d0be --value @item.json --reason "added the order id"',
    'intentgate dlq replay pipeline.ts 3f9c2a71d0be --done --reason "the refund is in the ledger"',
  )
    .summary('send dead letters through the gate again')
    .description(
      'Replays dead letters, oldest first, and follows each to its outcome. It is safe to interrupt and to run again. ' +
        'Exits with 1 if any failed again or waits for a worker, or if a hold that you named was not replayed.',
    )
    .option('--include-newer', 'also replay items whose key has had a newer write')
    .addOption(new Option('--value <json>', 'the corrected item, or @file').conflicts(['done', 'notDone']))
    .addOption(new Option('--done', 'a write in doubt did happen: do not run it').conflicts(['notDone', 'separate']))
    .option('--result <json>', 'with --done: the write’s result, or @file')
    .addOption(new Option('--not-done', 'a write in doubt did not happen: run it again').conflicts('separate'))
    .option('--separate', 'treat a key_conflict or id_reused as separate work')
    .option('--no-follow', 'send everything at once, and do not wait for the outcomes');

  withExample(jobCommand(dlq, 'discard'), 'intentgate dlq discard pipeline.ts --code unauthenticated --reason "spam"')
    .summary('close dead letters for good')
    .description('Closes dead letters without running them. A discarded one cannot be replayed: try --dry-run first.');
}

function jobCommand(dlq: Command, action: 'replay' | 'discard'): Command {
  const command = deskCommand(dlq.command(action)).argument('[ids...]', 'dead letters, in place of filters');
  return withReason(withFilter(command), { required: false })
    .option('--all', 'every open dead letter that the filters, if any, match')
    .option('--dry-run', 'only say what would be done')
    .option('--limit <count>', 'only the oldest so many', wholeNumber(1))
    .option('--rate <count>', 'at most so many a second', wholeNumber(1))
    .action(async (file: string, ids: string[], options: JobOptions) => {
      await (await import('../on-call/jobs.ts')).runJob(action, file, ids, options);
    });
}
