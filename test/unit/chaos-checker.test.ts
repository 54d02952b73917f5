import { describe, expect, test } from 'vitest';
import { patched } from '../chaos/build.ts';
import { check } from '../chaos/checker/index.ts';
import { findMarker } from '../chaos/checker/leaks.ts';
import { CUSTOMER_MAX, MARKER, workload } from '../chaos/workload.ts';

const time = (ms) => new Date(ms).toISOString();
const call = (ref, cents = 500) => ({ tool: 'pay', input: { ref, cents, note: 'n' } });
const origin = (offset) => ({ partition: 0, offset: String(offset) });

/** Items a and b share a key and are paid; c waits for approval; the last record is unreadable. */
function soundRun() {
  const item = (id, kind = 'plain') => ({ id, kind, text: 't', calls: [{ tool: 'pay', ref: `${id}/0` }] });
  const about = (id) => ({ itemId: id, itemRef: `ref-${id}`, time: time(100_000), step: 0, turnHash: 'h' });
  const done = ['a', 'b'];
  return {
    items: [item('a'), item('b'), item('c', 'approval'), '{'],
    intents: done.map((id) => ({
      ...about(id),
      id: `i-${id}`,
      turn: 0,
      index: 0,
      effect: 'write',
      ...call(`${id}/0`),
    })),
    results: done.map((id) => ({ ...about(id), id: `r-${id}`, intentId: `i-${id}`, status: 'ok' })),
    decisions: done.map((id) => ({ ...about(id), id: `d-${id}`, turn: 0, intents: [`i-${id}`] })),
    approvals: [{ id: 'h-c', stage: 'decider', code: 'needs_approval', fingerprint: 'f', step: 0, origin: origin(2) }],
    deadLetters: [{ id: 'h-bad', stage: 'decider', code: 'item_unreadable', origin: origin(3) }],
    verdicts: [],
    digests: [],
    paid: [call('a/0'), call('b/0'), call('c/0', 20_000)].map((each) => ({
      worker: 'decider-0',
      itemId: each.input.ref[0],
      question: '0',
      from: 50_000,
      to: 50_100,
      calls: [each],
    })),
    effects: done.map((id) => ({ ...call(`${id}/0`), intentId: `i-${id}`, at: 102_000 })),
    reversals: [],
    stalls: [],
    chargedInRedis: [],
    harms: [],
    concurrency: 1,
    openInRedis: ['h-c', 'h-bad'],
    leaks: [],
    complaints: [],
  };
}

function reportOn(change) {
  const run = soundRun();
  change(run);
  const toRaw = (record, offset) => {
    const value = typeof record === 'string' ? record : JSON.stringify(record);
    return { partition: 0, offset, at: 101_000, key: 'k', value, headers: '' };
  };
  const uses = ['items', 'intents', 'results', 'decisions', 'approvals', 'deadLetters', 'verdicts', 'digests'];
  return check({ ...run, topics: Object.fromEntries(uses.map((use) => [use, run[use].map(toRaw)])) });
}

const broken = ({ violations }) => Object.keys(violations).filter((name) => violations[name].length > 0);

function askAgain(run, ...places) {
  for (const place of places) run.paid.push({ ...run.paid[place], worker: 'decider-1', from: 90_000, to: 90_100 });
}
const harm = (what, from, worker?) => ({ what, worker, from, to: from + 10 });

function release(run, ...actions) {
  run.verdicts.push(...actions.map((action) => ({ id: action, holdId: 'h-c', action })));
  run.openInRedis = ['h-bad'];
  const about = { itemId: 'c', step: 1, resolves: 'h-c' };
  run.intents.unshift({ ...run.intents[0], ...about, id: 'i-c', ...call('c/0', 20_000), approval: { holdId: 'h-c' } });
  run.results.push({ ...run.results[0], id: 'r-c', intentId: 'i-c' });
  run.decisions.push({ ...about, id: 'd-c', intents: ['i-c'] });
  run.effects.unshift({ ...call('c/0', 20_000), intentId: 'i-c' });
}

function holdIntent(run, code) {
  const intent = { id: 'i-a', idempotencyKey: 'key' };
  run.results.push({ id: 's', intentId: 'i-a', status: 'started', idempotencyKey: 'key', time: time(100_000) });
  run.deadLetters.push({ id: 'h-a', stage: 'executor', code, intent, time: time(105_000), origin: origin(0) });
  run.openInRedis.push('h-a');
}

const secondDecision = (run) => run.decisions.push({ ...run.decisions[0], time: time(100_500) });

/** Items a and b are one customer's, and ask for these amounts. */
function limit(run, ...amounts) {
  for (const [place, cents] of amounts.entries()) {
    Object.assign(run.items[place], { customer: 'ann', cents });
    for (const each of [run.intents[place], run.effects[place], run.paid[place].calls[0]]) each.input.cents = cents;
  }
  run.chargedInRedis = [amounts[0] + amounts[1]];
}

/** Copies of an item, so that no record is missing, for customers who got nothing. */
function idleCustomers(run) {
  const copy = (_, index) => ({ ...run.items[0], customer: `c${index}`, calls: [{ tool: 'pay', ref: `c${index}` }] });
  run.items.push(...Array.from({ length: 99 }, copy));
}

function undo(run, asked, reversed) {
  run.verdicts.push({ action: 'undo', intents: asked });
  run.reversals = reversed.map((intentId) => ({ intentId }));
}
const UNDOS = 'Undos lost, repeated or out of order';

const stall = (run, facts) => run.stalls.push({ what: 'tool', stuck: [], others: ['a/0'], to: 103_000, ...facts });

describe('the fault suite’s checker', () => {
  test.each([
    ['a sound run', () => {}],
    ['a record that is on its topic twice', (run) => run.intents.push(run.intents[0])],
    ['a duplicate item', (run) => run.items.push(run.items[0])],
    ['an approved item that steps out of line', (run) => release(run, 'approve', 'reject')],
    ['a limit that is used up', (run) => limit(run, 1, CUSTOMER_MAX - 1)],
    ['an undo', (run) => undo(run, ['i-b', 'i-a'], ['i-b', 'i-a'])],
    ['a write beside a stuck tool', (run) => stall(run, {})],
  ])('passes %s', (_, change) => expect(broken(reportOn(change))).toEqual([]));

  test.each([
    ['an item with no outcome', 'Lost', (run) => run.decisions.pop()],
    ['a bad record with no dead letter', 'Lost', (run) => run.items.push('[')],
    ['an id reused unnoticed', 'Lost', (run) => run.items.push({ ...run.items[0], text: 'other' })],
    ['a decision without its intent', 'Lost', (run) => (run.intents.pop(), run.effects.pop())],
    ['an intent with no result', 'Lost', (run) => run.results.pop()],
    ['an ok that the target never saw', 'Lost', (run) => run.effects.pop()],
    ['a failure with no dead letter', 'Lost', (run) => Object.assign(run.results[0], { status: 'error', holdId: 'x' })],
    [
      'an approval that nothing came of',
      'Lost',
      (run) => (run.verdicts.push({ holdId: 'h-c', action: 'approve' }), run.openInRedis.shift()),
    ],
    ['an intent that the model never proposed', 'Unchecked intents', (run) => (run.paid[0].calls = [call('a/0', 501)])],
    ['a sound call beside a bad one', 'Unchecked intents', (run) => run.paid[0].calls.push(call('stranger'))],
    ['an approval after a rejection', 'Unchecked intents', (run) => release(run, 'reject', 'approve')],
    ['an effect unlike its intent', 'Unchecked intents', (run) => (run.effects[0].input.cents = 1)],
    ['an effect twice', 'Effects twice', (run) => run.effects.push(run.effects[1])],
    ['an effect of another answer', 'Effects against the first decision', (run) => (run.decisions[0].turnHash = 'x')],
    [
      'an effect of an item that was declined',
      'Effects against the first decision',
      (run) => (run.decisions[0].intents = []),
    ],
    ['an undo that nothing came of', UNDOS, (run) => undo(run, ['i-a'], [])],
    ['a write undone twice', UNDOS, (run) => undo(run, ['i-a'], ['i-a', 'i-a'])],
    ['a write undone unasked', UNDOS, (run) => undo(run, [], ['i-a'])],
    ['writes undone first first', UNDOS, (run) => undo(run, ['i-b', 'i-a'], ['i-a', 'i-b'])],
    ['a write that waited for a stuck tool', 'Others kept waiting', (run) => stall(run, { to: 101_500 })],
    ['a tool that was not stuck', 'Others kept waiting', (run) => stall(run, { stuck: ['b/0'] })],
    ['a cent too many', 'Limits passed', (run) => limit(run, 1, CUSTOMER_MAX)],
    ['a write charged twice', 'Limits miscounted', (run) => (limit(run, 1, CUSTOMER_MAX - 1), run.chargedInRedis[0]++)],
    ['room that was not used', 'Limits miscounted', (run) => (limit(run, 1, CUSTOMER_MAX - 1), idleCustomers(run))],
    ['a marker in a digest', 'Leaks', (run) => run.digests.push(MARKER)],
    ['a second value', 'Same id, another value', secondDecision],
    [
      'a second value for what was on its topic when Redis lost data',
      'Same id, another value',
      (run) => (secondDecision(run), run.harms.push(harm('redis lost', 102_000))),
    ],
    ['a repeat with no fault', 'Repeated calls without a cause', (run) => askAgain(run, 0)],
    [
      'a repeat of an answer from long before a kill',
      'Repeated calls without a cause',
      (run) => (askAgain(run, 0), run.harms.push(harm('kill', 60_000, 'decider-0'))),
    ],
    [
      'a repeat when another worker was killed',
      'Repeated calls without a cause',
      (run) => (askAgain(run, 0), run.harms.push(harm('kill', 50_050, 'decider-7'))),
    ],
    [
      'more repeats for a kill than calls in flight',
      'Repeated calls without a cause',
      (run) => (askAgain(run, 0, 1), run.harms.push(harm('kill', 50_050, 'decider-0'))),
    ],
    ['intents the wrong way round', 'Intents out of order', (run) => run.intents.reverse()],
    ['effects the wrong way round', 'Effects out of order', (run) => run.effects.reverse()],
    ['a marker in a hold', 'Leaks', (run) => (run.deadLetters[0].preview = `${MARKER}-text`)],
    ['a hold that the item did not earn', 'Dead letters from an outage', (run) => holdIntent(run, 'hook_failed')],
    ['a doubt that no fault accounts for', 'Dead letters from an outage', (run) => holdIntent(run, 'unknown')],
    [
      'the first record of an id refused in place of the second',
      'Dead letters from an outage',
      (run) => {
        run.items.push({ ...run.items[0], text: 'other' });
        run.deadLetters.push({ id: 'h-a', stage: 'decider', code: 'id_reused', origin: origin(0) });
        run.openInRedis.push('h-a');
      },
    ],
    ['an open hold that is not listed', 'Open holds not back', (run) => run.openInRedis.pop()],
    ['a closed hold that is listed', 'Open holds not back', (run) => run.verdicts.push({ holdId: 'h-bad' })],
  ])('finds %s', (_, violation, change) => expect(broken(reportOn(change))).toEqual([violation]));

  test.each([
    ['Repeated calls: kill -9', (run) => (askAgain(run, 0), run.harms.push(harm('kill', 50_050, 'decider-0')))],
    ['Repeated calls: SIGSTOP', (run) => (askAgain(run, 0), run.harms.push(harm('freeze', 50_050, 'decider-0')))],
    ['Repeated calls: Redis lost data', (run) => (askAgain(run, 0), run.harms.push(harm('redis lost', 70_000)))],
    ['Repeated calls: cut body', (run) => (askAgain(run, 0), Object.assign(run.paid[0], { cut: true, calls: [] }))],
    [
      'Writes in doubt',
      (run) => (holdIntent(run, 'unknown'), Object.assign(run.effects[0], { idempotencyKey: 'key', at: 105_000 })),
    ],
    ['Writes in doubt', (run) => (holdIntent(run, 'unknown'), run.harms.push(harm('kill', 100_010, 'executor-2')))],
    [
      'Second values after Redis lost data',
      (run) => (secondDecision(run), run.harms.push(harm('redis lost', 100_200))),
    ],
  ])('counts apart: %s', (cost, change) => {
    const report = reportOn(change);
    expect(broken(report)).toEqual([]);
    expect(report.costs[cost]).toBe(1);
  });

  test.each(['', 'a', 'ab'])('sees a marker through hex and base64, after "%s"', (before) => {
    const bytes = Buffer.from(`${before}${MARKER}`);
    for (const form of ['utf8', 'hex', 'base64url']) expect(findMarker('it', bytes.toString(form))).toHaveLength(1);
    expect(findMarker('it', bytes.subarray(0, 8))).toEqual([]);
  });
});

test('a seed always gives the same workload, and another seed another', () => {
  expect(workload(1, 50, 't')).toEqual(workload(1, 50, 't'));
  expect(workload(2, 50, 't')).not.toEqual(workload(1, 50, 't'));
});

test('a break must apply in exactly one place', () => {
  const patch = { file: 'f.js', find: 'a', replace: '$&' };
  expect(patched('cat', patch)).toBe('c$&t');
  for (const source of ['dog', 'aa']) expect(() => patched(source, patch)).toThrow('no longer applies');
});
