import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { command, startCommand, startRig, until } from '../support/rig.ts';

const file = (name) => `examples/orders/${name}`;

test('the orders example looks up, refunds, answers and undoes, through the commands', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'intentgate-orders-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const refunds = () =>
    Object.fromEntries(
      readdirSync(folder)
        .map((name) => JSON.parse(readFileSync(join(folder, name), 'utf8')))
        .map(({ order_id, cents }) => [order_id, cents]),
    );
  const model = startCommand(['simulate', file('model.ts')]);
  onTestFinished(() => void model.child.kill('SIGKILL'));
  const url = await until(() => /ANTHROPIC_BASE_URL=(\S+)/.exec(model.output.stdout)[1]);

  // The rig's own pipeline only gives the example a name, and topics of that name.
  const env = { ORDERS_DIR: folder, ANTHROPIC_BASE_URL: url };
  const rig = await startRig({ env });
  const expectSuccess = async (...args) => expect(await command(args, { env: rig.env })).toMatchObject({ code: 0 });
  await Promise.all([
    rig.spawn(['run', file('pipeline.ts')]),
    rig.spawn(['execute', file('executor.ts')]),
    expectSuccess('publish', file('pipeline.ts'), file('items.jsonl')),
  ]);

  const decisions = await rig.waitFor('decisions', 3);
  expect(Object.fromEntries(decisions.map(({ itemId, decision }) => [itemId, decision]))).toEqual({
    T1: { refunded: true, reply: 'We have refunded your order.' },
    T2: { refunded: false, reply: 'Your order is on its way.' },
    T4: { refunded: false, reply: 'Sorry, we could not help. There is no such order.' },
  });
  const [hold] = await rig.waitFor('approvals');
  expect(refunds()).toEqual({ A100: 2400 });

  await rig.verdict(hold, 'approve');
  await rig.send({ ticket_id: 'T5', order_id: 'A100', text: 'Refund it again.' });
  await rig.waitFor('decisions', 5);
  expect(refunds()).toEqual({ A100: 2400, A102: 18_000 });

  await expectSuccess('undo', file('pipeline.ts'), 'T1', '--reason', 'refunded in error');
  await until(() => expect(refunds()).toEqual({ A102: 18_000 }));
  expect(await rig.records('deadLetters')).toEqual([]);
});
