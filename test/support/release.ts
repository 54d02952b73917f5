import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';

const RELEASE = '05c6eb2';

/** The library of the last release, taken from the repository's history. */
export async function loadRelease() {
  const folder = mkdtempSync(join(tmpdir(), 'intentgate-release-'));
  const parts = ['package.json', 'app', 'consumers', 'producers', 'schemas', 'src'];
  execFileSync('tar', ['-x', '-C', folder], {
    input: execFileSync('git', ['archive', RELEASE, ...parts], { maxBuffer: 2 ** 26 }),
  });
  symlinkSync(resolve('node_modules'), join(folder, 'node_modules'));
  return { release: await import(join(folder, 'app/index.ts')), remove: () => rmSync(folder, { recursive: true }) };
}
