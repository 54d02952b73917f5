import { expect, test } from 'vitest';
import { callsOf, defineExecutor, definePipeline } from '../../app/index.ts';
import { UsageError } from '../../src/core/errors.ts';
import { PIPELINE_OPTIONS, SOURCE_OPTIONS, TOOL_OPTIONS } from '../../src/core/pipeline/option-tables.ts';
import { refundTool, support } from '../support/support-pipeline.ts';

const base = support('p');
const pipelineWith = (changes) => definePipeline({ ...base, ...changes });
const sourceWith = (changes) => pipelineWith({ sources: [{ ...base.sources[0], ...changes }] });
const toolWith = (changes) => pipelineWith({ tools: () => [{ ...refundTool, ...changes }] });
const handlerWith = (changes) => defineExecutor(pipelineWith({}), { [refundTool.name]: { run() {}, ...changes } });

test.for([
  ['pipeline', PIPELINE_OPTIONS, pipelineWith],
  ['source', SOURCE_OPTIONS, sourceWith],
  ['tool', TOOL_OPTIONS, toolWith],
])('every option of a %s refuses values that no option takes, by name', ([, table, define]) => {
  for (const name of Object.keys(table)) {
    for (const value of [null, Number.NaN, Symbol('x'), [null], Promise.resolve('x'), new Map([['a', 1]])]) {
      expect(() => define({ [name]: value }), name).toThrow(UsageError);
      expect(() => define({ [name]: value }), name).toThrow(new RegExp(`${name}(\\[0\\])? must be`));
    }
  }
});

test.for([
  [
    () => pipelineWith({ model: ['a', 'b'] }),
    'model must be the name of one model, such as "claude-opus-5-5". It is a list',
  ],
  [() => pipelineWith({ name: 7 }), 'name must be made of letters'],
  [() => pipelineWith({ instructions: Promise.resolve('Decide.') }), 'It is a promise: await it'],
  [() => pipelineWith({ show: 'ticket_id' }), 'show must be a list'],
  [() => pipelineWith({ dailySpendCap: '50' }), 'dailySpendCap must be a number'],
  [() => pipelineWith({ hookTimeoutMs: 2 ** 31 }), 'at most 2147483647'],
  [() => pipelineWith({ prices: { m: { input: 1 } } }), 'prices.m: output is required'],
  [() => pipelineWith({ request: { temperature: 0 } }), 'request: "temperature" is not an option'],
  [() => pipelineWith({ group: { decider: 1 } }), 'group: decider must be text'],
  [() => pipelineWith({ client: {} }), 'client must be an SDK client'],
  [() => pipelineWith({ tools: () => [false] }), 'tool 1: give the options as an object'],
  [() => definePipeline(), 'give the options as an object'],
  [() => sourceWith({ topic: ['in'] }), 'source 1: topic must be'],
  [() => sourceWith({ principal: { id: 'a', scopes: 'refund' } }), 'principal must be { id, scopes }'],
  [() => toolWith({ defer: 'false' }), 'defer must be true or false'],
  [() => handlerWith({ retrySafe: 'no' }), 'retrySafe must be true or false'],
  [() => defineExecutor(pipelineWith({}), { [refundTool.name]: { run() {} } }, { group: ['g'] }), 'group must be'],
])('an option of the wrong type is explained: %#', ([define, message]) => {
  expect(define).toThrow(message);
});

test('a message does not quote text, which may be a secret', () => {
  expect(() => pipelineWith({ client: 'sk-secret' })).toThrow(/It is text of length 9\.$/);
});

test('a group that is left undefined keeps its default name', () => {
  expect(pipelineWith({ group: { decider: undefined } }).groups.decider).toBe('p.decider');
});

test('callsOf picks a tool’s calls by its name or its definition', () => {
  const history = ['look_up_order', 'refund_order', 'refund_order'].map((tool, input) => ({ tool, input }));
  for (const tool of ['refund_order', refundTool]) expect(callsOf(history, tool)).toEqual(history.slice(1));
  expect(() => callsOf(history, undefined)).toThrow('a tool or its name');
});
