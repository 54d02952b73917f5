import Anthropic from '@anthropic-ai/sdk';
import { expect, test } from 'vitest';
import { definePipeline } from '../../app/index.ts';
import { plannedAcls, plannedTopics } from '../../app/setup.ts';
import { checkPipeline } from '../../app/testing.ts';
import { choosePlan } from '../../src/core/batch-plan.ts';
import { batched } from '../support/batched-pipeline.ts';

const refusals = (changes, batch = true) =>
  checkPipeline(definePipeline({ ...batched('p', batch), ...changes })).refusals.map(({ message }) => message);

test.for([
  ['context', { context: () => ({}) }, 'context would be out of date'],
  ['HIPAA', { compliance: 'hipaa' }, 'not eligible under HIPAA'],
  ['a client without batches', { client: { messages: { create() {} } } }, 'the client has no Message Batches'],
])('batch is refused with %s', ([, changes, why]) => {
  expect(refusals(changes)).toEqual([expect.stringContaining(why)]);
  expect(refusals(changes, false)).toEqual([]);
});

test('a prompt that reads the clock is refused with batch, and gets a note without', () => {
  const prompt = () => `It is ${new Date().toISOString()}.`;
  expect(refusals({ prompt })).toEqual([expect.stringContaining('no answer from a batch would match')]);
  expect(refusals({ prompt: () => 'Decide.' })).toEqual([]);
  const report = checkPipeline(definePipeline({ ...batched('p', false), prompt }));
  expect(report.refusals).toEqual([]);
  expect(report.notes.map(({ message }) => message)).toContainEqual(expect.stringContaining('bought again'));
});

test('batch is accepted with the SDK’s own client', () => {
  expect(refusals({ client: new Anthropic({ apiKey: 'unused' }) })).toEqual([]);
});

test.for(['yes', { maxWait: 5000 }, { maxWaitMs: 999 }, { maxWaitMs: 86_400_001 }])('batch: %j is refused', (batch) => {
  expect(() => definePipeline(batched('p', batch))).toThrow(/batch/);
});

test('only a pipeline with a batched source needs the batches topic', () => {
  const needs = (batch) => {
    const pipeline = definePipeline(batched('p', batch));
    const writers = plannedAcls(pipeline).filter(
      ({ name, operations }) => name === 'p.batches' && operations.includes('Write'),
    );
    return [plannedTopics(pipeline).some(({ name }) => name === 'p.batches'), writers.map(({ role }) => role)];
  };
  expect([needs(true), needs(false)]).toEqual([
    [true, ['decider']],
    [false, []],
  ]);
});

const HOUR = 3_600_000;
const iso = (ms) => new Date(ms).toISOString();
function ended({ prefix, hits, answers = 200, at = 0 }) {
  const [cacheReadTokens, cacheWriteTokens] = [hits, 1 - hits].map((share) => share * prefix * answers);
  const usage = { inputTokens: 500 * answers, outputTokens: 100 * answers, cacheReadTokens, cacheWriteTokens };
  return { cached: true, since: iso(at), ending: { time: iso(at), answers, usage } };
}
const rare = Array.from({ length: 100 }, (_, at) =>
  ended({ prefix: 9000, hits: 0, answers: 1, at: -HOUR * (100 - at) }),
);

test.for([
  ['nothing is measured', [], 0, { cached: true, isTrial: true }],
  ['too little is measured', [ended({ prefix: 9000, hits: 0, answers: 99 })], 0, { cached: true, isTrial: true }],
  ['the cache is found', [ended({ prefix: 9000, hits: 0.98 })], 99 * HOUR, { cached: true, isTrial: false }],
  ['a short prefix is missed', [ended({ prefix: 600, hits: 0.3 })], 0, { cached: false, isTrial: false }],
  ['a long prefix is missed', [ended({ prefix: 9000, hits: 0.3 })], 0, { realTime: expect.stringContaining('30%') }],
  ['that was hours ago', [ended({ prefix: 9000, hits: 0.3 })], 6 * HOUR, { cached: true, isTrial: true }],
  ['items are so rare that real time would miss too', rare, 0, { cached: false, isTrial: false }],
])('the plan when %s', ([, batches, now, plan]) => {
  for (const model of ['claude-sonnet-5', 'unpriced']) {
    expect(choosePlan(definePipeline({ ...batched('p'), model }), batches, now)).toEqual(plan);
  }
});
