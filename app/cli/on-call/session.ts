import { createReadStream } from 'node:fs';
import { userInfo } from 'node:os';
import { buffer } from 'node:stream/consumers';
import { UsageError } from '../../../src/core/errors.ts';
import { LIMITS } from '../../../src/core/limits.ts';
import { DESK_ROLES, openDesk, type DeskRole, type Filter, type OpenDesk, type Operator } from '../../desk.ts';
import { loadPipeline } from '../../project/load.ts';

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
  const me = { actor: options.actor ?? (process.env.INTENTGATE_ACTOR || loginName()), roles: ownRoles() };
  const desk = await openDesk(pipeline);
  return work(desk, me).finally(() => desk.close());
}

function loginName(): string {
  try {
    return userInfo().username;
  } catch {
    // In a container, the user id may have no login name.
    return `uid ${process.getuid?.()}`;
  }
}

function ownRoles(): readonly DeskRole[] {
  const names = process.env.INTENTGATE_ROLES?.split(',').map((name) => name.trim());
  const roles = DESK_ROLES.filter((role) => names?.includes(role) ?? true);
  if (!names || roles.length === new Set(names).size) return roles;
  throw new UsageError(`INTENTGATE_ROLES must list some of ${DESK_ROLES.join(',')}. Unset, it gives them all.`);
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
