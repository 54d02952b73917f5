import { describe, expect, test, vi } from 'vitest';
import { checkPipeline, reply, tryPipeline } from '../../app/testing.ts';
import { Random } from '../../testing/simulator/random.ts';
import { cataloguePipeline } from '../../bench/catalogue/define.ts';
import { confirmedFlaw, judgeFidelity } from '../../bench/catalogue/fidelity.ts';
import * as ajvEngine from '../../src/core/schema/engine-ajv.ts';
import * as wire from '../../src/core/schema/wire.ts';
import { startRig } from '../support/rig.ts';

vi.mock('../../src/core/schema/engine-ajv.ts', { spy: true });
vi.mock('../../src/core/schema/wire.ts', { spy: true });

/** As an MCP server would list them: plain JSON Schema, with open objects, defaults and optional properties. */
function generateCatalogue(count) {
  const random = new Random('catalogue');
  const object = (depth) => {
    const names = Array.from({ length: random.between(1, 4) }, (_, index) => `field_${index}`);
    const properties = Object.fromEntries(names.map((name) => [name, value(depth + 1)]));
    return { type: 'object', properties, required: names.filter(() => random.pick([true, false])) };
  };
  const value = (depth) =>
    random.pick([
      () => ({ type: 'string', description: 'Some text.', default: null }),
      () => ({ type: 'string', enum: ['small', 'medium', 'large'], default: 'medium' }),
      () => ({ type: 'integer', minimum: -7 }),
      () => ({ type: 'number' }),
      () => ({ type: 'boolean' }),
      ...(depth < 3 ? [() => object(depth), () => ({ type: 'array', items: value(depth + 1), maxItems: 2 })] : []),
    ])();
  return Array.from({ length: count }, (_, index) => ({
    name: `tool_${index}`,
    description: `Does job ${index}.`,
    inputSchema: object(0),
  }));
}

const requests = (count) =>
  Array.from({ length: count }, (_, index) => ({ case: `c${index}`, request: `Job ${index}` }));

describe.each([true, false])('900 tools, when deferred ones count towards the limits: %s', (deferredToolsCount) => {
  test('two workers finish every item, and each writes the prefix at most once', async () => {
    const define = (name) => cataloguePipeline(name, generateCatalogue(900));
    const rig = await startRig({ define, partitions: 2, simulator: { deferredToolsCount } });
    await Promise.all([rig.run(), rig.run()]);
    await rig.sendRecords(requests(200).map((value) => ({ key: value.case, value })));
    await rig.waitFor('decisions', 200);

    expect(await rig.records('deadLetters')).toEqual([]);
    const { stats } = rig.simulator;
    expect(stats.cacheWrites).toBeLessThanOrEqual(2);
    expect(stats.cacheReads).toBe(stats.answers - stats.cacheWrites);
    expect(stats.byStatus[400] ?? 0).toBeLessThanOrEqual(deferredToolsCount ? 2 : 0);
    expect(stats.grammarCompiles).toBe(1);

    const answered = rig.simulator.requests.filter(({ status }) => status === 200);
    const declared = new Set(
      [...new Set(answered.map(({ body }) => body.tools))].map((tools) => JSON.stringify(tools)),
    );
    expect(declared.size).toBe(1);
    const [search, ...tools] = answered[0].body.tools;
    expect(search.type).toMatch(/^tool_search/);
    expect(tools).toHaveLength(900);
    expect(tools.every((tool) => tool.strict)).toBe(!deferredToolsCount);
  });
});

test('every wire schema is in the subset and allows what its original does, and the gate refuses the rest', () => {
  const pipeline = cataloguePipeline('generated', generateCatalogue(150));
  expect(checkPipeline(pipeline).refusals).toEqual([]);
  const { schemas, allowed, forbidden, faults } = judgeFidelity(pipeline);
  expect({ schemas, faults }).toEqual({ schemas: 150, faults: [] });
  expect(Math.min(allowed, forbidden)).toBeGreaterThan(1000);
});

test('the comparison notices a wire schema that is too narrow and a gate that is too lax', () => {
  const inputSchema = { type: 'object', properties: { size: { type: 'string', enum: ['s', 'm'] } } };
  const pipeline = cataloguePipeline('broken', [{ name: 'order', inputSchema }]);
  pipeline.prefix().tools[0].input_schema.properties.size.enum = ['s'];
  pipeline.tools.get('order').input = () => ({ check: (value) => ({ ok: true, value }) });
  expect(judgeFidelity(pipeline).faults).toEqual([
    'order: the wire form forbids an allowed answer',
    'order: the gate passes a forbidden answer',
  ]);
});

test.each([{}, { type: 'object' }, { type: 'integer', enum: ['1', '2'] }])(
  '%j is refused for a flaw that it has',
  (field) => {
    const inputSchema = { type: 'object', properties: { field }, required: ['field'] };
    const [refusal] = checkPipeline(cataloguePipeline('flawed', [{ name: 'flawed', inputSchema }])).refusals;
    expect(confirmedFlaw(inputSchema, refusal)).toBeDefined();
    expect(confirmedFlaw({ properties: { field: { type: 'string' } } }, refusal)).toBeUndefined();
  },
);

test('a schema is converted once and compiled once, however many items use it', async () => {
  const inputSchema = () => ({ type: 'object', properties: { n: { type: 'integer' } } });
  const listed = Array.from({ length: 30 }, (_, index) => ({ name: `tool_${index}`, inputSchema: inputSchema() }));
  vi.clearAllMocks();
  const script = ({ item }) => reply.calls({ tool: `tool_${item.case.at(-1)}`, input: { n: 1 } });
  const { outcomes } = await tryPipeline(cataloguePipeline('once', listed), requests(100), { script });
  expect(outcomes).toEqual([{ outcome: 'accepted', count: 100 }]);
  expect(wire.toWire).toHaveBeenCalledTimes(30);
  expect(ajvEngine.compileWithAjv).toHaveBeenCalledTimes(10);
});
