import { userInfo } from 'node:os';
import { UsageError } from '../../../src/core/errors.ts';
import { DESK_ROLES, type DeskRole, type Operator } from '../../../src/oncall/api.ts';

/** Whoever runs the command. */
export function operatorOf(actor?: string): Operator {
  return { actor: actor ?? (process.env.INTENTGATE_ACTOR || loginName()), roles: ownRoles() };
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
