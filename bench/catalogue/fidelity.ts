// Checks the product's API schemas and its gate against Ajv, an independent validator that gets the original schemas.
import { Ajv } from 'ajv';
import { Random } from '../../testing/simulator/random.ts';
import { schemaRefusal } from '../../testing/simulator/index.ts';
import type { Finding } from '../../src/core/check/finding.ts';
import { readCalls } from '../../src/core/gate/read.ts';
import { isObject } from '../../src/core/json.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';

/** The keywords that the answers here are made from. */
interface Schema {
  type?: string;
  enum?: unknown[];
  properties?: Record<string, Schema>;
  required?: string[];
  items?: Schema;
}

const SAMPLES = 20;
const ajv = new Ajv({ strict: false, validateSchema: false });

const SCALARS: Record<string, unknown[]> = {
  string: ['', 'plain text', 'naïve ☃ 😀', 'null', '12'],
  integer: [0, 1, -7, 2 ** 40],
  number: [0, 2.5, -1e-9, 3],
  boolean: [true, false],
};
const STRANGERS = [null, 'unlisted value', '12', 7, 0.5, true, [], [null], {}];

function closed(schema: Schema): object {
  const properties = Object.entries(schema.properties ?? {}).map(([name, inner]) => [name, closed(inner)]);
  return {
    ...schema,
    ...(schema.type === 'object' && { properties: Object.fromEntries(properties), additionalProperties: false }),
    ...(schema.items && { items: closed(schema.items) }),
  };
}

/** Round 0 makes only the required properties. Odd rounds make them all, and step through each enum's values. */
function sample(schema: Schema, round: number, random: Random): unknown {
  if (schema.enum) return schema.enum[(round >> 1) % schema.enum.length];
  if (schema.type === 'array')
    return Array.from({ length: round % 3 }, () => sample(schema.items ?? {}, round, random));
  if (schema.type !== 'object') return random.pick(SCALARS[schema.type ?? 'string'] ?? []);
  const given = Object.entries(schema.properties ?? {}).filter(
    ([name]) => schema.required?.includes(name) || round % 2 === 1 || (round > 0 && random.pick([true, false])),
  );
  return Object.fromEntries(given.map(([name, inner]) => [name, sample(inner, round, random)]));
}

function longestEnum({ enum: values = [], properties = {}, items }: Schema): number {
  return Math.max(values.length, ...[...Object.values(properties), ...(items ? [items] : [])].map(longestEnum));
}

/** Every value that differs from this one in a single place. */
function* alterations(value: unknown): Generator {
  yield* STRANGERS;
  if (Array.isArray(value)) {
    for (const [index, element] of value.entries())
      for (const other of alterations(element)) yield value.with(index, other);
  } else if (isObject(value)) {
    yield { ...value, unlisted_property: 1 };
    for (const name of Object.keys(value)) {
      yield Object.fromEntries(Object.entries(value).filter(([other]) => other !== name));
      for (const other of alterations(value[name])) yield { ...value, [name]: other };
    }
  }
}

/** Compares what is sent for each tool, and what the gate does with its calls, with its original schema. */
export function judgeFidelity(pipeline: Pipeline, knownAnswers: (tool: string) => unknown[] = () => []) {
  const result = { schemas: 0, allowed: 0, forbidden: 0, faults: new Set<string>() };
  for (const sent of pipeline.prefix().tools ?? []) {
    if (!('input_schema' in sent)) continue;
    const { name, input_schema: wire } = sent;
    const original = pipeline.tools.get(name)?.definition.input as Schema;
    const fault = (what: string) => result.faults.add(`${name}: ${what}`);
    const refusal = schemaRefusal(wire);
    if (refusal) fault(refusal);

    const [originalAllows, wireAllows] = [ajv.compile(closed(original)), ajv.compile(wire)];
    const random = new Random(name);
    const rounds = Math.max(SAMPLES, 2 * longestEnum(original));
    const samples = Array.from({ length: rounds }, (_, round) => sample(original, round, random));
    const seeds = [...samples, ...knownAnswers(name)].filter((answer) => originalAllows(answer));
    if (seeds.length === 0) fault('no allowed answer was found');
    for (const input of [...seeds, ...seeds.slice(0, 4).flatMap((seed) => [...alterations(seed)])]) {
      const passes = 'calls' in readCalls(pipeline, [{ tool: name, input, uses: [] }]);
      const isAllowed = originalAllows(input);
      result[isAllowed ? 'allowed' : 'forbidden']++;
      if (isAllowed && !wireAllows(input)) fault('the wire form forbids an allowed answer');
      if (isAllowed !== passes) fault(`the gate ${passes ? 'passes a forbidden' : 'refuses an allowed'} answer`);
    }
    result.schemas++;
  }
  return { ...result, faults: [...result.faults] };
}

/** Confirms a refusal by finding the flaw that it names at the same path in the original schema. */
export function confirmedFlaw(original: Schema, { path = '', message }: Finding): string | undefined {
  const steps = path.split('/').slice(1);
  const place = steps.reduce<Schema | undefined>(
    (above, step) => (step === '*' ? above?.items : above?.properties?.[step]),
    original,
  );
  if (!place) return undefined;
  const fitsType = ajv.compile({ type: place.type });
  const flaws: [string, RegExp, boolean][] = [
    [
      'no value of an enum has the declared type',
      /no value can fit/,
      place.enum?.every((one) => !fitsType(one)) ?? false,
    ],
    ['a value has no type', /may be any value/, !place.type && !place.enum],
    [
      'an object lists no properties',
      /open map|lists no properties/,
      place.type === 'object' && Object.keys(place.properties ?? {}).length === 0,
    ],
  ];
  return flaws.find(([, said, holds]) => holds && said.test(message))?.[0];
}
