import type { Command } from 'commander';
import type { PublishArguments } from '../actions/publish-file.ts';
import { withExample } from '../../terminal/index.ts';
import { collect, once, addTableOptions } from './table-options.ts';

export function addPublishCommand(program: Command): void {
  const command = withExample(
    program.command('publish'),
    'intentgate publish pipeline.ts tickets.csv --key order_id',
    'cat tickets.jsonl | intentgate publish pipeline.ts',
  )
    .summary('send a file of items to a source')
    .description('Checks every item, then sends them all. Ids are stable, so sending a file twice is harmless.')
    .argument('<file>', 'the pipeline')
    .argument('[items]', 'JSON Lines, a JSON array, CSV or TSV (default: standard input)')
    .option(
      '--key <field>',
      'the record key, as a dotted path: items with one key are acted on in order',
      once('A key is one field.'),
    )
    .option('--topic <topic>', 'which source to write to, if there are several')
    .option('--header <name=value>', 'put on every record; may be repeated', collect)
    .option('--dry-run', 'check the items and print them as JSON Lines, without Kafka')
    .option('--json', 'print JSON')
    .action(async (file: string, items: string | undefined, options: PublishArguments) => {
      await (await import('../actions/publish-file.ts')).publishFile(file, items ?? '-', options);
    });
  addTableOptions(command);
}
