import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Decision, Hold, Pipeline, Running } from 'intentgate';
import { startSimulator } from 'intentgate/testing';
import { Kafka, kafkaSettings } from '../../src/adapters/kafka/index.ts';
import type { SimulatorOptions } from '../../testing/simulator/index.ts';
import { compiled } from '../harness/processes.ts';
import { until, type Env, type Table } from '../interfaces/setting.ts';

/** A built copy of intentgate. */
export interface Build {
  name: string;
  api: typeof import('intentgate');
  testing: typeof import('intentgate/testing');
  /** Imports one of its modules, by its path within `dist`. */
  load(path: string): Promise<unknown>;
}

export type Builds = [own: Build, release?: Build];
export type Scenario = (env: Env, builds: Builds) => Promise<Table[]>;

export async function loadBuilds(release: string | undefined): Promise<Builds> {
  async function loadBuild(name: string, folder: string): Promise<Build> {
    assert(existsSync(resolve(folder, 'dist')), `${folder} has no dist folder: build it first.`);
    const load = (path: string) => import(pathToFileURL(resolve(folder, 'dist', path)).href);
    const entry = (id: string) => load(createRequire(resolve(folder, 'package.json')).resolve(id));
    const [api, testing] = [await entry('intentgate'), await entry('intentgate/testing')];
    return { name, api, testing, load } as Build;
  }
  const own = await loadBuild('this build', compiled(''));
  return release === undefined ? [own] : [own, await loadBuild('release', release)];
}

export const everyBuild = (builds: Builds) => builds.filter((build) => build !== undefined);

export interface Item {
  id: number;
  text: string;
}

let pipelines = 0;

/** The options that every scenario's pipeline has. */
export function basics({ api: { Type } }: Build) {
  const name = `cost${Date.now()}-${pipelines++}`;
  return {
    name,
    sources: [{ topic: `${name}.items`, principal: { id: 'helpdesk', scopes: [] } }],
    item: Type.Object({ id: Type.Integer(), text: Type.String() }),
    id: (item: Item) => item.id,
  };
}

/** Runs a pipeline's decider against a simulator of its own. */
export async function startTrial({ api }: Build, base: Env, pipeline: Pipeline, options: SimulatorOptions<Item>) {
  const simulator = await startSimulator(options);
  const env = { ...base, ...simulator.env };
  const topics = await api.setup(pipeline, { env });
  const trial = { finished: 0 };
  const workers: Running[] = [await api.run(pipeline, { env, onOutcome: () => trial.finished++ })];
  return {
    simulator,
    env,
    workers,
    send: (count: number, text: string, from = 0) =>
      api.publish(
        pipeline as Pipeline<never>,
        Array.from({ length: count }, (_, id) => ({ id: from + id, text })) as never[],
        { env },
      ),
    finished: (count: number) => until(`${count} items`, () => trial.finished >= count),
    /** Stops everything, and gives the records that were published. */
    async end() {
      await Promise.all(workers.map((worker) => worker.stop()));
      const ignore = () => {};
      const kafka = new Kafka(kafkaSettings(env), { debug: ignore, info: ignore, warn: ignore, error: ignore });
      const read = async <Value>(topic: string) => {
        const values: Value[] = [];
        for await (const batch of kafka.read(topic))
          values.push(...batch.map(({ value }) => JSON.parse(String(value)) as Value));
        return values;
      };
      const decisions = await read<Decision>(pipeline.topics.decisions);
      const deadLetters = await read<Hold>(pipeline.topics.deadLetters);
      await kafka.deleteTopics(topics);
      await Promise.all([kafka.close(), simulator.close()]);
      const recorded = [...decisions, ...deadLetters].reduce((sum, { cost = NaN }) => sum + cost, 0);
      return { decisions, deadLetters, recorded, billed: simulator.stats.dollars };
    },
  };
}

/** Text that the simulator counts as this many tokens. */
export const tokens = (count: number) => 'Text'.repeat(count);
