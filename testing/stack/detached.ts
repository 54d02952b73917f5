import { existsSync, linkSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { UsageError } from '../../src/core/errors.ts';
import { cacheDir } from './cache.ts';
import { givenServices, silentService } from './settings.ts';
import { isComplete, startMissing, type StackInfo, type StackOptions } from './stack.ts';
import { sweep, Workspace } from './workspace.ts';

export interface StateOptions {
  /** The folder for the state file and the servers' data. Each folder has one stack. Default: the cache folder. */
  stateDir?: string;
}

interface State extends StackInfo {
  workspace: string;
}

/** Starts a stack that outlives this process, or gives the one that is already up. */
export async function stackUp(options: StackOptions & StateOptions = {}): Promise<StackInfo> {
  const { stateDir = cacheDir() } = options;
  const given = await givenServices(options.env ?? process.env);
  const state = readState(stateDir);
  if (state && !(await silentService(state.env))) return { env: { ...state.env, ...given }, kind: state.kind };
  if (isComplete(given)) return { env: given, kind: 'external' };
  if (state) await forget(stateDir, state);

  const workspace = new Workspace(stateDir);
  const started = await startMissing(workspace, given, options);
  try {
    // Linking the finished file is atomic, and fails if a concurrent call has already created the state file.
    const draft = join(workspace.dir, 'state.json');
    writeFileSync(draft, JSON.stringify({ ...started, workspace: workspace.name } satisfies State), { mode: 0o600 });
    linkSync(draft, stateFile(stateDir));
  } catch (error) {
    await workspace.clear();
    if (existsSync(stateFile(stateDir))) return stackUp(options);
    throw error;
  }
  workspace.keep();
  return started;
}

/** Ends what `stackUp` started and removes its data. Resolves to whether there was a stack. */
export async function stackDown({ stateDir = cacheDir() }: StateOptions = {}): Promise<boolean> {
  const state = readState(stateDir);
  if (state) await forget(stateDir, state);
  return state !== undefined;
}

async function forget(stateDir: string, state: State): Promise<void> {
  await sweep(resolve(stateDir, state.workspace));
  // A concurrent call may have brought up another stack meanwhile.
  if (readState(stateDir)?.workspace === state.workspace) rmSync(stateFile(stateDir), { force: true });
}

function stateFile(stateDir: string): string {
  return join(stateDir, 'stack.json');
}

function readState(stateDir: string): State | undefined {
  const file = stateFile(stateDir);
  if (!existsSync(file)) return undefined;
  try {
    const state = JSON.parse(readFileSync(file, 'utf8')) as State;
    // The name is checked strictly, because it decides which folder is removed and which processes are ended.
    if (/^intentgate-[0-9a-f]{16}$/.test(state.workspace) && isComplete(state.env)) return state;
  } catch {
    // Reported below.
  }
  throw new UsageError(`${file} is damaged. End the servers that it was written for, then remove it.`);
}
