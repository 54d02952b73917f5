import { expect, test } from 'vitest';
import { loadPipeline } from '../../app/project/load.ts';

const load = (name) => loadPipeline(`examples/${name}/pipeline.ts`);

test.for(['starter', 'orders', 'support'])('the %s example shows its approvers the ticket', async (name) => {
  expect((await load(name)).definition.showApprovers).toContain('text');
});

test('the starter has a limit', async () => {
  const { tools } = await load('starter');
  expect([...tools.values()].flatMap(({ definition }) => definition.limits ?? [])).not.toEqual([]);
});
