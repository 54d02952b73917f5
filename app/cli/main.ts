#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { describeError, UsageError } from '../../src/core/errors.ts';
import { addApprovalCommands } from './commands/approvals.ts';
import { addAsyncApiCommand } from './commands/asyncapi.ts';
import { addConsoleCommand } from './commands/console.ts';
import { addAuthorCommands } from './commands/author.ts';
import { addControlCommands } from './commands/control.ts';
import { addDemoCommand } from './commands/demo.ts';
import { addDlqCommands } from './commands/dlq.ts';
import { addLocalCommands } from './commands/local.ts';
import { addOperatorCommands } from './commands/operator.ts';
import { addPublishCommand } from './commands/publish.ts';
import { addStatusCommand } from './commands/status.ts';
import { printable, remark, withExample } from './terminal.ts';

const { version, description } = createRequire(import.meta.url)('intentgate/package.json') as Record<string, string>;

const program = withExample(new Command('intentgate'), 'intentgate demo', 'intentgate dlq list pipeline.ts')
  .description(description as string)
  .version(version as string)
  .configureOutput({
    outputError: (text, write) =>
      write(
        `${printable(
          text
            .trim()
            .replaceAll('\n', ' ')
            .replace(/^error/, 'intentgate'),
        )} (see --help)\n`,
      ),
  });

// Command files hold only definitions. Each action imports what it needs, so that start-up stays quick.
addAuthorCommands(program.commandsGroup('For authors:'));
addDemoCommand(program);
addLocalCommands(program);
addAsyncApiCommand(program);
addOperatorCommands(program.commandsGroup('For operators:'));
addStatusCommand(program);
addPublishCommand(program.commandsGroup('For upstreams:'));
addDlqCommands(program.commandsGroup('For on-call staff:'));
addApprovalCommands(program);
addControlCommands(program);
addConsoleCommand(program);

function report(error: unknown): void {
  if (error instanceof UsageError) {
    remark(...error.message.split('\n').map((line) => `intentgate: ${line}`));
  } else if ((error as Error | undefined)?.name === 'AbortError') {
    process.exitCode = 130;
    return;
  } else {
    // The message of an unforeseen error may quote an item.
    const { error: kind, at = 'an unknown place' } = describeError(error);
    remark(
      `intentgate: unexpected ${kind} at ${at}. INTENTGATE_DEBUG=1 shows the whole error, which may quote item data.`,
    );
    if (process.env.INTENTGATE_DEBUG) console.error(error);
  }
  process.exitCode = 1;
}

process.stdout.on('error', () => process.exit());
process.on('uncaughtException', (error) => {
  report(error);
  process.exit();
});
await program.parseAsync().catch(report);
// A pipeline file may hold connections of its own open.
await Promise.all(
  [process.stdout, process.stderr].map((stream) => new Promise((flushed) => stream.write('', flushed))),
);
process.exit();
