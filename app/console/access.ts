import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import { UsageError } from '../../src/core/errors.ts';
import { DESK_ROLES, type DeskRole, type Operator } from '../../src/oncall/api.ts';

export interface Grant extends Operator {
  token: string;
}

const SETTING = 'INTENTGATE_CONSOLE_TOKENS';
const ENTRY = /^([\p{L}\p{N}_.@-]{1,100}):([^:]+):([^:]*)$/u;
const TOKEN = /^[\w+/=.~-]{24,200}$/;

const isRole = (name: string): name is DeskRole => DESK_ROLES.some((role) => role === name);

export function freshGrant(operator: Operator): Grant {
  return { ...operator, token: randomBytes(24).toString('base64url') };
}

/** Reads `name:role+role:token,...`. Errors give an entry's place and never its text, which may be a token. */
export function parseGrants(setting = ''): Grant[] {
  const entries = setting.split(/[\s,]+/).filter(Boolean);
  const tokens = new Set<string>();
  // A template whose values went missing must not fall back to a token with every role.
  if (setting && entries.length === 0) throw new UsageError(`${SETTING} has no entries. Add one, or unset it.`);
  return entries.map((entry, index) => {
    const mistake = (what: string) => new UsageError(`Entry ${index + 1} of ${SETTING} ${what}.`);
    const [, actor, roleList, token = ''] = ENTRY.exec(entry) ?? [];
    if (!actor || !roleList) throw mistake('must look like name:view+replay:token');
    const roles = roleList.split('+');
    if (!roles.every(isRole)) throw mistake(`has an unknown role: use ${DESK_ROLES.join(', ')}`);
    if (!TOKEN.test(token))
      throw mistake('needs a token of 24 to 200 hex or base64 characters: make one with `openssl rand -hex 24`');
    if (tokens.has(token)) throw mistake('repeats an earlier token: give each person their own');
    tokens.add(token);
    // Nobody can act on a hold that they cannot see.
    return { actor, roles: DESK_ROLES.filter((role) => role === 'view' || roles.includes(role)), token };
  });
}

const digest = (token: string) => createHash('sha256').update(token).digest();

/** Finds the owner of a token, in a time that does not depend on how much of it was right. */
export function authenticator(grants: readonly Grant[]): (token: string) => Operator | undefined {
  const known = grants.map(({ token, ...operator }) => ({ operator, hash: digest(token) }));
  return (token) => {
    const given = digest(token);
    return known.filter(({ hash }) => timingSafeEqual(hash, given))[0]?.operator;
  };
}
