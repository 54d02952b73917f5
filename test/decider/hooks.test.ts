import { fileURLToPath } from 'node:url';
import { describe, test } from 'vitest';
import { reply } from '../../app/testing.ts';
import { startRig, until } from '../support/rig.ts';
import { refund, ticket } from '../support/support-pipeline.ts';

const CARELESS = fileURLToPath(new URL('../fixtures/careless.ts', import.meta.url));
const answer = () => reply.decision(refund());

describe.concurrent('a careless hook', () => {
  test('or handler leaves a rejected promise: work goes on, and the log says where', async (context) => {
    const { expect } = context;
    const rig = await startRig({ script: answer, onFinished: context.onTestFinished });
    const workers = await Promise.all(['run', 'execute'].map((command) => rig.spawn([command, CARELESS])));
    for (const count of [1, 2]) {
      await rig.send(ticket(count, { text: 'hush', order_id: `hush${count}` }));
      await rig.waitFor('results', count, ({ status }) => status === 'ok');
    }
    for (const { child, output } of workers) {
      await until(() =>
        expect(output.stderr).toMatch(/"RangeError","at":"[^"]*careless\.ts:\d+:\d+".*nothing awaited/),
      );
      expect(output.stderr).not.toContain('hush');
      expect(child.exitCode).toBeNull();
    }
  });
});
