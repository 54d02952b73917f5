import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';

/** The nearest folder, from the current one upwards, that has a package.json. Without one, the current folder. */
export function projectRoot(): string {
  for (let folder = process.cwd(); folder !== dirname(folder); folder = dirname(folder)) {
    if (existsSync(join(folder, 'package.json'))) return folder;
  }
  return process.cwd();
}
