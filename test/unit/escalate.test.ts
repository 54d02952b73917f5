import { describe, expect, test } from 'vitest';
import { tryPipeline } from '../../app/testing.ts';
import { checkPipeline } from '../../src/core/check/index.ts';
import { definePipeline } from '../../src/core/pipeline/index.ts';
import { reply } from '../../testing/simulator/index.ts';
import { callMode, converseMode, refund, refundCall, support, ticket } from '../support/support-pipeline.ts';

const [CHEAP, STRONG] = ['claude-haiku-5-5', 'claude-opus-5-5'];
const unsure = refund(500, { reason: 'unsure' });
const when = ({ decision }) => decision.reason === 'unsure';
const define = (changes) =>
  definePipeline({ ...support('p'), model: CHEAP, escalate: { model: STRONG, when }, ...changes });

/** Gives the item's outcome, and for each request its model and how many earlier answers it had. */
async function tried(cheap, strong = () => reply.decision(refund()), changes = {}) {
  const asked = [];
  const script = (request) => {
    asked.push(`${request.body.model === CHEAP ? 'cheap' : 'strong'} ${request.turn}`);
    return request.body.model === CHEAP ? cheap(request) : strong(request);
  };
  const results = changes.mode === 'converse' ? { refund_order: () => ({ refund_id: 'R1' }) } : undefined;
  const { items } = await tryPipeline(define(changes), [ticket(1)], { script, results });
  return { ...items[0], asked };
}

describe('an item', () => {
  const bad = () => reply.text('{');

  // prettier-ignore
  test.for([
    ['stays with the first model while when says no', [() => reply.decision(refund())], { outcome: 'accepted', asked: ['cheap 0'] }],
    ['is asked afresh when it says yes, and only once', [() => reply.decision(unsure), () => reply.decision(unsure)], { outcome: 'accepted', asked: ['cheap 0', 'strong 0'] }],
    ['is asked afresh once the attempts are spent', [bad], { outcome: 'corrected', asked: ['cheap 0', 'cheap 1', 'cheap 2', 'strong 0'] }],
    ['gets as many attempts again', [bad, bad, { attempts: 2 }], { code: 'malformed', asked: ['cheap 0', 'cheap 1', 'strong 0', 'strong 1'] }],
    ['escalates in place of a review', [() => reply.decision({ ...unsure, action: 'review' })], { outcome: 'accepted', asked: ['cheap 0', 'strong 0'] }],
    ['never escalates a refusal', [() => reply.refusal('cyber')], { code: 'refused', issues: [{ code: 'cyber' }], cost: 0, asked: ['cheap 0'] }],
    ['never escalates a forbidden call, whatever when says', [() => reply.decision({ ...unsure, cents: 2_000_000 })], { code: 'unauthorized', asked: ['cheap 0'] }],
    ['is judged by its calls if there is no decision', [() => reply.calls(refundCall('O1', 9000)), () => reply.calls(refundCall('O1')), { ...callMode, escalate: { model: STRONG, when: ({ calls }) => calls[0].input.cents > 1000 } }], { outcome: 'accepted', asked: ['cheap 0', 'strong 0'] }],
    ['keeps its earlier turns, and then its model, in a conversation', [({ turn }) => (turn === 0 ? reply.calls(refundCall('O1')) : reply.decision(unsure)), ({ turn }) => (turn === 1 ? reply.calls(refundCall('O1')) : reply.decision(refund())), { ...converseMode, decision: support('').decision }], { outcome: 'accepted', asked: ['cheap 0', 'cheap 1', 'strong 1', 'strong 2'] }],
  ])('%s', async ([, [cheap, strong, changes], expected]) => {
    expect(await tried(cheap, strong, changes)).toMatchObject(expected);
  });
});

test('a further model takes the pipeline’s client and geography, and none of its other options', () => {
  const client = { messages: { create() {}, batches: {} } };
  const request = { inferenceGeo: 'us', serviceTier: 'standard_only', effort: 'low' };
  const { models, contract } = define({
    client,
    request,
    fallback: { model: STRONG, request: { inferenceGeo: null } },
  });
  expect(models.model.prefix()).toMatchObject({ inference_geo: 'us', service_tier: 'standard_only' });
  expect(models.escalate).toMatchObject({ client, request: { inferenceGeo: 'us' } });
  expect(models.escalate.prefix().output_config.effort).toBeUndefined();
  expect(models.fallback.prefix()).not.toHaveProperty('inference_geo');
  expect(contract()).toBe(define({ request: { effort: 'low' } }).contract());
});

test('try with the simulator does not use a further model’s own client', async () => {
  const client = { messages: { create: () => expect.fail('The real client was used.') } };
  const escalate = { model: 'us.anthropic.claude-opus-5-5-v1:0', client, when };
  expect(await tried(() => reply.decision(unsure), undefined, { escalate })).toMatchObject({
    asked: ['cheap 0', 'strong 0'],
  });
});

const cloud = { messages: { create() {} } };

test.for([
  ['escalate.request.thinking', { escalate: { model: STRONG, request: { thinking: { type: 'disabled' } } } }],
  ['fallback.request.inferenceGeo', { request: { inferenceGeo: 'us' }, fallback: { model: 'claude-haiku-4-5' } }],
  ['fallback.request.inferenceGeo', { request: { inferenceGeo: 'us' }, fallback: { model: STRONG, client: cloud } }],
  ['maxTokens', { maxTokens: 100_000, fallback: { model: 'claude-haiku-4-5' } }],
  ['dailySpendCap', { dailySpendCap: 5, fallback: { model: 'claude-next' } }],
  ['dailySpendCap', { dailySpendCap: 5, model: 'my-alias', client: cloud }],
  ['request.betas', { compliance: 'hipaa', request: { betas: ['new-2026-10-08'] } }],
  ['request.effort', { request: { thinking: { type: 'disabled' }, effort: 'max' } }],
])('check refuses %s: %#', ([where, changes]) => {
  expect(checkPipeline(define(changes)).refusals).toMatchObject([{ where }]);
});

test.for([
  [{ escalate: { when } }, 'model is required'],
  [{ fallback: { model: STRONG, afterMs: '30s' } }, 'afterMs must be'],
  [{ request: { betas: ['one,\r\nx-api-key: two'] } }, 'betas[0] must be'],
])('a mistake in a model’s options is named: %#', ([changes, message]) => {
  expect(() => define(changes)).toThrow(message);
});
