#!/usr/bin/env node
import { describeError } from '../../src/adapters/describe-error.ts';
import { UsageError } from '../../src/core/errors.ts';
import { createProgram } from './program.ts';
import { remark } from '../terminal/index.ts';

function report(error: unknown): void {
  if (error instanceof UsageError) {
    remark(...error.message.split('\n').map((line) => `intentgate: ${line}`));
  } else if ((error as Error | undefined)?.name === 'AbortError') {
    process.exitCode = 130;
    return;
  } else {
    // An unexpected error's message may quote an item, so only its type and location are reported.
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
await createProgram().parseAsync().catch(report);
// Flush the output and exit explicitly, because a pipeline file may have opened connections that keep Node running.
await Promise.all(
  [process.stdout, process.stderr].map((stream) => new Promise((flushed) => stream.write('', flushed))),
);
process.exit();
