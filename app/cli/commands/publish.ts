import { Option, type Command } from 'commander';
import type { PublishArguments } from '../actions/publish-file.ts';
import { withExample } from '../../terminal/index.ts';

const collect = (value: string, earlier?: string[]) => [...(earlier ?? []), value];

export const decimalOption = () =>
  new Option('--decimal <mark>', 'for cells such as 1.234 and 1,234').choices(['.', ',']);

export function addPublishCommand(program: Command): void {
  withExample(
    program.command('publish'),
    'intentgate publish pipeline.ts tickets.csv --key order_id',
    'cat tickets.jsonl | intentgate publish pipeline.ts',
  )
    .summary('send a file of items to a source')
    .description('Checks every item, then sends them all. Ids are stable, so sending a file twice is harmless.')
    .argument('<file>', 'the pipeline')
    .argument('[items]', 'JSON Lines, a JSON array, CSV or TSV (default: standard input)')
    .option('--key <field>', 'the record key, as a dotted path: items with one key are acted on in order')
    .option('--topic <topic>', 'which source to write to, if there are several')
    .option('--header <name=value>', 'put on every record; may be repeated', collect)
    .addOption(decimalOption())
    .option('--dry-run', 'check the items and print them as JSON Lines, without Kafka')
    .option('--json', 'print JSON')
    .action(async (file: string, items: string | undefined, options: PublishArguments) => {
      await (await import('../actions/publish-file.ts')).publishFile(file, items ?? '-', options);
    });
}
