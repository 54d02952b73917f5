// Compiles the source into dist, bundles the console's page, and copies the files that the compiler leaves out.
import { spawnSync } from 'node:child_process';
import { chmodSync, cpSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

// A package must hold nothing stale. Otherwise only what changed is written, so that running programs are left alone.
if (process.env.npm_lifecycle_event === 'prepare') rmSync('dist', { recursive: true, force: true });
const { status } = spawnSync(
  process.execPath,
  ['node_modules/typescript/bin/tsc', '--incremental', '--tsBuildInfoFile', 'dist/.tsbuildinfo'],
  { stdio: 'inherit' },
);
const page = join('app', 'console', 'page');
for (const folder of ['app', 'testing']) {
  cpSync(folder, join('dist', folder), { recursive: true, filter: (path) => !path.endsWith('.ts') && path !== page });
}
await build({
  entryPoints: ['index.html', 'icon.svg', 'main.tsx', 'main.css'].map((name) => join(page, name)),
  outdir: join('dist', page),
  loader: { '.html': 'copy', '.svg': 'copy' },
  bundle: true,
  minify: true,
  format: 'esm',
  // The bundle holds a copy of Preact, whose licence must go with it.
  footer: { js: `/*! Preact\n${readFileSync('node_modules/preact/LICENSE', 'utf8')}*/` },
});
if (status !== 0) process.exit(1);

for (const command of Object.values(JSON.parse(readFileSync('package.json', 'utf8')).bin)) chmodSync(command, 0o755);
