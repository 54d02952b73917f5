import { execSync } from 'node:child_process';
import { constants, copyFileSync, cpSync, existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { UsageError } from '../../src/core/errors.ts';
import { manifest, packageRoot } from '../project/package.ts';

export const archiveName = `intentgate-${manifest.version}.tgz`;

/**
 * Packs the running copy of this package into a folder. The package is on no registry, and a link to where it runs
 * would break on another machine.
 */
export function packInto(folder: string): void {
  const copy = mkdtempSync(join(tmpdir(), 'intentgate-pack-'));
  try {
    for (const entry of [...manifest.files, 'LICENSE', 'README.md']) {
      const from = join(packageRoot, entry);
      if (existsSync(from)) cpSync(from, join(copy, entry), { recursive: true });
    }
    // The scripts are removed, because `npm pack` would run the build, and an installed copy has no source to build.
    writeFileSync(join(copy, 'package.json'), JSON.stringify({ ...manifest, scripts: undefined }, null, 2));
    try {
      execSync('npm pack --offline', { cwd: copy, stdio: 'ignore' });
    } catch (cause) {
      throw new UsageError('`npm pack` failed, so the project cannot be given intentgate. Check that npm runs.', {
        cause,
      });
    }
    copyFileSync(join(copy, archiveName), join(folder, archiveName), constants.COPYFILE_EXCL);
  } finally {
    rmSync(copy, { recursive: true, force: true });
  }
}
