import { Claude } from '../../src/adapters/claude/index.ts';
import { RedisFleet } from '../../src/state/fleet.ts';
import { claudeOptions, type ModelAccess } from '../../src/adapters/model-access.ts';
import { consume } from '../consume/index.ts';
import { followPauses } from '../pauses.ts';
import type { Runtime, Worker } from '../runtime.ts';
import { consumeVerdicts, sessionMs } from '../verdicts.ts';
import { startTogether } from '../workers.ts';
import { Items } from './items.ts';

/** Reads the sources, asks the model, and publishes intents, decisions and holds. */
export async function startDecider(runtime: Runtime, access: ModelAccess): Promise<Worker> {
  const { pipeline, kafka, store, log, health, telemetry } = runtime;
  const claude = new Claude({
    ...claudeOptions(pipeline, access),
    fleet: new RedisFleet(store.connection, pipeline.name, pipeline.definition.model),
    log,
    health,
    onRequest: (event) => telemetry.modelRequest(event),
  });
  const items = new Items(runtime, claude);
  const group = pipeline.groups.decider;

  return startTogether(
    async (stopped) => {
      await followPauses(runtime, 'decider', stopped, (paused) => items.pause(paused));
      return [
        consume({
          kafka,
          group,
          topics: pipeline.definition.sources.map(({ topic, from }) => ({ topic, from })),
          handle: async (delivery) => telemetry.outcome(await items.handle(delivery)),
          maxRecords: Math.max(10_000, 4 * pipeline.settings.concurrency),
          backpressure: claude.backpressure,
          sessionTimeoutMs: sessionMs(runtime),
          log,
          health,
        }),
        consumeVerdicts(runtime, {
          stages: ['decider', 'indexer'],
          group,
          reopen: (...reopened) => items.handle(...reopened),
        }),
      ];
    },
    () => claude.close(),
  );
}
