import { execSync } from 'node:child_process';
import { constants, copyFileSync, cpSync, existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { UsageError } from '../../src/core/errors.ts';

interface Manifest {
  version: string;
  files: string[];
  devDependencies?: Record<string, string>;
}

const require = createRequire(import.meta.url);
export const manifest = require('intentgate/package.json') as Manifest;
export const packageRoot = dirname(require.resolve('intentgate/package.json'));
export const archiveName = `intentgate-${manifest.version}.tgz`;

/**
 * Packs the running copy of this package into a folder. The package is on no registry, and a link to where it runs
 * would break on another machine.
 */
export function packInto(folder: string): void {
  const stage = mkdtempSync(join(tmpdir(), 'intentgate-pack-'));
  try {
    for (const entry of [...manifest.files, 'LICENSE', 'README.md'].filter((each) =>
      existsSync(join(packageRoot, each)),
    )) {
      cpSync(join(packageRoot, entry), join(stage, entry), { recursive: true });
    }
    // Without its scripts, which would build it again from source that is not there.
    writeFileSync(join(stage, 'package.json'), JSON.stringify({ ...manifest, scripts: undefined }, null, 2));
    try {
      execSync('npm pack --offline', { cwd: stage, stdio: 'ignore' });
    } catch (cause) {
      throw new UsageError('`npm pack` failed, so the project cannot be given intentgate. Check that npm runs.', {
        cause,
      });
    }
    copyFileSync(join(stage, archiveName), join(folder, archiveName), constants.COPYFILE_EXCL);
  } finally {
    rmSync(stage, { recursive: true, force: true });
  }
}
