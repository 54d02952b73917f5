import { Claude } from '../../src/adapters/claude/index.ts';
import { RedisFleet } from '../../src/state/fleet.ts';
import { claudeOptions, type ModelAccess } from '../../src/adapters/model-access.ts';
import { consume, type Delivery } from '../consume/index.ts';
import { followPauses } from '../pauses.ts';
import type { Runtime } from '../../src/state/runtime.ts';
import { consumeVerdicts } from '../verdicts.ts';
import { consumerOptions, startTogether, type Worker } from '../workers.ts';
import { Decider } from './decider.ts';
import { ReplayBacklog } from './replay-backlog.ts';

/** Reads the sources, asks the model, and publishes intents, decisions and holds. */
export async function startDecider(runtime: Runtime, access: ModelAccess): Promise<Worker> {
  const { pipeline, store, log, health, telemetry } = runtime;
  const claude = new Claude({
    ...claudeOptions(pipeline, access),
    fleet: new RedisFleet(store.connection, pipeline.name, pipeline.definition.model),
    log,
    health,
    onRequest: (event) => telemetry.modelRequest(event),
  });
  const decider = new Decider(runtime, claude);
  const replays = new ReplayBacklog(pipeline.settings.concurrency);
  const group = pipeline.groups.decider;

  return startTogether(
    async (stopped) => {
      await followPauses(runtime, 'decider', stopped, (paused) => decider.pause(paused));
      return [
        consume({
          ...consumerOptions(runtime),
          group,
          topics: pipeline.definition.sources.map(({ topic, from }) => ({ topic, from })),
          handle: async (delivery) => telemetry.outcome(await decider.handle(delivery)),
          maxRecords: Math.max(10_000, 4 * pipeline.settings.concurrency),
          backpressure: (topic) => claude.backpressure(topic),
        }),
        consumeVerdicts(runtime, {
          stages: ['decider', 'indexer'],
          group,
          reopen: (delivery, reopened) => {
            const handle = (each: Delivery) => decider.handle(each, reopened);
            return reopened.verdict.action === 'replay' ? replays.run(delivery, handle) : handle(delivery);
          },
        }),
      ];
    },
    () => claude.close(),
  );
}
