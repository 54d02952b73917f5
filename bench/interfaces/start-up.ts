import { figure } from '../harness/figures.ts';
import type { Command } from '../harness/processes.ts';
import { cell, cli, medianOf, REFUNDS, subject, time, type Part, type Table } from './setting.ts';

const RUNS = 7;

export const startUp: Part = async (setting) => {
  const env = { ...setting.env, PIPELINE_NAME: 'empty' };
  await time(cli('setup', REFUNDS), env);
  const table: Table = [['START-UP AND CHECK', `MEDIAN OF ${RUNS}`]];
  async function row(name: string, command: Command, extra = {}): Promise<void> {
    table.push([name, cell(await medianOf(RUNS, command, { ...env, ...extra }))]);
  }
  await row('floor: node, with nothing to run', [process.execPath, '-e', '0']);
  await row('--help', cli('--help'));
  await row('check, 1 tool', cli('check', REFUNDS));
  // Compiled files are cached in TMPDIR, so nothing is cached if that is no folder.
  await row('check, 1 tool, the file never seen before', cli('check', REFUNDS), { TMPDIR: '/dev/null' });
  for (const tools of [100, 1000]) {
    await row(`check, ${figure(tools)} tools`, cli('check', subject('catalogue')), { TOOLS: String(tools) });
  }
  await row('status', cli('status', REFUNDS));
  return table;
};
