import { Kind, TransformKind, TypeRegistry } from '@sinclair/typebox';
import { isObject } from '../json.ts';
import { isAsync } from './formats.ts';
import { hasSubschemas, type Plain } from './keywords.ts';
import { bareShape } from './stray-keywords.ts';

/** Carries a reason for refusal through the conversion to JSON, so that it is reported with its path. */
export const REFUSED = 'x-intentgate-refused';

const USE_A_RULE = 'check it in a rule';
export const ASYNC_CHECK = `it has an asynchronous check, and schemas are checked at once: ${USE_A_RULE}, which may be async`;

/** The kinds whose whole meaning is in their keywords. Those outside JSON, such as Date, are refused for their type. */
const TYPEBOX_KINDS = new Set(
  `Any Array AsyncIterator BigInt Boolean Constructor Date Function Import Integer Intersect Iterator Literal Never Not
  Null Number Object Promise Record Ref RegExp String Symbol TemplateLiteral This Tuple Uint8Array Undefined Union Unknown
  Unsafe Void`.split(/\s+/),
);
/** A function under one of these names makes a value or a message, and checks nothing. */
const HARMLESS_FUNCTIONS = new Set(['default', 'error', 'errorMessage']);

/** Looks in one schema, before it becomes JSON, for code or structure that the conversion would lose. */
export function unrunCheckIn(schema: object): string | undefined {
  if ('~standard' in schema) {
    return 'it is a schema of another library inside JSON Schema, where it would not run: write the whole schema in one library';
  }
  if (!isPlain(schema)) {
    return 'it is not a schema: use TypeBox, JSON Schema, or a Standard Schema such as one of Zod 4, Valibot or ArkType';
  }
  // TypeBox 1 keeps its refinements, codecs and guards under these names.
  if (TransformKind in schema || ['~refine', '~codec', '~guard'].some((name) => name in schema)) {
    return `it has a TypeBox transform or refinement, which would not run: use keywords such as maximum, or ${USE_A_RULE}`;
  }
  const kind: unknown = Reflect.get(schema, Kind);
  if (typeof kind === 'string' && !TYPEBOX_KINDS.has(kind)) {
    if (!TypeRegistry.Has(kind)) {
      return `its kind ${kind} is not in the TypeRegistry of intentgate’s TypeBox, so nothing would check it: use keywords, or ${USE_A_RULE}`;
    }
    if (isAsync(TypeRegistry.Get(kind))) return ASYNC_CHECK;
  }
  // A bare shape whose only property is named `items` happens to be valid JSON Schema, which every object passes.
  if (!('type' in schema) && isLibrarySchema(schema.items)) return bareShape('items');
  for (const [keyword, value] of Object.entries(schema)) {
    if (!hasSubschemas(keyword) && !keyword.startsWith('x-') && isLibrarySchema(value)) return bareShape(keyword);
    if (typeof value === 'function' && !hasSubschemas(keyword) && !HARMLESS_FUNCTIONS.has(keyword)) {
      return `${keyword} is a function, which would not run: use JSON Schema keywords, or ${USE_A_RULE}`;
    }
  }
  return undefined;
}

function isLibrarySchema(value: unknown): boolean {
  return (isObject(value) || typeof value === 'function') && (Kind in value || '~standard' in value);
}

/** Whether a value is an object literal. The prototype is not compared, because test runners have several realms. */
export function isPlain(value: unknown): value is Plain {
  if (!isObject(value)) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
