import { accessSync, constants, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { UsageError } from '../../src/core/errors.ts';
import { manifest, packageRoot } from '../project/package.ts';
import { archiveName, packInto } from './own-package.ts';

const STARTER = ['pipeline.ts', 'executor.ts', 'items.jsonl', 'model.ts', 'pipeline.test.ts'];
const DEV_TOOLS = ['@types/node', 'typescript', 'vitest'];

export const DEV_COMMAND = 'intentgate dev pipeline.ts executor.ts --items items.jsonl --simulate model.ts';

const TSCONFIG = {
  compilerOptions: {
    target: 'es2023',
    module: 'preserve',
    types: ['node'],
    strict: true,
    noEmit: true,
    allowImportingTsExtensions: true,
    skipLibCheck: true,
  },
};

const PROJECT_MANIFEST = {
  private: true,
  type: 'module',
  scripts: { dev: DEV_COMMAND, test: 'vitest run', typecheck: 'tsc' },
  dependencies: { intentgate: `file:${archiveName}` },
  devDependencies: Object.fromEntries(DEV_TOOLS.map((name) => [name, manifest.devDependencies?.[name]])),
};

interface Initialized {
  created: string[];
  /** Files that were there, and are unchanged. */
  kept: string[];
  /** The shell commands that the user must run before the project works. */
  first: string[];
}

/** Writes a small working project into a folder. It changes no file that exists. */
export function init(folder: string): Initialized {
  const has = (name: string) => existsSync(join(folder, name));
  const read = (name: string) => readFileSync(join(folder, name), 'utf8');
  // The starter's files import each other, so writing only some of them would leave a broken project.
  const taken = STARTER.filter(has);
  if (taken.length > 0) throw new UsageError(`This folder already has ${taken.join(', ')}. Run init in another one.`);
  try {
    accessSync(folder, constants.W_OK);
  } catch {
    throw new UsageError('This folder cannot be written to. Run init in another one.');
  }

  const needsArchive = !has('package.json') || !isInstalled('intentgate', folder);
  const packs = needsArchive && !has(archiveName);
  const first = has('package.json') ? installCommands(folder) : ['npm install'];
  if (has('.gitignore') && !/^\/?\*?\.env\*?\s*$/m.test(read('.gitignore')))
    first.unshift('printf "\\n.env\\n" >> .gitignore');

  const files = {
    ...Object.fromEntries(
      STARTER.map((name) => [name, readFileSync(join(packageRoot, 'examples/starter', name), 'utf8')]),
    ),
    'package.json': `${JSON.stringify(PROJECT_MANIFEST, null, 2)}\n`,
    'tsconfig.json': `${JSON.stringify(TSCONFIG, null, 2)}\n`,
    '.gitignore': 'node_modules/\n.env\n',
  };
  const kept = Object.keys(files).filter(has);
  const missing = Object.entries(files).filter(([name]) => !kept.includes(name));
  if (packs) packInto(folder);
  for (const [name, text] of missing) writeFileSync(join(folder, name), text, { flag: 'wx' });
  return { created: [...missing.map(([name]) => name), ...(packs ? [archiveName] : [])], kept, first };
}

function installCommands(folder: string): string[] {
  return [
    ...(isInstalled('intentgate', folder) ? [] : [`npm install ./${archiveName}`]),
    ...(isInstalled('vitest', folder) ? [] : [`npm install --save-dev "vitest@${manifest.devDependencies?.vitest}"`]),
  ];
}

function isInstalled(name: string, folder: string): boolean {
  const places = createRequire(join(folder, 'package.json')).resolve.paths(name) ?? [];
  return places.some((place) => folder.startsWith(dirname(place)) && existsSync(join(place, name)));
}
