import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { importDefault } from '../../app/project/import-file.ts';
import { command } from '../support/rig.ts';

function folderWith(files) {
  const folder = mkdtempSync(join(tmpdir(), 'intentgate-project-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

const tsconfig = (compilerOptions) => JSON.stringify({ compilerOptions });
const load = (files, entry = 'main.ts') => importDefault(join(folderWith(files), entry));

describe('a project loads with', () => {
  test('paths from an extended tsconfig, a baseUrl, .js for .ts, and subpath imports', async () => {
    const files = {
      'base.json': `// Shared.\n${tsconfig({ baseUrl: 'lib', paths: { '~/*': ['nowhere/*', 'deep/*'] } })}`,
      'tsconfig.json': '{ "extends": "./base.json", }',
      'package.json': '{ "imports": { "#c": "./lib/c.ts" } }',
      'lib/deep/a.ts': "import { b } from 'b'; export const a = 'a' + b;",
      'lib/b/index.ts': "export const b: string = 'b';",
      'lib/c.ts': "export enum C { c = 'c' }",
      'src/main.ts': "import { a } from '~/a.js'; import { C } from '#c'; export default a + C.c;",
    };
    expect(await load(files, 'src/main.ts')).toBe('abc');
  });

  test('either kind of decorator, as its tsconfig says, though the source stays the same', async () => {
    const folder = folderWith({
      'tsconfig.json': '{}',
      'main.ts': `const seen = [];
        const Column = (_, about) => void seen.push(about.kind ?? about);
        class Order { @Column id!: string; }
        export default [seen, Object.keys(new Order())];`,
    });
    expect(await importDefault(join(folder, 'main.ts'))).toEqual([['field'], ['id']]);
    writeFileSync(join(folder, 'tsconfig.json'), tsconfig({ experimentalDecorators: true, target: 'ES2021' }));
    delete createRequire(import.meta.url).cache[join(folder, 'main.ts')];
    expect(await importDefault(join(folder, 'main.ts'))).toEqual([['id'], []]);
  });

  test('decorator metadata, and parameter decorators', async () => {
    const files = {
      'tsconfig.json': tsconfig({ experimentalDecorators: true, emitDecoratorMetadata: true }),
      'main.ts': `const types = [];
        Reflect.metadata = (key, type) => () => void types.push([key, type]);
        const Mark = () => () => {};
        export class Order { @Mark() cents!: number; constructor(@Mark() readonly day: Date) {} }
        export default types;`,
    };
    onTestFinished(() => void Reflect.deleteProperty(Reflect, 'metadata'));
    expect(await load(files)).toEqual(
      expect.arrayContaining([
        ['design:type', Number],
        ['design:paramtypes', [Date]],
      ]),
    );
  });

  test.each([
    ['main.js', 'Object.defineProperty(exports, "__esModule", { value: true }); exports.default = require("./a").a;'],
    ['main.cjs', 'module.exports = require("./a").a;'],
    ['main.mjs', 'import { a } from "./a"; export default await a;'],
  ])('compiled output in %s', async (name, text) => {
    expect({ ...(await load({ [name]: text, 'a.js': 'exports.a = { kind: "a" };' }, name)) }).toMatchObject({
      kind: 'a',
    });
  });

  test('a tsconfig that extends a missing package, which is named if that was needed', async () => {
    const files = { 'tsconfig.json': '{ "extends": "@shop/tsconfig" }' };
    expect(await load({ ...files, 'main.ts': 'export default 1 as number' })).toBe(1);
    await expect(load({ ...files, 'main.ts': 'import "~/a"' })).rejects.toThrow(/not used: .*@shop\/tsconfig/);
  });
});

test('a syntax error in a decorated file names its line', async () => {
  await expect(load({ 'main.ts': 'class A {\n  @Mark() a = ;\n}' })).rejects.toThrow(/Cannot load .*main\.ts:2/);
});

describe('.env', () => {
  const check = (dotEnv) => {
    const cwd = folderWith({ '.env': dotEnv, 'show.ts': 'console.log(process.env.KAFKA_TLS); process.exit();' });
    return command(['check', 'show.ts'], { cwd });
  };

  test('is read whole, with a warning about another program’s line', async () => {
    expect(await check('\ufeffA=1\r\n \r\nset -a\r\nKAFKA_TLS=true')).toEqual({
      code: 0,
      stdout: 'true\n',
      stderr: expect.stringContaining('.env, line 3: this is not a setting'),
    });
  });

  test.each([
    ['line 2: this is not a setting', 'A=1\nKAFKA_TLS true'],
    ['.env is not UTF-8', Buffer.from('\ufeffKAFKA_TLS=true', 'utf16le')],
  ])('stops the command: %s', async (message, content) => {
    expect(await check(content)).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining(message) });
  });
});
