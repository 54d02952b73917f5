import { canonicalJson, isObject } from '../../src/core/json.ts';
import { type Bounds, boundsOf } from './bounds.ts';
import { resolve, type Schema, typesOf } from './json-schema.ts';
import type { Random } from './random.ts';
import { compilePattern } from './regex-subset.ts';
import { patternWriter } from './sample-pattern.ts';

/** Generates a value. `known` has the item's fields, and `name` is the property that the value is for. */
type Sampler = (random: Random, known: Record<string, unknown>, name: string, depth: number) => unknown;

/** Past this depth only required values are generated, so that a recursive schema gives a finite value. */
const OPTIONAL_DEPTH = 4;
const MAX_DEPTH = 64;
const TRIES = 50;

const two = (random: Random, min: number, max: number) => String(random.between(min, max)).padStart(2, '0');
const date = (random: Random) => `2027-${two(random, 1, 12)}-${two(random, 1, 28)}`;
const time = (random: Random) => `${two(random, 0, 23)}:${two(random, 0, 59)}:00Z`;

const FORMATS = new Map<unknown, (random: Random, spread: number) => string>([
  ['date', date],
  ['time', time],
  ['date-time', (random) => `${date(random)}T${time(random)}`],
  ['duration', (random) => `P${random.between(1, 99)}D`],
  ['email', (random) => `sim${random.between(1, 999)}@example.com`],
  ['hostname', (random) => `sim${random.between(1, 999)}.example.com`],
  ['uri', (random) => `https://example.com/${random.between(1, 999)}`],
  ['url', (random) => `https://example.com/${random.between(1, 999)}`],
  ['uri-reference', (random) => `/${random.between(1, 999)}`],
  ['ipv4', (random) => `192.0.2.${random.between(1, 254)}`],
  ['ipv6', (random) => `2001:db8::${random.between(1, 9999)}`],
  ['uuid', (random) => `00000000-0000-4000-8000-0000${random.between(1e7, 1e8 - 1)}`],
]);

const samplers = new WeakMap<Schema, Sampler>();

/**
 * Generates a value that fits the schema. A string property with the same name as a field of `known` gets that field's
 * value if it fits, as a model would copy an order id.
 */
export function sampleValue(root: Schema, random: Random, known: Record<string, unknown>): unknown {
  return samplerOf(root, root)(random, known, '', 0);
}

/** Compiles each schema once, on first use. Compiling eagerly would never end for a recursive schema. */
function samplerOf(schema: Schema, root: Schema): Sampler {
  if (!isObject(schema)) return () => null;
  let sampler: Sampler | undefined;
  return (random, known, name, depth) => {
    if (depth > MAX_DEPTH) return null;
    if (!(sampler ??= samplers.get(schema))) samplers.set(schema, (sampler = compile(schema, root)));
    return sampler(random, known, name, depth + 1);
  };
}

function merge(outer: Schema, inner: Schema): Schema {
  return {
    ...outer,
    ...inner,
    description: `${inner.description ?? ''}\n${outer.description ?? ''}`,
    properties: (outer.properties ?? inner.properties) && { ...outer.properties, ...inner.properties },
    required: [...(outer.required ?? []), ...(inner.required ?? [])],
  };
}

function anyOf(options: Sampler[]): Sampler {
  return (random, ...rest) => random.pick(options)(random, ...rest);
}

function compile(schema: Schema, root: Schema): Sampler {
  const { $ref, allOf, anyOf: union = schema.oneOf } = schema;
  if ('const' in schema) return () => schema.const;
  if (schema.enum) return (random) => random.pick(schema.enum!);
  if ($ref !== undefined) return samplerOf(merge({ ...schema, $ref: undefined }, resolve(root, $ref) ?? {}), root);
  if (allOf) return samplerOf(allOf.reduce(merge, { ...schema, allOf: undefined }), root);
  if (union) {
    return anyOf(union.map((each) => samplerOf(merge({ ...schema, anyOf: undefined, oneOf: undefined }, each), root)));
  }
  const types = typesOf(schema);
  if (types.length > 1) return anyOf(types.map((type) => compile({ ...schema, type }, root)));
  switch (types[0] ?? (schema.properties ? 'object' : 'string')) {
    case 'object':
      return objectSampler(schema, root);
    case 'array':
      return arraySampler(samplerOf(schema.items ?? {}, root), boundsOf(schema));
    case 'integer':
      return numberSampler(boundsOf(schema), true);
    case 'number':
      return numberSampler(boundsOf(schema), false);
    case 'boolean':
      return (random) => random.between(0, 1) === 1;
    case 'null':
      return () => null;
    default:
      return stringSampler(boundsOf(schema));
  }
}

function objectSampler({ properties = {}, required = [] }: Schema, root: Schema): Sampler {
  const members = [...new Set([...Object.keys(properties), ...required])].map((name) => ({
    name,
    optional: !required.includes(name),
    sample: samplerOf(properties[name] ?? {}, root),
  }));
  return (random, known, _name, depth) =>
    Object.fromEntries(
      members
        .filter(({ optional }) => !optional || (depth < OPTIONAL_DEPTH && random.between(0, 1) === 1))
        .map(({ name, sample }) => [name, sample(random, known, name, depth)]),
    );
}

function arraySampler(sample: Sampler, { minItems = 0, maxItems = Infinity, uniqueItems }: Bounds): Sampler {
  return (random, _known, name, depth) => {
    const wanted = Math.max(minItems, Math.min(maxItems, depth < OPTIONAL_DEPTH ? random.between(1, 3) : 0));
    const items = new Map<unknown, unknown>();
    for (let tries = 0; items.size < wanted && tries < wanted * TRIES; tries++) {
      const item = sample(random, {}, name, depth);
      items.set(uniqueItems ? canonicalJson(item) : tries, item);
    }
    return [...items.values()];
  };
}

/** Draws from the hundred or so allowed values nearest to zero. */
function numberSampler(bounds: Bounds, whole: boolean): Sampler {
  const { minimum = -Infinity, maximum = Infinity, exclusiveMinimum = -Infinity, exclusiveMaximum = Infinity } = bounds;
  const [low, high] = [Math.max(minimum, exclusiveMinimum), Math.min(maximum, exclusiveMaximum)];
  const step = bounds.multipleOf ?? (whole ? 1 : 0.01);
  const from = Math.max(Math.floor(low / step), Math.min(1, Math.ceil(high / step) - 100));
  const allowed = Array.from({ length: 101 }, (_, index) => Number(((from + index) * step).toPrecision(15))).filter(
    (value) =>
      value >= minimum &&
      value <= maximum &&
      value > exclusiveMinimum &&
      value < exclusiveMaximum &&
      (!whole || Number.isInteger(value)) &&
      (bounds.multipleOf === undefined || Number.isInteger(value / step)),
  );
  const between = Number.isFinite(high - low) ? (low + high) / 2 : Number.isFinite(low) ? low : high;
  return (random) => random.pick(allowed) ?? between;
}

function stringSampler({ minLength = 0, maxLength = Infinity, pattern, format }: Bounds): Sampler {
  const matcher = pattern === undefined ? undefined : compilePattern(pattern);
  const fits = (text: string) =>
    text.length <= maxLength &&
    (minLength === 0 || Array.from(text).length >= minLength) &&
    matcher?.test(text) !== false;
  const write = FORMATS.get(format) ?? (pattern === undefined ? undefined : patternWriter(pattern));
  return (random, known, name) => {
    const copy = known[name];
    if (typeof copy === 'string' && format === undefined && fits(copy)) return copy;
    if (!write) return `${random.between(1, 9999)} simulated ${name}`.padEnd(minLength, '.').slice(0, maxLength);
    let text = write(random, 6);
    for (let tries = 0; !fits(text) && tries < TRIES; tries++)
      text = write(random, random.between(0, 6 + 2 * minLength));
    return text;
  };
}
