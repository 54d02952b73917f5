import assert from 'node:assert/strict';
import { openDesk, setup } from 'intentgate';
import { reply, startSimulator } from 'intentgate/testing';
import { unlessAborted } from '../../src/core/waiting.ts';
import { figure, median, quantile } from '../harness/figures.ts';
import { end } from '../harness/processes.ts';
import { cli, sideBySide, startWorker, subject, until, type Part } from './setting.ts';
import lookUps from './subjects/look-ups.ts';

const SIZES = [4, 40];
const TURNS_TIMED = 400;

const percentiles = (ms: number[]) => `${figure(median(ms), 1)} ms, p99 ${figure(quantile(ms, 0.99), 1)} ms`;

/** A turn lasts from the model's call of a tool to the request that brings it the result. One item runs at a time. */
export const converse: Part = async (setting) => {
  let gaps: number[] = [];
  let [answeredAt, finish] = [0, () => {}];
  const simulator = await startSimulator<{ turns: number }>({
    log: false,
    script: ({ item, turn, toolResults }) => {
      if (!item) return undefined;
      assert(toolResults.every(({ isError }) => !isError));
      if (turn > 0) gaps.push(performance.now() - answeredAt);
      answeredAt = performance.now();
      if (turn < item.turns) return reply.calls({ tool: 'read_page', input: { page: turn } });
      finish();
      return reply.text('Done.');
    },
  });
  const [env, { pipeline }] = [{ ...setting.env, ...simulator.env }, lookUps];
  await setup(pipeline, { env });
  const desk = await openDesk(pipeline, { env });
  const workers = ['run', 'execute'].map((role) => startWorker(cli(role, subject('look-ups')), env));
  const send = (topic: string, value: string) =>
    desk.runtime.publisher.send([{ topic, key: null, value: Buffer.from(value), headers: {} }]);

  async function turnsOf(turns: number): Promise<number[]> {
    for (gaps = []; gaps.length < TURNS_TIMED;) {
      const finished = new Promise<void>((resolve) => (finish = resolve));
      await send('look-ups.items', JSON.stringify({ turns }));
      await unlessAborted(finished, AbortSignal.timeout(60_000));
    }
    return gaps;
  }

  await until('the workers', async () =>
    (await desk.stages({ actor: 'bench', roles: ['view'] })).every(({ running }) => running),
  );
  await turnsOf(10);
  const columns = new Map<string, Record<string, string>>();
  for (const turns of SIZES) columns.set(`${turns} TURNS AN ITEM`, { 'A turn': percentiles(await turnsOf(turns)) });
  await Promise.all(workers.map((worker) => end(worker, 'SIGTERM')));

  const writes: number[] = [];
  while (writes.length < TURNS_TIMED) {
    const began = performance.now();
    await send(pipeline.topics.intents, 'x'.repeat(800));
    await send(pipeline.topics.results, 'x'.repeat(2000));
    writes.push(performance.now() - began);
  }
  await Promise.all([desk.close(), simulator.close()]);
  return [...sideBySide('CONVERSE', columns), ['floor: two writes to Kafka, one after the other', percentiles(writes)]];
};
