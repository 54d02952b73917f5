// Runs before `npm start` and `npm test`, so that either can be the first command in a fresh clone.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const packagesIn = (lockfile) => (existsSync(lockfile) ? JSON.parse(readFileSync(lockfile, 'utf8')).packages : {});

// npm writes this file last, so an interrupted install does not pass for a finished one.
const installed = packagesIn('node_modules/.package-lock.json');
const upToDate = Object.entries(packagesIn('package-lock.json')).every(
  ([path, { version, optional }]) => path === '' || optional || installed[path]?.version === version,
);

if (!upToDate) {
  console.error('Installing dependencies');
  // No dependency needs its install script, and this package's own would build twice.
  const install = 'npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error';
  if (spawnSync(install, { shell: true, stdio: ['ignore', 2, 2] }).status !== 0) process.exit(1);
}

await import('./build.js');
