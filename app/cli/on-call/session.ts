import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { UsageError } from '../../../src/core/errors.ts';
import { LIMITS } from '../../../src/core/limits.ts';
import { openDesk, type Filter, type OpenDesk, type Operator } from '../../desk.ts';
import { loadPipeline } from '../../project/load.ts';
import { operatorOf } from './operator.ts';

export interface DeskOptions {
  actor?: string;
  json?: true;
}

export function filterOf({ cause, code, stage, tool, contract, since, until }: Filter): Filter {
  return { cause, code, stage, tool, contract, since, until };
}

export async function atDesk<T>(
  file: string,
  options: DeskOptions,
  work: (desk: OpenDesk, me: Operator) => Promise<T>,
) {
  const pipeline = await loadPipeline(file);
  const me = operatorOf(options.actor);
  const desk = await openDesk(pipeline);
  return work(desk, me).finally(() => desk.close());
}

/** Returns the argument as it is or, if it starts with @, the text of the file that it names. */
export async function jsonArgument(argument: string | undefined): Promise<string | undefined> {
  if (!argument?.startsWith('@')) return argument;
  const path = argument.slice(1);
  // Reading stops just past the size limit, which is enough for an oversized value to be refused later.
  const bytes = await buffer(createReadStream(path, { end: LIMITS.itemBytes + 8 })).catch(() => {
    throw new UsageError(`Cannot read ${path}. Check the path, or give the JSON itself.`);
  });
  try {
    return new TextDecoder('utf-8', { fatal: bytes.length <= LIMITS.itemBytes }).decode(bytes);
  } catch {
    throw new UsageError(`${path} is not UTF-8. Save it as UTF-8 JSON.`);
  }
}
