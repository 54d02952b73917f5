// Compiles the source into dist, and copies the files that the compiler leaves out.
import { spawnSync } from 'node:child_process';
import { chmodSync, cpSync, readFileSync, rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

// A package must hold nothing stale. Otherwise only what changed is written, so that running programs are left alone.
if (process.env.npm_lifecycle_event === 'prepare') rmSync('dist', { recursive: true, force: true });
const { status } = spawnSync(
  process.execPath,
  ['node_modules/typescript/bin/tsc', '--incremental', '--tsBuildInfoFile', 'dist/.tsbuildinfo'],
  { stdio: 'inherit' },
);
cpSync('app', 'dist/app', { recursive: true, filter: (path) => !path.endsWith('.ts') });
if (status !== 0) process.exit(1);

for (const command of Object.values(JSON.parse(readFileSync('package.json', 'utf8')).bin)) chmodSync(command, 0o755);
