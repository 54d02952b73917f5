import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

export interface Patch {
  /** Within dist/. */
  file: string;
  find: string;
  replace: string;
}

export function patched(source: string, { file, find, replace }: Patch): string {
  const parts = source.split(find);
  if (parts.length === 2) return parts.join(replace);
  throw new Error(`A break no longer applies: dist/${file} has ${parts.length - 1} of "${find}". Mend breaks.ts.`);
}

/** Copies the built product, so that neither a rebuild nor a break reaches the other. */
export function copyBuild(to: string, from = ROOT, patch?: Patch): string {
  for (const name of ['dist', 'package.json']) cpSync(join(from, name), join(to, name), { recursive: true });
  cpSync(join(ROOT, 'test/chaos/deployed'), to, { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(to, 'node_modules'));
  if (patch) {
    const file = join(to, 'dist', patch.file);
    writeFileSync(file, patched(readFileSync(file, 'utf8'), patch));
  }
  return to;
}
