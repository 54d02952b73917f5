import { once } from 'node:events';
import { Option, type Command } from 'commander';
import { UsageError } from '../../../src/core/errors.ts';
import type { DecimalMark } from '../../files/index.ts';
import { counted } from '../../wording.ts';
import { loadPipeline } from '../load.ts';
import { startProgress } from '../progress.ts';
import { print, printJson, remark, withExample } from '../terminal.ts';

interface Flags {
  key?: string;
  topic?: string;
  header?: string[];
  decimal?: DecimalMark;
  dryRun?: true;
  json?: true;
}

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
    .action(publishFile);
}

/** Not left to the option parser, whose error would quote what may be a credential. */
function parseHeaders(pairs: string[] = []): Record<string, string> {
  const entries = pairs.map((pair) => /^([^=:\s]+)=(.*)$/s.exec(pair)?.slice(1));
  if (entries.includes(undefined)) throw new UsageError('Write each --header as name=value.');
  return Object.fromEntries(entries as string[][]) as Record<string, string>;
}

async function publishFile(file: string, items = '-', { key, topic, header, decimal, dryRun, json }: Flags) {
  const headers = parseHeaders(header);
  const [pipeline, { itemsOfFile, withCheckedItems }] = await Promise.all([
    loadPipeline(file),
    import('../../files/checked-items.ts'),
  ]);
  let fraction: number | undefined;
  let bar = startProgress('Checking');
  function onNote(note: string): void {
    bar.end();
    remark(note);
    bar = startProgress('Checking');
  }
  const input = itemsOfFile(pipeline, items, { decimal, onNote, onRead: (read) => (fraction = read) });

  if (dryRun) {
    const onChecked = (done: number) => bar.update(done, fraction);
    return withCheckedItems(pipeline, input, { key, onChecked }, async ({ batches, count }) => {
      bar.end();
      for await (const records of batches) {
        for (let at = 0; at < records.length; at += 1000) print(...records.slice(at, at + 1000).map(([item]) => item));
        if (process.stdout.writableNeedDrain) await once(process.stdout, 'drain');
      }
      remark(`${counted(count, 'item')} passed the check. Nothing was sent.`);
    }).finally(() => bar.end());
  }

  const { publishInput } = await import('../../publish.ts');
  let sending = false;
  const published = await publishInput(pipeline, input, {
    key,
    topic,
    headers,
    onProgress({ stage, done, total }) {
      if (stage === 'checking') return bar.update(done, fraction);
      if (!sending) bar = startProgress('Sending', total);
      sending = true;
      bar.update(done);
    },
  }).finally(() => bar.end());
  if (json) return printJson(published);
  const repeats =
    published.repeats > 0 ? ` The decider will pass over ${counted(published.repeats, 'item')} given twice.` : '';
  print(`Sent ${counted(published.items, 'item')} to ${published.topic}.${repeats}`);
}
