import { createRequire } from 'node:module';
import { FormatRegistry } from '@sinclair/typebox';
import type { Format } from 'ajv';

const require = createRequire(import.meta.url);

const WEB_ADDRESS = /^(?:https?|ftp):\/\/\S+$/i;

/** JSON Schema patterns use the `u` flag, but many have escapes such as `\-` that are legal only without it. */
export function compilePattern(pattern: string): RegExp {
  try {
    return new RegExp(pattern, 'u');
  } catch {
    return new RegExp(pattern);
  }
}

export function countCodePoints(text: string): number {
  let count = 0;
  for (let at = 0; at < text.length; at += (text.codePointAt(at) as number) > 0xffff ? 2 : 1) count++;
  return count;
}

export interface FormatCheck {
  on: 'string' | 'number';
  test: (value: never) => boolean;
}

/** Finds the check for a standard format, or else for one that the author registered with TypeBox. */
export function findFormat(name: string): FormatCheck | undefined {
  // The expression that ajv-formats has for this one takes quadratic time.
  if (name === 'url') return { on: 'string', test: (text: string) => WEB_ADDRESS.test(text) && URL.canParse(text) };
  const { fullFormats } = require('ajv-formats/dist/formats.js') as { fullFormats: Record<string, Format> };
  const format = Object.hasOwn(fullFormats, name) ? fullFormats[name] : FormatRegistry.Get(name);
  if (format === undefined) return undefined;
  const { type = 'string', validate } =
    typeof format === 'object' && 'validate' in format ? format : { type: undefined, validate: format };
  if (validate instanceof RegExp) return { on: type, test: (text: string) => validate.test(text) };
  return { on: type, test: typeof validate === 'function' ? (validate as FormatCheck['test']) : () => true };
}
