import { UsageError } from '../core/errors.ts';
import { parseJson } from '../core/json.ts';
import type { DeskRole, Operator } from './api.ts';

const MOST_CHARACTERS = { actor: 100, reason: 500 };

/** What the desk refuses. `conflict` is a hold that is closed, expired or altered. */
export class DeskError extends UsageError {
  readonly kind: 'forbidden' | 'invalid' | 'not_found' | 'conflict';

  constructor(kind: DeskError['kind'], message: string) {
    super(message);
    this.kind = kind;
  }

  static override [Symbol.hasInstance](value: unknown): boolean {
    return value instanceof UsageError && 'kind' in value;
  }
}

export const invalid = (message: string) => new DeskError('invalid', message);

export function demandRole({ actor, roles }: Operator, role: DeskRole): void {
  if (roles.includes(role)) return;
  throw new DeskError('forbidden', `${actor} lacks the ${role} role. Ask someone who has it.`);
}

/** Who and why, for the record. */
export function signedBy({ actor }: Operator, reason: string | undefined): { actor: string; reason: string } {
  const record = { actor: actor.trim(), reason: reason?.trim() ?? '' };
  for (const name of ['actor', 'reason'] as const) {
    if (!record[name]) throw invalid(`Give the ${name}. It goes on the record.`);
    if (record[name].length > MOST_CHARACTERS[name]) {
      throw invalid(`The ${name} is too long. Keep it to ${MOST_CHARACTERS[name]} characters.`);
    }
  }
  return record;
}

export function demandCount(name: string, count: number | undefined, most = Number.MAX_SAFE_INTEGER): void {
  if (count === undefined || (Number.isInteger(count) && count >= 1 && count <= most)) return;
  throw invalid(
    `The ${name} must be a whole number${most < Number.MAX_SAFE_INTEGER ? ` from 1 to ${most}` : ', 1 or more'}.`,
  );
}

export function readSupplied(what: string, json: string, mostBytes: number): unknown {
  if (Buffer.byteLength(json) > mostBytes) throw invalid(`The ${what} is too large. The limit is ${mostBytes} bytes.`);
  if (!json.trim()) throw invalid(`The ${what} is empty.`);
  try {
    return parseJson(json);
  } catch {
    throw invalid(`The ${what} is not valid JSON. Check its quotes and commas.`);
  }
}
