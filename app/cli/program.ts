import { createRequire } from 'node:module';
import { Command } from 'commander';
import { printable } from '../wording/index.ts';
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
import { withExample } from '../terminal/index.ts';

const { version, description } = createRequire(import.meta.url)('intentgate/package.json') as Record<string, string>;

export function createProgram(): Command {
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
  return program;
}
