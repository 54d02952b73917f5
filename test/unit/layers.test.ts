import { expect, test } from 'vitest';
import { layerProblems } from '../../scripts/layers.js';

const uses = (path) => `import { a } from '${path}';\n`;

test.for([
  ['two files', { 'app/a.ts': uses('./b.ts'), 'app/b.ts': uses('./a.ts') }, 'app/a.ts and app/b.ts form'],
  [
    'three files, through a type and a re-export',
    {
      'app/a.ts': "import type {\n  B,\n  C,\n} from './b.ts';",
      'app/b.ts': "export * from './c.ts';",
      'app/c.ts': uses('./a.ts'),
    },
    'app/a.ts and app/b.ts and app/c.ts form',
  ],
  [
    'two folders, with no circle of files',
    { 'app/x/a.ts': uses('../y/b.ts'), 'app/y/deep/c.ts': uses('../../x/d.ts') },
    'app/x and app/y form',
  ],
  [
    'a file and a folder beside it',
    { 'app/a.ts': uses('./x/b.ts'), 'app/x/c.ts': uses('../a.ts') },
    'app/a.ts and app/x form',
  ],
  ['an import that points up', { 'src/oncall/a.ts': uses('../../consumers/b.ts') }, 'higher layer'],
  ['a dynamic import that points up', { 'producers/a.ts': "await import('../src/state/b.ts');" }, 'higher layer'],
  ['the package by its own name', { 'src/core/a.ts': uses('intentgate') }, 'higher layer'],
  ['a file outside the layers', { 'src/other/a.ts': uses('../core/b.ts') }, 'none of the layers'],
  ['the inside of the Kafka adapter', { 'consumers/a.ts': uses('../src/adapters/kafka/cursor.ts') }, 'private'],
  ['kafkajs', { 'consumers/a.ts': "const b = require('kafkajs/src/b.js');" }, 'private'],
  ['ioredis', { 'app/a.ts': "import type { Redis } from 'ioredis';" }, 'private'],
  ['Redis scripts', { 'consumers/a.ts': uses('../src/adapters/redis/script.ts') }, 'private'],
  ['Redis batches', { 'src/adapters/claude/a.ts': uses('../redis/batches.ts') }, 'private'],
])('the layer check catches %s', ([, sources, problem]) => {
  expect(layerProblems(sources)).toEqual([expect.stringContaining(problem)]);
});

test('the layer check allows imports that follow the rules', () => {
  const sources = {
    'app/a.ts': uses('./x/b.ts') + uses('./c.ts') + uses('../src/adapters/kafka/settings.ts'),
    'app/x/b.ts': uses('../c.ts') + uses('../../src/adapters/kafka/index.ts'),
    'src/state/a.ts': uses('ioredis') + uses('../adapters/redis/script.ts') + uses('../../producers/a.ts'),
    'producers/a.ts': uses('../src/core/a.ts'),
    'src/adapters/kafka/index.ts': uses('./cursor.ts') + uses('kafkajs'),
  };
  expect(layerProblems(sources)).toEqual([]);
});
