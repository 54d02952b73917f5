import { Option, type Command } from 'commander';
import type { Queue } from '../../../src/oncall/api.ts';
import { wholeNumber } from '../../terminal/index.ts';
import type { ListOptions } from '../on-call/list.ts';
import type { ShowOptions } from '../on-call/show.ts';

export const HOLD_ID = 'the hold, or the first six or more characters of its id';

export function deskCommand(command: Command): Command {
  return command
    .argument('<file>', 'the pipeline')
    .option('--actor <name>', 'who you are, for the record (default: INTENTGATE_ACTOR, or your login name)')
    .option('--json', 'print JSON');
}

export function withReason(command: Command, { required }: { required: boolean }): Command {
  return command.addOption(new Option('--reason <text>', 'why, for the record').makeOptionMandatory(required));
}

export function withFilter(command: Command): Command {
  return command
    .option('--cause <id>', 'only this cause')
    .option('--code <code>', 'only this code, such as schema_invalid')
    .option('--stage <stage>', 'only those held by the decider, executor or indexer')
    .option('--tool <name>', 'only this tool')
    .option('--contract <hash>', 'only this version of the prompt and schemas')
    .option('--since <when>', 'only those held since a time, or an age such as 2h')
    .option('--until <when>', 'only those held until a time or age');
}

export function listCommand(parent: Command, queue: Queue, pageSize: number): Command {
  return withFilter(deskCommand(parent.command('list')))
    .option('--limit <count>', 'holds on a page', wholeNumber(1, 1000), pageSize)
    .option('--after <place>', 'the next page, as the page before gives it')
    .option('--newest-first', 'start from the latest hold')
    .action(async (file: string, options: ListOptions) => {
      await (await import('../on-call/list.ts')).list(queue, file, options);
    });
}

export function showCommand(parent: Command, { withCalls }: { withCalls: boolean }): Command {
  const command = deskCommand(parent.command('show'))
    .argument('<id>', HOLD_ID)
    .option('--reveal', 'also unseal the record and the answers; needs --reason, and is recorded')
    .action(async (file: string, id: string, options: ShowOptions) => {
      await (await import('../on-call/show.ts')).show(file, id, options, withCalls);
    });
  return withReason(command, { required: false });
}
