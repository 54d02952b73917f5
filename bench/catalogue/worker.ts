// A decider in a process of its own, which tells its parent what it has used.
import { readFileSync } from 'node:fs';
import { run, type McpTool } from '../../app/index.ts';
import { cataloguePipeline } from './define.ts';

export interface Reading {
  cpuMs: number;
  calls: number;
}

const [name = '', file = ''] = process.argv.slice(2);
let calls = 0;
const report = () => {
  const { user, system } = process.cpuUsage();
  process.send?.({ cpuMs: (user + system) / 1000, calls } satisfies Reading);
};

const running = await run(cataloguePipeline(name, JSON.parse(readFileSync(file, 'utf8')) as McpTool[], () => calls++));
process.on('message', report);
process.on('disconnect', () => void running.stop().finally(() => process.exit()));
report();
