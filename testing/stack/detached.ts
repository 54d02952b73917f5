import { hash } from 'node:crypto';
import { existsSync, linkSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { UsageError } from '../../src/core/errors.ts';
import { cacheDir } from './cache.ts';
import { givenServices, silentService } from './settings.ts';
import { isComplete, startMissing, type StackInfo, type StackOptions } from './stack.ts';
import { sweep, Workspace } from './workspace.ts';

export interface StateOptions {
  /** The folder for the state files and the servers' data. Default: the cache folder. */
  stateDir?: string;
  /** The path of a project. Each project has a stack of its own. */
  project?: string;
}

interface State extends StackInfo {
  workspace: string;
}

/** Starts a stack that outlives this process, or gives the one that is already up. */
export async function stackUp(options: StackOptions & StateOptions = {}): Promise<StackInfo> {
  const file = stateFile(options);
  const given = await givenServices(options.env ?? process.env);
  const state = readState(file);
  if (state && !(await silentService(state.env))) return { env: { ...state.env, ...given }, kind: state.kind };
  if (isComplete(given)) return { env: given, kind: 'external' };
  if (state) await forget(file, state);

  const workspace = new Workspace(dirname(file));
  const started = await startMissing(workspace, given, options);
  try {
    // Linking the finished file is atomic, and fails if a concurrent call has already created the state file.
    const draft = join(workspace.dir, 'state.json');
    writeFileSync(draft, JSON.stringify({ ...started, workspace: workspace.name } satisfies State), { mode: 0o600 });
    linkSync(draft, file);
  } catch (error) {
    await workspace.clear();
    if (existsSync(file)) return stackUp(options);
    throw error;
  }
  workspace.keep();
  return started;
}

/** Ends what `stackUp` started for a project, or for all, and removes its data. Resolves to whether there was any. */
export async function stackDown(options: StateOptions & { all?: boolean } = {}): Promise<boolean> {
  const own = stateFile(options);
  let found = false;
  for (const file of options.all ? stateFilesIn(dirname(own)) : [own]) {
    const state = readState(file);
    if (state) await forget(file, state);
    found ||= state !== undefined;
  }
  return found;
}

async function forget(file: string, state: State): Promise<void> {
  await sweep(resolve(dirname(file), state.workspace));
  // A concurrent call may have brought up another stack meanwhile.
  if (readState(file)?.workspace === state.workspace) rmSync(file, { force: true });
}

function stateFile({ stateDir = cacheDir(), project }: StateOptions): string {
  return join(stateDir, project ? `stack-${hash('sha256', project).slice(0, 16)}.json` : 'stack.json');
}

function stateFilesIn(stateDir: string): string[] {
  const names = existsSync(stateDir) ? readdirSync(stateDir) : [];
  return names.filter((name) => /^stack[-\da-f]*\.json$/.test(name)).map((name) => join(stateDir, name));
}

function readState(file: string): State | undefined {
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
