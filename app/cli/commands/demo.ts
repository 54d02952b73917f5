import { resolve } from 'node:path';
import type { Command } from 'commander';
import type { DemoOptions } from '../../demo/index.ts';
import { printReport } from '../../demo/report.ts';
import { interruption, printJson, withExample } from '../../terminal/index.ts';
import { addTableOptions } from './table-options.ts';

type Flags = Omit<DemoOptions, 'signal'> & { json?: true };

export function addDemoCommand(program: Command): void {
  const command = withExample(program.command('demo'), 'intentgate demo', 'intentgate demo --items tickets.csv')
    .summary('see an example pipeline run from end to end')
    .description(
      'Takes support tickets through real Kafka and Redis and a simulated model, twice, and counts the outcomes. ' +
        'It starts the servers unless KAFKA_BROKERS and REDIS_URL name them, and removes all that it made.',
    )
    .option('--items <file>', 'other tickets, as JSON Lines or CSV; each needs a text')
    .option('--live', 'call the real API, at the cost of ANTHROPIC_API_KEY’s account')
    .option('--no-docker', 'start plain processes even if a Docker engine answers')
    .option('--json', 'print JSON')
    .action(async ({ items, json, ...flags }: Flags) => {
      const signal = interruption();
      const { runDemo } = await import('../../demo/index.ts');
      const report = await runDemo({ ...flags, items: items && asTyped(items), signal });
      (json ? printJson : printReport)(report);
      if (!report.checks.every(({ holds }) => holds)) process.exitCode = 1;
    });
  addTableOptions(command);
}

/** Resolves a path from the folder where the command was typed, because `npm start` changes to the package's folder. */
function asTyped(file: string): string {
  const { INIT_CWD, npm_lifecycle_event } = process.env;
  return INIT_CWD && npm_lifecycle_event === 'start' && file !== '-' ? resolve(INIT_CWD, file) : file;
}
