import { Option, type Command } from 'commander';
import type { Filter, PageRequest } from '../../../src/oncall/api.ts';
import { wholeNumber } from '../../terminal/index.ts';

export interface DeskOptions {
  actor?: string;
  json?: true;
}

export interface ListOptions extends DeskOptions, Filter, Pick<PageRequest, 'limit' | 'after' | 'newestFirst'> {}

export interface ShowOptions extends DeskOptions {
  reveal?: true;
  reason?: string;
}

export const HOLD_ID = 'the hold, or the first six or more characters of its id';

export function deskCommand(command: Command): Command {
  return command
    .argument('<file>', 'the pipeline')
    .addOption(
      new Option('--actor <name>', 'who you are, for the record (default: INTENTGATE_ACTOR, or your login name)'),
    )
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

export function filterOf({ cause, code, stage, tool, contract, since, until }: Filter): Filter {
  return { cause, code, stage, tool, contract, since, until };
}

export function listCommand(command: Command, pageSize: number): Command {
  return withFilter(deskCommand(command))
    .option('--limit <count>', 'holds on a page', wholeNumber(1, 1000), pageSize)
    .option('--after <place>', 'the next page, as the page before gives it')
    .option('--newest-first', 'start from the latest hold');
}

export function showCommand(command: Command): Command {
  deskCommand(command)
    .argument('<id>', HOLD_ID)
    .option('--reveal', 'also unseal the record and the answers; needs --reason, and is recorded');
  return withReason(command, { required: false });
}
