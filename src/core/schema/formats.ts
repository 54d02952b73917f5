import { createRequire } from 'node:module';
import { FormatRegistry } from '@sinclair/typebox';
import type { Format } from 'ajv';

const require = createRequire(import.meta.url);

const WEB_ADDRESS = /^(?:https?|ftp):\/\/\S+$/i;

export interface FormatCheck {
  on: 'string' | 'number';
  test: (value: never) => boolean;
}

/**
 * Finds the checks for a format: the standard one, and the one that the author registered. If there are both, both
 * must pass. `on` is the type that a registered check is given.
 */
export function findFormats(name: string, on: FormatCheck['on']): FormatCheck[] {
  const registered = FormatRegistry.Get(name);
  return [standardFormat(name) ?? [], registered ? { on, test: passes(registered) } : []].flat();
}

/** A check that throws has not passed, nor has one that returns a promise, although a promise is truthy. */
export function passes(check: (value: never) => unknown): (value: unknown) => boolean {
  return (value) => {
    try {
      const said = check(value as never);
      if (said instanceof Promise) said.catch(() => {});
      return Boolean(said) && !(said instanceof Promise);
    } catch {
      return false;
    }
  };
}

export const isAsync = (code: unknown) => Object.prototype.toString.call(code) === '[object AsyncFunction]';

function standardFormat(name: string): FormatCheck | undefined {
  // The expression that ajv-formats has for this one takes quadratic time.
  if (name === 'url') return { on: 'string', test: (text: string) => WEB_ADDRESS.test(text) && URL.canParse(text) };
  if (name === 'json') return { on: 'string', test: passes((text: string) => JSON.parse(text) !== undefined) };
  const { fullFormats } = require('ajv-formats/dist/formats.js') as { fullFormats: Record<string, Format> };
  const format = Object.hasOwn(fullFormats, name) ? fullFormats[name] : undefined;
  if (format === undefined) return integerFormat(name);
  const { type = 'string', validate } =
    typeof format === 'object' && 'validate' in format ? format : { type: undefined, validate: format };
  if (validate instanceof RegExp) return { on: type, test: (text: string) => validate.test(text) };
  return { on: type, test: typeof validate === 'function' ? (validate as FormatCheck['test']) : () => true };
}

/** Schemas that are generated from Rust and Go name each integer's width, as in `uint16`. */
function integerFormat(name: string): FormatCheck | undefined {
  const match = /^(u?)int(8|16|32|64|128)?$/.exec(name);
  if (!match) return undefined;
  const count = 2 ** Number(match[2] ?? 64);
  const least = match[1] ? 0 : -count / 2;
  return { on: 'number', test: (value: number) => Number.isInteger(value) && value >= least && value < least + count };
}

/** Whether a time breaks its format only because it has no zone, as Python and many databases write it. */
export function lacksTimeZone(format: unknown, value: unknown): boolean {
  if ((format !== 'date-time' && format !== 'time') || typeof value !== 'string') return false;
  return standardFormat(format)?.test(`${value}Z` as never) === true;
}
