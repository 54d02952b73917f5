import { Option, type Command } from 'commander';
import type { DevOptions } from '../../dev/protocol.ts';
import { interruption, wholeNumber, withExample } from '../../terminal/index.ts';
import { collect, once, addTableOptions } from './table-options.ts';

export function addDevCommand(program: Command): void {
  const command = withExample(
    program.command('dev'),
    'intentgate dev pipeline.ts executor.ts --items items.jsonl --simulate model.ts',
  )
    .summary('run everything locally, reloading on edit')
    .description(
      'Runs a new Kafka and Redis, the simulator, a decider, the executors and the console, and prints each outcome. ' +
        'Ctrl-C stops them all and deletes their data.',
    )
    .argument('<file>', 'the pipeline')
    .argument('[executors...]', 'their handlers run for real')
    .option('--items <file>', 'publish these at the start and after each edit')
    .option('--key <field>', 'the record key of those items, as a dotted path', once('A key is one field.'))
    .option('--topic <topic>', 'which source to publish them to, if there are several')
    .option('--simulate <script>', 'chooses the simulator’s answers (default: random values of the schema)')
    .addOption(new Option('--live', 'call the real API, at the cost of your account').conflicts('simulate'))
    .option('--external', 'use the Kafka, Redis and keys of the settings, and leave their data')
    .option('--port <port>', 'of the console (default: a free one)', wholeNumber(0, 65_535))
    .option('--watch <path>', 'another file or folder whose edits reload; may be repeated', collect)
    .option('--no-docker', 'start plain processes even if a Docker engine answers')
    .action(async (pipeline: string, executors: string[], options: Omit<DevOptions, 'pipeline' | 'executors'>) => {
      const signal = interruption();
      await (await import('../../dev/index.ts')).dev({ ...options, pipeline, executors }, signal);
    });
  addTableOptions(command);
}
