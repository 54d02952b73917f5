import { execFile } from 'node:child_process';
import {
  copyFileSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { command } from '../support/rig.ts';

const MODULES = fileURLToPath(new URL('../../node_modules', import.meta.url));

/** The packages that npm would fetch are found in the folder above. */
function folderWith(files = {}) {
  const above = mkdtempSync(join(tmpdir(), 'intentgate-init-'));
  onTestFinished(() => rmSync(above, { recursive: true }));
  symlinkSync(MODULES, join(above, 'node_modules'));
  const cwd = join(above, 'my project');
  mkdirSync(cwd);
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
  return { cwd, read: (name) => readFileSync(join(cwd, name), 'utf8') };
}

test('a new project has its own copy of the package, type-checks, passes its tests and can be tried', async () => {
  const { cwd, read } = folderWith();
  expect(await command(['init'], { cwd })).toMatchObject({ code: 0, stdout: expect.stringContaining('npm install') });
  expect(read('.gitignore')).toContain('.env');

  const [, archive] = /^file:([\w.-]+)$/.exec(JSON.parse(read('package.json')).dependencies.intentgate);
  const run = (program, ...args) => promisify(execFile)(program, args, { cwd, env: { ...process.env, NO_COLOR: '1' } });
  mkdirSync(join(cwd, 'node_modules/intentgate'), { recursive: true });
  await run('tar', '-xzf', archive, '-C', 'node_modules/intentgate', '--strip-components=1');
  copyFileSync(new URL('../fixtures/typed-pipelines.ts', import.meta.url), join(cwd, 'typed-pipelines.ts'));
  const [types, tests, tried] = await Promise.all([
    run(join(MODULES, '.bin/tsc')).catch((error) => error),
    run(join(MODULES, '.bin/vitest'), 'run'),
    run(
      process.execPath,
      'node_modules/intentgate/dist/app/cli/main.js',
      'try',
      'executor.ts',
      'items.jsonl',
      '--simulate',
    ),
  ]);
  expect(types).toEqual({ stdout: '', stderr: '' });
  expect(tests.stdout).toContain('5 passed');
  expect(tried.stdout).toContain('say nothing of accuracy');
  expect(tried.stdout).not.toContain('item_invalid');
});

test('files that exist are kept, and the commands that make up for them are printed', async () => {
  const files = { 'package.json': '{}', 'tsconfig.json': '{}', '.gitignore': 'logs' };
  const { cwd, read } = folderWith(files);
  const { stdout } = await command(['init'], { cwd });
  expect(Object.keys(files).map(read)).toEqual(Object.values(files));
  expect(stdout).toMatch(/>> \.gitignore\n +npm install \.\/intentgate-[\d.]+\.tgz\n/);
});

test('nothing is written beside a pipeline that is already there', async () => {
  const { cwd, read } = folderWith({ 'pipeline.ts': 'mine' });
  expect(await command(['init'], { cwd })).toMatchObject({ code: 1, stderr: expect.stringContaining('pipeline.ts') });
  expect([readdirSync(cwd), read('pipeline.ts')]).toEqual([['pipeline.ts'], 'mine']);
});
