import { once } from 'node:events';
import { basename, dirname, relative, resolve, sep } from 'node:path';
import { watch } from 'chokidar';
import { remark } from '../terminal/index.ts';

/** Other files are watched only when named, because a handler may well write to them. */
const SOURCE = /\.([cm]?[jt]sx?|md)$|^(\.env|package\.json|tsconfig.*\.json)$/;
const NOT_SOURCE = /^(\.(?!env$).*|node_modules|coverage)$/;
/** Editors save in several steps, and a formatter may follow. */
const SETTLE_MS = 150;

/** Watches the source files in and below the current folder, and any others that it is given. */
export async function watchProject(given: readonly string[], onEdit: (file: string) => void) {
  const root = process.cwd();
  const named = new Set(given.map((path) => resolve(path)));
  const isNamed = (path: string): boolean => named.has(path) || (path !== dirname(path) && isNamed(dirname(path)));
  const watcher = watch([root, ...named], {
    ignoreInitial: true,
    ignorePermissionErrors: true,
    ignored(path, stats) {
      const full = resolve(path);
      if (named.has(full) || [...named].some((each) => each.startsWith(full + sep))) return false;
      if (full !== root && NOT_SOURCE.test(basename(full))) return true;
      return stats?.isFile() === true && !SOURCE.test(basename(full)) && !isNamed(full);
    },
  });
  let timer: NodeJS.Timeout | undefined;
  watcher.on('all', (event, path) => {
    if (event.endsWith('Dir')) return;
    clearTimeout(timer);
    timer = setTimeout(() => onEdit(relative(root, path)), SETTLE_MS);
  });
  await once(watcher, 'ready').catch(() => {});
  watcher.on('error', (error) => remark(`Some edits may be missed: ${(error as Error).message}`));
  return {
    /** Also watches these files, such as imports from outside the folder. */
    add(files: readonly string[]): void {
      const added = files.filter((file) => !named.has(file));
      for (const file of added) named.add(file);
      watcher.add(added.filter((file) => !file.startsWith(root + sep) || !SOURCE.test(basename(file))));
    },
    async close(): Promise<void> {
      clearTimeout(timer);
      await watcher.close();
    },
  };
}
