// The process that runs one version of the project for `intentgate dev`.

import { on } from 'node:events';
import { UsageError } from '../../src/core/errors.ts';
import { loadProject } from './project.ts';
import type { FromVersion, ToVersion } from './protocol.ts';
import { serve } from './serve.ts';

const tell = (message: FromVersion) => new Promise((sent) => process.send?.(message, undefined, {}, sent));

/** Unlike a worker, this shows an unexpected error whole, because only the project's author is reading. */
async function fail(error: unknown): Promise<never> {
  const message = error instanceof UsageError ? error.message : String((error as Error | undefined)?.stack ?? error);
  await tell({ kind: 'failed', message });
  process.exit(1);
}

// Ctrl-C reaches this process too, but the parent decides the order in which things stop.
process.on('SIGINT', () => {});
process.on('disconnect', () => process.exit());
process.on('uncaughtException', (error) => void fail(error));

const messages = on(process, 'message');
const next = async <Kind>() => ((await messages.next()).value as [Extract<ToVersion, { kind: Kind }>])[0];
try {
  const { session } = await next<'load'>();
  const project = await loadProject(session);
  await tell({ kind: 'loaded', files: project.files });
  const { shown } = await next<'start'>();
  await serve(project, session, {
    shown,
    onShown: (offsets) => tell({ kind: 'shown', shown: offsets }),
    onRunning: (url) => tell({ kind: 'running', url }),
    stopped: next<'stop'>(),
  });
  process.exit();
} catch (error) {
  await fail(error);
}
