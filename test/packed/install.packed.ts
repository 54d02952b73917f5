import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  copyFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { isBuiltin } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { uniqueName, until } from '../support/rig.ts';

const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url));
const manifest = JSON.parse(readFileSync(join(CHECKOUT, 'package.json'), 'utf8'));
const above = mkdtempSync(join(tmpdir(), 'intentgate-packed-'));
const repository = join(above, 'repository');

async function exec(cwd, program, ...args) {
  const { stdout } = await promisify(execFile)(program, args, { cwd }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}

// Packing empties and rebuilds dist, so it is done in a copy, which has the uncommitted work too.
beforeAll(async () => {
  const listed = await exec(CHECKOUT, 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
  for (const path of listed.split('\0').filter((each) => each && existsSync(join(CHECKOUT, each)))) {
    cpSync(join(CHECKOUT, path), join(repository, path));
  }
  const settings = ['user.name=test', 'user.email=test@localhost', 'commit.gpgsign=false'];
  const git = (...args) => exec(repository, 'git', ...settings.flatMap((each) => ['-c', each]), ...args);
  await git('init');
  await git('add', '.');
  await git('commit', '--quiet', '--message', 'The working tree');
});
afterAll(() => rmSync(above, { recursive: true }));

async function packed() {
  symlinkSync(join(CHECKOUT, 'node_modules'), join(repository, 'node_modules'));
  await exec(repository, 'npm', 'pack', '--pack-destination', above);
  return join(above, `intentgate-${manifest.version}.tgz`);
}

describe.for([
  ['npm pack', packed],
  ['a git URL', async () => `git+${pathToFileURL(repository).href}`],
])('installed from %s', ([, source]) => {
  const project = join(above, uniqueName());
  const installed = join(project, 'node_modules/intentgate');
  const bin = join(project, 'node_modules/.bin/intentgate');
  const intentgate = (...args) => exec(project, bin, ...args);
  const filesInstalled = () =>
    readdirSync(installed, { recursive: true, encoding: 'utf8' }).filter((path) => !path.startsWith('node_modules'));

  beforeAll(async () => {
    mkdirSync(project);
    writeFileSync(join(project, 'package.json'), '{ "private": true, "type": "module" }');
    const nodeTypes = `@types/node@${manifest.devDependencies['@types/node']}`;
    await exec(project, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', await source(), nodeTypes);
    await intentgate('init');
  });

  test('it holds what runs, and none of what built it', () => {
    const top = 'LICENSE README.md contracts dist docker-compose.yml examples package.json';
    const files = filesInstalled();
    expect(files.filter((path) => !path.includes('/')).toSorted()).toEqual(top.split(' '));
    expect(files.filter((path) => /tsbuildinfo|tsconfig|\.env$|\.tsx$|^dist\/.*(?<!\.d)\.ts$/.test(path))).toEqual([]);
    const page = readdirSync(join(installed, 'dist/app/console/page'));
    expect(page.toSorted()).toEqual(['icon.svg', 'index.html', 'licences.txt', 'main.css', 'main.js']);
  });

  test('every package that its code and types import is a dependency', () => {
    const IMPORTED =
      /(?:^(?:import|export)\b[^'"\n]*\bfrom |^import |\b(?:import|require)\()['"]((?:@[\w.-]+\/)?\w[\w.:-]*)/gm;
    const imported = filesInstalled()
      .filter((path) => /^dist\/.*\.[jt]s$/.test(path))
      .flatMap((path) => [...readFileSync(join(installed, path), 'utf8').matchAll(IMPORTED)].map(([, name]) => name))
      .filter((name) => !isBuiltin(name) && name !== manifest.name);
    expect(imported).toContain('commander');
    expect(imported.filter((name) => !(name in manifest.dependencies))).toEqual([]);
  });

  test('a strict project gets the inferred types, and the declarations themselves compile', async () => {
    copyFileSync(join(CHECKOUT, 'test/fixtures/typed-pipelines.ts'), join(project, 'typed-pipelines.ts'));
    writeFileSync(join(project, 'testing.ts'), "export * from 'intentgate/testing';");
    const { compilerOptions } = JSON.parse(readFileSync(join(project, 'tsconfig.json'), 'utf8'));
    const strictest = { ...compilerOptions, module: 'nodenext', skipLibCheck: false, declaration: true };
    const tsconfig = { compilerOptions: strictest, include: ['*.ts'], exclude: ['*.test.ts'] };
    writeFileSync(join(project, 'tsconfig.strict.json'), JSON.stringify(tsconfig));
    expect(await exec(project, join(CHECKOUT, 'node_modules/.bin/tsc'), '--project', 'tsconfig.strict.json')).toBe('');
  });

  test('the demo passes its own checks', async () => {
    const { first, checks } = JSON.parse(await intentgate('demo', '--json'));
    expect(first.executed).toBeGreaterThan(0);
    expect(checks.filter(({ holds }) => !holds)).toEqual([]);
  });

  test('the starter is decided and executed, and the console serves its page', async () => {
    // The simulator's address comes from .env, and so no variable may win over it.
    const env = { ...process.env, ANTHROPIC_API_KEY: undefined, ANTHROPIC_BASE_URL: undefined };
    function start(...args) {
      const child = spawn(bin, args, { cwd: project, env });
      const closed = once(child, 'close');
      const output = { stdout: '', stderr: '' };
      for (const stream of ['stdout', 'stderr']) child[stream].on('data', (text) => (output[stream] += text));
      onTestFinished(async () => {
        child.kill();
        await closed;
      });
      return output;
    }

    const file = join(project, 'pipeline.ts');
    writeFileSync(file, readFileSync(file, 'utf8').replaceAll("'refunds", `'${uniqueName()}`));
    const simulator = start('simulate', 'model.ts');
    await until(() => expect(simulator.stdout, simulator.stderr).toContain('ANTHROPIC_BASE_URL=http://127.0.0.1:'));
    writeFileSync(join(project, '.env'), simulator.stdout + (await intentgate('keygen')));
    await intentgate('setup', 'pipeline.ts', '--partitions', '1');
    await intentgate('publish', 'pipeline.ts', 'items.jsonl');
    const [decider, executor] = [start('run', 'pipeline.ts'), start('execute', 'executor.ts')];
    const served = start('console', 'pipeline.ts', '--port', '0');
    await until(() => expect(executor.stdout, decider.stderr + executor.stderr).toContain('refund 2400 cents'));

    await until(() => expect(served.stdout, served.stderr).toMatch(/^http.*\n/));
    const url = served.stdout.trim();
    const page = await (await fetch(url)).text();
    const assets = [...page.matchAll(/(?:href|src)="(.+?)"/g)].map(([, name]) => fetch(new URL(name, url)));
    expect((await Promise.all(assets)).map(({ status }) => status)).toEqual([200, 200, 200]);
  });
});
