// What items cost, by the simulator's billing at list prices: npm run bench:cost [-- SCENARIO... --release FOLDER]
import assert from 'node:assert/strict';
import { cpus, totalmem } from 'node:os';
import { parseArgs } from 'node:util';
import { startStack, testKeys } from 'intentgate/testing';
import { print, printTable } from '../app/terminal/index.ts';
import { backlog, hitRates } from './cost/backlog.ts';
import { loadBuilds, type Scenario } from './cost/builds.ts';
import { callCpu } from './cost/call-cpu.ts';
import { conversations } from './cost/conversations.ts';
import { escalation, outage, slowAnswers } from './cost/models.ts';

const SCENARIOS: Record<string, Scenario> = {
  conversations,
  escalation,
  outage,
  slow: slowAnswers,
  cpu: callCpu,
  backlog,
  'hit-rates': hitRates,
};

const { values, positionals } = parseArgs({ options: { release: { type: 'string' } }, allowPositionals: true });
const scenarios = (positionals.length > 0 ? positionals : Object.keys(SCENARIOS)).map((name) => {
  assert(SCENARIOS[name], `There is no scenario ${name}. Choose from ${Object.keys(SCENARIOS).join(', ')}.`);
  return SCENARIOS[name];
});
const builds = await loadBuilds(values.release);
const stack = await startStack();
const env = { PATH: process.env.PATH, ...stack.env, INTENTGATE_KEYS: testKeys(), INTENTGATE_LOG: 'error' };

print(
  `${cpus().length} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`,
);
for (const scenario of scenarios) {
  for (const table of await scenario(env, builds)) {
    print('');
    printTable(table);
  }
}
await stack.stop();
