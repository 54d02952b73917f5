// The simulator, in a process of its own. It answers each message from its parent with a reading.
import { reply, startSimulator } from '../../app/testing.ts';
import type { RateLimits } from '../../testing/simulator/rate-limits.ts';
import type { SimulatorStats } from '../../testing/simulator/types.ts';
import { IN_FLIGHT, type Ticket } from './workload.ts';

export interface ModelReading extends SimulatorStats {
  env: Record<string, string>;
  at: number;
  /** When the first request came, and when the number of requests in flight first reached its limit. */
  firstAt?: number;
  fullAt?: number;
}

const decision = {
  action: 'refund',
  cents: 2499,
  reason: 'It arrived damaged, within the time that the policy allows.',
};
const times: Pick<ModelReading, 'firstAt' | 'fullAt'> = {};

const simulator = await startSimulator<Ticket>({
  log: false,
  rateLimits: JSON.parse(process.argv[2] ?? '{}') as RateLimits,
  latency: ({ item }) => item?.answer_ms ?? 0,
  script: () => {
    times.firstAt ??= Date.now();
    if (simulator.stats.inFlight >= IN_FLIGHT) times.fullAt ??= Date.now();
    return reply.decision(decision);
  },
});

const report = () =>
  process.send?.({ ...simulator.stats, ...times, env: simulator.env, at: Date.now() } satisfies ModelReading);
process.on('message', report).on('disconnect', () => process.exit());
report();
