// Runs 900 real tool definitions through the check, the gate and two workers: npm run bench:catalogue -- FOLDER
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { print, printTable, remark } from '../app/terminal/index.ts';
import { checkPipeline, startStack } from '../app/testing.ts';
import { readBfcl } from './catalogue/bfcl.ts';
import { cataloguePipeline } from './catalogue/define.ts';
import { confirmedFlaw, judgeFidelity } from './catalogue/fidelity.ts';
import { runFleet } from './catalogue/fleet.ts';

const TOOLS = 900;
const ITEMS = 1000;

const [folder = ''] = process.argv.slice(2);
if (!['cases.jsonl', 'answers.jsonl'].every((file) => existsSync(join(folder, file)))) {
  remark('Give the folder that holds the cases.jsonl and answers.jsonl of BFCL. See docs/catalogues.md.');
  process.exit(1);
}
const bfcl = readBfcl(folder);
const byName = new Map(bfcl.tools.map((tool) => [tool.name, tool]));
const shortfalls: string[] = [];

const { refusals } = checkPipeline(cataloguePipeline('all', bfcl.tools));
const refused = new Map<string, string>();
for (const finding of refusals) {
  const tool = byName.get(finding.where.replace('tool ', ''));
  const flaw = tool && confirmedFlaw(tool.inputSchema, finding);
  if (flaw) refused.set(tool.name, flaw);
  else shortfalls.push(`Unconfirmed refusal: ${finding.where} at ${finding.path}: ${finding.message}`);
}
const passing = bfcl.tools.filter(({ name }) => !refused.has(name));
const flaws = [...refused.values()];
print(`Of ${bfcl.tools.length} distinct definitions, ${passing.length} pass the check. Refused:`);
printTable([...new Set(flaws)].map((flaw) => [flaws.filter((each) => each === flaw).length, flaw]));

const fidelity = judgeFidelity(cataloguePipeline('passing', passing), (name) => byName.get(name)?.answers ?? []);
shortfalls.push(...fidelity.faults);
print(
  '',
  `${fidelity.schemas} wire schemas and the gate, against Ajv on the originals: ${fidelity.allowed} allowed answers, ` +
    `${fidelity.forbidden} forbidden ones, ${fidelity.faults.length} faults.`,
  '',
);

const listed = passing.map(({ name, description, inputSchema }) => ({ name, description, inputSchema }));
const items = bfcl.items.slice(0, ITEMS);
const loads = [
  { title: '4 tools', tools: listed.slice(0, 4), deferredToolsCount: true },
  { title: `${TOOLS}, deferred count`, tools: listed.slice(0, TOOLS), deferredToolsCount: true },
  { title: `${TOOLS}, deferred free`, tools: listed.slice(0, TOOLS), deferredToolsCount: false },
];
const columns: Record<string, string | number>[] = [];
const stack = await startStack({ onProgress: remark });
try {
  for (const { title, ...load } of loads) {
    const { stats, first, again, ...run } = await runFleet(stack, { ...load, items });
    if (run.decisions !== items.length || run.deadLetters > 0)
      shortfalls.push(`${title}: not every item was accepted.`);
    if (stats.cacheWrites > run.workers) shortfalls.push(`${title}: a worker wrote the prefix twice.`);
    if (stats.cacheReads < 0.99 * stats.requests) shortfalls.push(`${title}: under 99% of requests read the cache.`);
    columns.push({
      '': title,
      decisions: run.decisions,
      'dead letters': run.deadLetters,
      'items by worker': first.callsByWorker.join(' + '),
      requests: stats.requests,
      'refused requests': stats.byStatus[400] ?? 0,
      'prefix writes': stats.cacheWrites,
      'cache reads, of all requests': `${((100 * stats.cacheReads) / stats.requests).toFixed(1)}%`,
      'grammar compiles': stats.grammarCompiles,
      'start-up, ms': Math.round(run.startMs),
      'start-up CPU, ms': Math.round(run.startCpuMs),
      'CPU an item, first pass, ms': first.cpuMsPerItem.toFixed(2),
      'CPU an item, second pass, ms': again.cpuMsPerItem.toFixed(2),
    });
  }
} finally {
  await stack.stop();
}
printTable(Object.keys(columns[0] ?? {}).map((row) => [row, ...columns.map((column) => String(column[row]))]));
print('', 'The model is the simulator: these figures are about the product, and say nothing of accuracy.');
remark(...shortfalls);
process.exitCode = shortfalls.length > 0 ? 1 : 0;
