// Compiles the source into dist, bundles the console's page, and copies the files that the compiler leaves out.
import { spawnSync } from 'node:child_process';
import { chmodSync, cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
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
const { metafile } = await build({
  entryPoints: ['index.html', 'icon.svg', 'main.tsx', 'main.css'].map((name) => join(page, name)),
  outdir: join('dist', page),
  loader: { '.html': 'copy', '.svg': 'copy' },
  bundle: true,
  minify: true,
  format: 'esm',
  // The library for forms is written for React, and Preact stands in for that.
  alias: { react: 'preact/compat' },
  metafile: true,
  footer: { js: '/*! The licences of the libraries in this file are in licences.txt, beside it. */' },
});
const bundled = new Set(
  Object.keys(metafile.inputs).flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []),
);
const licences = [...bundled].map((folder) => {
  const { name, license, author } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const file = readdirSync(folder).find((each) => /^licen[cs]e/i.test(each));
  return `${name}\n\n${file ? readFileSync(join(folder, file), 'utf8') : `${license} licence, by ${author?.name ?? author}`}`;
});
writeFileSync(join('dist', page, 'licences.txt'), licences.join('\n\n----\n\n'));
if (status !== 0) process.exit(1);

for (const command of Object.values(JSON.parse(readFileSync('package.json', 'utf8')).bin)) chmodSync(command, 0o755);
