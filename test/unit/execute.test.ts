import { Type } from '@sinclair/typebox';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { ToolError, Unavailable } from '../../src/core/errors.ts';
import { execute } from '../../src/core/execute/index.ts';
import { HookFailed } from '../../src/core/hooks.ts';
import { compileChecker } from '../../src/core/schema/checker.ts';

const TTL_MS = 3_600_000;
const input = compileChecker(Type.Object({ cents: Type.Integer() }), 'answer');
const result = compileChecker(Type.String(), 'data');

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/**
 * Executes one task. `runs`, `finds` and `undoes` script the handler's `run`, `reconcile` and `compensate`: an error is
 * thrown, a function is called, and anything else is returned. `events` lists what happened, in order.
 */
async function run({ effect = 'write', allow = () => true, runs = ['paid'], finds, undoes, ...given }) {
  const events = [];
  const scripted = (name, script) => {
    const left = [...script];
    return () => {
      events.push(name);
      const next = left.length > 1 ? left.shift() : left[0];
      if (next instanceof Error) throw next;
      return typeof next === 'function' ? next() : next;
    };
  };
  const handler = {
    run: scripted('run', runs),
    reconcile: finds && scripted('reconcile', finds),
    compensate: undoes && scripted('compensate', undoes),
    retrySafe: given.retrySafe,
    timeoutMs: 1000,
  };
  const tool = { definition: { name: 'refund', effect, allow }, input: () => input, result: () => result };
  const expiresAt = new Date(Date.now() + (given.expired ? -1 : TTL_MS)).toISOString();
  const intent = { effect, input: { cents: 5 }, expiresAt, ...given.intent };
  let starts = 0;
  const io = {
    history: [],
    hook: async (name, hook, args) => {
      try {
        return await hook(args);
      } catch (error) {
        throw new HookFailed(name, 'refund', error);
      }
    },
    claimEffect: async () => ({ undone: false, starts: [], running: false, ...given.state }),
    slot: async (prepare, call) => {
      await given.whileQueued?.();
      return (await prepare()) ? call() : undefined;
    },
    lookUp: (call) => call(),
    noteLateWrite: () => new AbortController().signal,
    start: async () => {
      events.push('start');
      await given.whileStarting?.();
      return `start${++starts}`;
    },
    takeBack: async () => void events.push('takeBack'),
    follow: async () => void events.push('follow'),
    backOff: async () => {
      events.push('wait');
      await given.whileWaiting?.();
    },
    threw: () => {},
  };
  const task = { intent, key: null, undoes: given.isUndo && { intentId: 'first', result: 'paid' } };
  const [settlement] = await Promise.all([
    execute(task, given.plan ?? { tool, handler }, io, given.replay),
    vi.runAllTimersAsync(),
  ]);
  return { settlement, events: events.join(' ') };
}

const crash = new Error('crash');
const down = new Unavailable();
const hangs = () => new Promise(() => {});
const late =
  (value, ms = 1500) =>
  () =>
    new Promise((resolve) => setTimeout(() => resolve(value), ms));
const aborts = () => late()().then(() => Promise.reject(crash));
const expire = () => vi.setSystemTime(Date.now() + 2 * TTL_MS);
const never = () => false;
const allowsOnce = () => vi.fn(never).mockReturnValueOnce(true);

const done = (rest?) => ({ done: { intentId: 'first', own: false, sameInput: true, result: 'earlier', ...rest } });
const started = (rest?) => ({ starts: [{ start: 'old', own: true, sameInput: true, ...rest }] });
const resolved = (resolution, rest?) => ({ resolution, doubts: ['old'], ...rest });

const PAID = { status: 'ok', result: 'paid' };
const FOUND = { status: 'ok', result: 'found' };
const error = (code, rest?) => ({ status: 'error', code, ...rest });
const inDoubt = (doubts, rest?) => ({ status: 'unknown', code: 'unknown', doubts, ...rest });

// Each row gives the situation, what is done, and how the task ends.
// prettier-ignore
test.for([
  ['a write records its start, then runs', {}, 'start run', { ...PAID, doubts: [] }],
  ['a read records no start', { effect: 'read' }, 'run', PAID],
  ['a tool that is not served is refused', { plan: error('unknown_tool') }, '', error('unknown_tool')],
  ['a bad input is refused', { intent: { input: {} } }, '', error('schema_invalid')],
  ['a write that claims to be a read is refused', { intent: { effect: 'read' } }, '', error('schema_invalid')],
  ['a forbidden call is refused', { allow: never }, '', error('unauthorized')],
  ['a failing allow hook refuses', { allow: () => Promise.reject(crash) }, '', error('hook_failed')],

  ['an expired intent is refused', { expired: true }, '', error('expired')],
  ['a replay does not expire', { expired: true, replay: { doubts: [] } }, 'start run', PAID],
  ['expiry while the start is recorded clears it', { whileStarting: expire }, 'start', error('expired', { cleared: ['start1'] })],

  ['its own finished write stands, though now forbidden', { state: done({ own: true }), allow: never }, '', { status: 'ok', result: 'earlier' }],
  ['another intent’s write makes it a duplicate', { state: done() }, '', { status: 'ok', result: 'earlier', duplicateOf: 'first' }],
  ['a forbidden call does not learn another’s result', { state: done(), allow: never }, '', error('unauthorized')],
  ['a finished write with another input conflicts', { state: done({ sameInput: false }) }, '', error('key_conflict')],
  ['a started write with another input conflicts', { state: started({ own: false, sameInput: false }) }, '', error('key_conflict')],
  ['a write that was undone conflicts', { state: { ...done(), undone: true } }, '', error('key_conflict')],

  ['a write in doubt does not run again', { state: started() }, '', inDoubt(['old'])],
  ['a refusal does not hide its own write in doubt', { state: started(), expired: true }, '', inDoubt(['old'])],
  ['a refusal stands beside another’s write in doubt', { state: started({ own: false }), allow: never }, '', error('unauthorized')],
  ['retrySafe runs a write in doubt again', { state: started(), retrySafe: true }, 'start run', PAID],
  ['retrySafe does not run beside a running handler', { state: { ...started(), running: true }, retrySafe: true }, '', inDoubt(['old'], { issues: [{ code: 'still_running' }] })],
  ['reconcile confirms a write in doubt', { state: started(), finds: ['found'] }, 'reconcile', FOUND],
  ['reconcile cannot clear a doubt', { state: started(), finds: [undefined] }, 'reconcile', inDoubt(['old'])],
  ['reconcile waits out an outage', { state: started(), finds: [down, 'found'] }, 'reconcile wait reconcile', FOUND],
  ['reconcile stops waiting at expiry', { state: started(), finds: [down], whileWaiting: expire }, 'reconcile wait reconcile', inDoubt(['old'])],
  ['a reconcile that crashes leaves the doubt', { state: started(), finds: [crash] }, 'reconcile', inDoubt(['old'])],
  ['reconcile is not asked without a doubt', { finds: ['found'] }, 'start run', PAID],

  ['resolved as done', { state: started(), replay: resolved('done') }, '', { status: 'ok' }],
  ['resolved as done, with a result', { state: started(), replay: resolved('done', { result: 'found' }) }, '', FOUND],
  ['resolved as done, with a bad result', { state: started(), replay: resolved('done', { result: 1 }) }, '', { status: 'unknown', code: 'result_invalid' }],
  ['resolved as not done', { state: started(), replay: resolved('not_done') }, 'start run', { ...PAID, cleared: ['old'] }],
  ['not done does not cover a later start', { state: started({ start: 'later' }), replay: resolved('not_done') }, '', inDoubt(['later'])],
  ['not done does not cover a running handler', { state: { ...started(), running: true }, replay: resolved('not_done') }, '', inDoubt(['old'], { cleared: [] })],
  ['not done does not override allow', { state: started(), replay: resolved('not_done'), allow: never }, '', error('unauthorized', { cleared: ['old'] })],

  ['ToolError means that nothing happened', { runs: [new ToolError('No such order')] }, 'start run', error('tool_failed', { message: 'No such order', cleared: ['start1'] })],
  ['Unavailable takes the start back and waits', { runs: [down, 'paid'] }, 'start run takeBack wait start run', { ...PAID, doubts: [] }],
  ['Unavailable uses up no runs', { effect: 'read', runs: [down, down, down, 'paid'] }, 'run wait run wait run wait run', PAID],
  ['permission is checked again after a wait', { runs: [down], allow: allowsOnce() }, 'start run takeBack wait', error('unauthorized')],
  ['permission is checked again after a long wait for a slot', { allow: allowsOnce(), whileQueued: () => vi.setSystemTime(Date.now() + 60_000) }, '', error('unauthorized')],
  ['an outage can outlast the intent', { runs: [down], whileWaiting: expire }, 'start run takeBack wait', error('expired')],
  ['any other error leaves a write in doubt', { runs: [crash] }, 'start run', inDoubt(['start1'])],
  ['reconcile confirms a write that threw', { runs: [crash], finds: ['found'] }, 'start run reconcile', FOUND],
  ['retrySafe runs three times at most', { runs: [crash], retrySafe: true }, 'start run wait start run wait start run', inDoubt(['start1', 'start2', 'start3'])],
  ['a read runs three times at most', { effect: 'read', runs: [crash] }, 'run wait run wait run', error('tool_failed')],
  ['a bad result of a read is an error', { effect: 'read', runs: [1] }, 'run', error('result_invalid')],
  ['a bad result of a write leaves it in doubt', { runs: [1] }, 'start run', { status: 'unknown', code: 'result_invalid', doubts: ['start1'] }],
  ['a result soon after the deadline counts', { runs: [late('paid')] }, 'start run', PAID],
  ['a ToolError after the deadline proves nothing', { runs: [() => late()().then(() => Promise.reject(new ToolError()))] }, 'start run', inDoubt(['start1'])],
  ['a write that overruns is waited for', { runs: [late('paid', 9500)] }, 'start run follow', PAID],
  ['but not beyond ten timeouts', { runs: [late('paid', 10_500)] }, 'start run follow', inDoubt(['start1'])],
  ['reconcile is asked until a write that timed out lands', { runs: [aborts], finds: [undefined, undefined, 'found'] }, 'start run reconcile reconcile reconcile', FOUND],
  ['a retrySafe write that timed out runs again at once', { runs: [aborts, 'paid'], retrySafe: true }, 'start run wait start run', PAID],
  ['a handler that never ends is followed, and not run again', { runs: [hangs], retrySafe: true }, 'start run follow', inDoubt(['start1'])],

  ['an undo compensates, though expired and forbidden', { isUndo: true, undoes: [1], expired: true, allow: never }, 'start compensate', { status: 'ok' }],
  ['an undo needs compensate', { isUndo: true }, '', error('no_compensation')],
  ['an undo is neither retried nor reconciled', { isUndo: true, undoes: [crash], retrySafe: true, finds: ['found'] }, 'start compensate', inDoubt(['start1'])],
])('%s', async ([, situation, events, settlement]) => {
  expect(await run(situation)).toMatchObject({ events, settlement });
});
