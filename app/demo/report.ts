import { print, printTable } from '../terminal/index.ts';
import { figure } from '../wording/index.ts';
import type { causes, Check, Counts } from './audit.ts';

export interface Report {
  model: string;
  simulated: boolean;
  /** The demo publishes its items twice. `first` and `again` count what each round of publishing added. */
  first: Counts;
  again: Counts;
  causes: ReturnType<typeof causes>;
  checks: Check[];
}

export function printReport({ model, simulated, first, again, causes, checks }: Report): void {
  const row = (title: string, name: keyof Counts, note = '') => [title, first[name], again[name], note];
  const coded = (title: string, name: keyof Report['causes']) => {
    const codes = Object.entries(causes[name]).map(([code, count]) => `${figure(count)} ${code}`);
    return row(title, name, codes.join(', '));
  };
  print('');
  printTable([
    ['', 'first', 'again', ''],
    row('Items published', 'published'),
    row('  accepted', 'accepted', 'on the first answer'),
    coded('  corrected', 'corrected'),
    row('  deduplicated', 'deduplicated', 'seen before'),
    coded('  held', 'held'),
    coded('  dead-lettered', 'deadLettered'),
    row('Model calls', 'modelCalls'),
    row('Intents', 'intents'),
    row('  executed', 'executed'),
    row('  deduplicated', 'alreadyDone', 'the order had been refunded'),
    ...(first.notExecuted + again.notExecuted > 0 ? [coded('  not executed', 'notExecuted')] : []),
  ]);
  print(
    '',
    ...checks.map(({ claim, holds }) => (holds ? `✓ ${claim}` : `✗ NOT TRUE: ${claim}`)),
    '',
    ...(simulated
      ? [
          'Kafka and Redis were real. The model was simulated, with some bad answers on purpose,',
          'so these counts say nothing of Claude’s accuracy. --live calls the real API.',
        ]
      : [`The answers came from ${model}.`]),
  );
}
