import { existsSync, lstatSync, rmSync, symlinkSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { sweep, Workspace } from './workspace.ts';

export function cacheDir(): string {
  return resolve(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'intentgate');
}

/**
 * Returns the folder of a cache entry, which `fill` creates on first use. Each process fills its own workspace, and the
 * first to finish links it under the entry's name. So no process sees a partial entry, and no lock is needed. The
 * folder is linked rather than renamed because a conda environment breaks when it is moved.
 */
export async function cached(name: string, fill: (workspace: Workspace) => Promise<void>): Promise<string> {
  const entry = join(cacheDir(), name);
  // Remove the link if the folder that it points to has been deleted.
  if (lstatSync(entry, { throwIfNoEntry: false }) && !existsSync(entry)) rmSync(entry, { force: true });
  if (existsSync(entry)) return entry;

  const workspace = new Workspace(cacheDir());
  await workspace.clearOnFailure(() => fill(workspace));
  workspace.keep();
  try {
    symlinkSync(workspace.dir, entry, 'junction');
  } catch (error) {
    await sweep(workspace.dir);
    if (!existsSync(entry)) throw error;
  }
  return entry;
}
