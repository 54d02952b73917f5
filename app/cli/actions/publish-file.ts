import { once } from 'node:events';
import { UsageError } from '../../../src/core/errors.ts';
import { itemsOfFile, withCheckedItems } from '../../files/checked-items.ts';
import { tableOptionsOf, type TableOptions } from '../../files/index.ts';
import { counted } from '../../wording/index.ts';
import { loadPipeline } from '../../project/load.ts';
import { startProgress } from '../../terminal/progress.ts';
import { print, printJson, remark } from '../../terminal/index.ts';

export interface PublishArguments extends TableOptions {
  key?: string;
  topic?: string;
  header?: string[];
  dryRun?: true;
  json?: true;
}

/** Headers are parsed here because the option parser's error would quote the value, which may be a credential. */
function parseHeaders(pairs: string[] = []): Record<string, string> {
  const entries = pairs.map((pair) => /^([^=:\s]+)=(.*)$/s.exec(pair)?.slice(1));
  if (entries.includes(undefined)) throw new UsageError('Write each --header as name=value.');
  return Object.fromEntries(entries as string[][]) as Record<string, string>;
}

export async function publishFile(file: string, items: string, given: PublishArguments): Promise<void> {
  const { key, topic, header, dryRun, json } = given;
  const headers = parseHeaders(header);
  const pipeline = await loadPipeline(file);
  let fraction: number | undefined;
  let bar = startProgress('Checking');
  function onNote(note: string): void {
    bar.end();
    remark(note);
    bar = startProgress('Checking');
  }
  const input = itemsOfFile(pipeline, items, { ...tableOptionsOf(given), onNote, onRead: (read) => (fraction = read) });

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
