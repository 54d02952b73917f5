import type { Command } from 'commander';
import { withExample } from '../../terminal/index.ts';

export function addStatusCommand(program: Command): void {
  withExample(program.command('status'), 'intentgate status pipeline.ts', 'intentgate status pipeline.ts --watch')
    .summary('show lag, rates, holds, spend and why work waits')
    .description('Shows each stage with its lag and rate, the open holds, today’s spend and the live workers.')
    .argument('<file>', 'the pipeline')
    .option('--watch', 'show it again every two seconds, until Ctrl-C')
    .option('--json', 'print JSON; with --watch, one line each time')
    .action(async (file: string, options: { watch?: true; json?: true }) => {
      await (await import('../actions/status-report.ts')).showStatus(file, options);
    });
}
