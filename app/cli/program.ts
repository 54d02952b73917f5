import { Command } from 'commander';
import { manifest } from '../project/package.ts';
import { printable } from '../wording/index.ts';
import { addApprovalCommands } from './commands/approvals.ts';
import { addAsyncApiCommand } from './commands/asyncapi.ts';
import { addConsoleCommand } from './commands/console.ts';
import { addAuthorCommands } from './commands/author.ts';
import { addControlCommands } from './commands/control.ts';
import { addDemoCommand } from './commands/demo.ts';
import { addDevCommand } from './commands/dev.ts';
import { addDlqCommands } from './commands/dlq.ts';
import { addLocalCommands } from './commands/local.ts';
import { addOperatorCommands } from './commands/operator.ts';
import { addPublishCommand } from './commands/publish.ts';
import { addStoryCommands } from './commands/story.ts';
import { withExample } from '../terminal/index.ts';

function outputError(text: string, write: (text: string) => void): void {
  const line = text.trim().replaceAll('\n', ' ');
  write(`${printable(line.replace(/^error/, 'intentgate'))} (see --help)\n`);
}

export function createProgram(): Command {
  const program = withExample(new Command('intentgate'), 'intentgate demo', 'intentgate dlq list pipeline.ts')
    .description(manifest.description)
    .version(manifest.version)
    .configureOutput({ outputError });

  // Command files hold only definitions. Each action imports what it needs, so that start-up stays quick.
  addAuthorCommands(program.commandsGroup('For authors:'));
  addDevCommand(program);
  addDemoCommand(program);
  addLocalCommands(program);
  addAsyncApiCommand(program);
  addOperatorCommands(program.commandsGroup('For operators:'));
  addPublishCommand(program.commandsGroup('For upstreams:'));
  addDlqCommands(program.commandsGroup('For on-call staff:'));
  addApprovalCommands(program);
  addStoryCommands(program);
  addControlCommands(program);
  addConsoleCommand(program);
  return program;
}
