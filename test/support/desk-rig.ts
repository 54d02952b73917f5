import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';
import { definePipeline, openDesk } from '../../app/index.ts';
import { reply } from '../../app/testing.ts';
import { startCommand, startRig, until } from './rig.ts';
import { refund, refundTool, support } from './support-pipeline.ts';

export const FILE = fileURLToPath(new URL('../fixtures/support.ts', import.meta.url));
export const ME = { actor: 'on-call', roles: ['view', 'replay', 'approve', 'reveal'] };
export const ALL = { filter: {}, reason: 'mended' };

/** A deploy whose policy refuses everything. Its contract is that of the good one. */
export const REFUSING = { tools: () => [{ ...refundTool, allow: () => false }] };

/** A rig with a desk, and a target that counts its effects. By default the model asks for a small refund. */
export async function startDesk({ onTestFinished }, options = {}) {
  const rig = await startRig({ script: () => reply.decision(refund()), onFinished: onTestFinished, ...options });
  const desk = await openDesk(rig.pipeline, { env: rig.env, log: rig.log });
  onTestFinished(() => desk.close());
  const effects = [];
  const write = ({ input }) => (effects.push(input), { refund_id: `R${effects.length}` });
  const start = (words, args, env = {}) =>
    startCommand([...words.split(' '), FILE, ...args], { env: { ...rig.env, ...env } });

  /** Waits until exactly this many holds are open, and gives the oldest. */
  const open = (count, queue = 'deadLetters') =>
    until(async () => {
      const page = await desk.list(ME, queue);
      expect(page.total, `open ${queue}`).toBe(count);
      return page.holds;
    });

  return {
    rig,
    desk,
    effects,
    write,
    open,
    start,
    cli: (words, args = [], env = {}) => start(words, args, env).finished,
    execute: (handler = {}) => rig.execute({ refund_order: { run: write, ...handler } }),
    /** Runs a changed pipeline until it has left this many dead letters. */
    async badDeploy(count, changes = REFUSING) {
      const decider = await rig.run({}, definePipeline({ ...support(rig.name), ...options.overrides, ...changes }));
      const holds = await open(count);
      await rig.drained();
      await decider.stop();
      return holds;
    },
    /** Waits until the decider has dealt with every verdict. */
    judged: () => rig.drained(`${rig.pipeline.groups.decider}.verdicts`, 'verdicts'),
    executed: () => rig.drained(rig.pipeline.groups.executor, 'intents'),
    async wipeRedis() {
      const { connection, prefix } = desk.runtime.store;
      await connection.del(await connection.keys(`${prefix}*`));
    },
  };
}

export const range = (count) => Array.from({ length: count }, (_, index) => index);
