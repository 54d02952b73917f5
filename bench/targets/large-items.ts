import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { decompress } from '../../src/adapters/kafka/codecs.ts';
import { OURS } from '../harness/contenders.ts';
import { figure, median } from '../harness/figures.ts';
import { peakMegabytes } from '../harness/processes.ts';
import { withTrial } from '../harness/trial.ts';
import { workload } from '../harness/workload.ts';
import { noted, type Scenario } from './scenario.ts';

const LARGE = { partitions: 200, count: 250, bytes: 1_000_000, latencyMs: 500 };
const ZSTD = { rounds: 51, batches: 100 };

/** Times a small zstd batch of one compressed block, in a frame that declares a window of `2 ** windowLog` bytes. */
function zstdMicroseconds(windowLog: number): number {
  const frame = Buffer.from([0x28, 0xb5, 0x2f, 0xfd, 0, (windowLog - 10) << 3, 0x1d, 0, 0, 0xf9, 0x41, 0]);
  const startedAt = performance.now();
  for (let count = 0; count < ZSTD.batches; count++) assert.equal(decompress(4, frame).length, 31);
  return ((performance.now() - startedAt) * 1000) / ZSTD.batches;
}

/** Measures peak memory over a backlog of the largest items on many partitions, and the cost of a zstd window. */
export const large: Scenario = async ({ brokers }) => {
  const { partitions, count, bytes, latencyMs } = LARGE;
  const { megabytes } = await withTrial({ brokers, partitions }, async (trial) => {
    const text = randomBytes(bytes / 2).toString('hex');
    for (const item of workload('large', { count, keys: 'even', latencyMs })) await trial.send([{ ...item, text }]);
    const worker = trial.start(OURS);
    await trial.finished(trial.pipeline.topics.decisions);
    return noted('large', { megabytes: peakMegabytes(worker) });
  });
  // The windows take turns, because the cost of allocating a buffer drifts tenfold within a run.
  const rounds = Array.from({ length: ZSTD.rounds }, () => ({
    usual: zstdMicroseconds(21),
    widest: zstdMicroseconds(27),
  }));
  const usual = median(rounds.map((round) => round.usual));
  const widest = median(rounds.map((round) => round.widest));
  return () => [
    {
      measure: '1 MB items on 200 partitions, peak MB',
      figure: figure(megabytes),
      target: 'under 400',
      met: megabytes < 400,
    },
    { measure: 'a small zstd batch that declares 2 MB, µs', figure: figure(usual) },
    { measure: 'the same, declaring 128 MB', figure: figure(widest), target: 'within 2x', met: widest < 2 * usual },
  ];
};
