import { UsageError } from './errors.ts';
import { isObject } from './json.ts';

// Authors' files are loaded without a type check, so a mistyped `needsAproval` or `defer: 'no'` must be caught here.

/** What one option accepts. `undefined` always passes, unless the option is `required`. */
export interface Option {
  /** Completes the sentence "NAME must be …". */
  expected: string;
  accepts(value: unknown): boolean;
  /** Checks the members of a list or an object that `accepts` has passed. */
  checkMembers?(value: never, name: string, where: string): void;
  /** What to say if the option is left out. Only required options have it. */
  missing?: string;
}

/** Has a row for each option of an interface, so that the compiler reports an option that is added without a check. */
export type OptionTable<Options = Record<string, unknown>> = Record<keyof Options, Option>;

export function demand(condition: unknown, where: string, problem: string): asserts condition {
  if (!condition) throw new UsageError(`${where}: ${problem}`);
}

/** Throws a UsageError at the first option that is unknown, missing or of the wrong type. */
export function demandOptions(options: unknown, table: OptionTable, where: string): void {
  demand(isObject(options), where, `give the options as an object, not ${typeName(options)}.`);
  const names = Object.keys(table);
  const unknown = Object.keys(options).find((name) => !Object.hasOwn(table, name));
  if (unknown !== undefined)
    demand(false, where, `"${unknown}" is not an option. The options are ${names.join(', ')}.`);
  for (const [name, option] of Object.entries(table)) {
    if (options[name] !== undefined) demandValue(options[name], option, name, where);
    else if (option.missing) demand(false, where, `${name} is required. ${option.missing}`);
  }
}

function demandValue(value: unknown, option: Option, name: string, where: string): void {
  // The value may be a secret, so the message gives only its type.
  if (!option.accepts(value)) demand(false, where, `${name} must be ${option.expected}. It is ${typeName(value)}.`);
  option.checkMembers?.(value as never, name, where);
}

function typeName(value: unknown): string {
  if (value === null || value === undefined || typeof value === 'boolean' || typeof value === 'number') {
    return String(value);
  }
  if (typeof value === 'string') return value.trim() ? `text of length ${value.length}` : 'blank';
  if (value instanceof Promise) return 'a promise: await it';
  return Array.isArray(value) ? 'a list' : typeof value === 'object' ? 'an object' : `a ${typeof value}`;
}

export const option = (expected: string, accepts: Option['accepts']): Option => ({ expected, accepts });

export const required = (kind: Option, advice = `It must be ${kind.expected}.`): Option => ({
  ...kind,
  missing: advice,
});

/** Longer delays overflow Node's timers, which then fire at once. */
const MOST_TIMER_MS = 2 ** 31 - 1;

const isCount = (value: unknown) => Number.isSafeInteger(value) && Number(value) > 0;
/** A Map, a promise or a pattern is an object too, but its contents would be ignored. */
const isRecord = (value: unknown) => Object.prototype.toString.call(value) === '[object Object]';

export const TEXT = option('text', (value) => typeof value === 'string' && value.trim() !== '');
export const BOOLEAN = option('true or false', (value) => typeof value === 'boolean');
export const FUNCTION = option('a function', (value) => typeof value === 'function');
export const OBJECT = option('an object', isRecord);
export const COUNT = option('a whole number above 0', isCount);
export const POSITIVE = option('a number above 0', (value) => typeof value === 'number' && value > 0);
/** A number of milliseconds that is given to one timer. */
export const TIMER_MS = option(
  `a whole number above 0, and at most ${MOST_TIMER_MS}`,
  (value) => isCount(value) && Number(value) <= MOST_TIMER_MS,
);
/** For an option that other code checks, with a better message. */
export const CHECKED_ELSEWHERE = option('anything', () => true);

export function oneOf(...values: readonly string[]): Option {
  return option(values.map((value) => `"${value}"`).join(' or '), (value) => values.includes(value as string));
}

export function either(...kinds: Option[]): Option {
  return {
    expected: kinds.map(({ expected }) => expected).join(', or '),
    accepts: (value) => kinds.some((kind) => kind.accepts(value)),
    checkMembers: (value, name, where) => kinds.find((kind) => kind.accepts(value))?.checkMembers?.(value, name, where),
  };
}

export function listOf(kind: Option): Option {
  return {
    ...option('a list', Array.isArray),
    checkMembers(list: unknown[], name, where) {
      for (const [index, member] of list.entries()) demandValue(member, kind, `${name}[${index}]`, where);
    },
  };
}

/** An object whose names are the author's choice. */
export function mapOf(kind: Option): Option {
  return {
    ...OBJECT,
    checkMembers(map: object, name, where) {
      for (const [key, member] of Object.entries(map)) demandValue(member, kind, `${name}.${key}`, where);
    },
  };
}

/** An object with options of its own. */
export function optionsOf<Options = Record<string, unknown>>(table: NoInfer<OptionTable<Options>>): Option {
  return {
    ...option(`an object, as { ${Object.keys(table).join(', ')} }`, isRecord),
    checkMembers: (options, name, where) => demandOptions(options, table, `${where}, ${name}`),
  };
}
