import { signNotice } from '../../producers/verdicts.ts';
import { Activity } from '../state/activity.ts';
import type { Operator, PausableStage, PauseRequest, StageState } from './api.ts';
import type { HoldReader } from './hold-reader.ts';
import { invalid, signedBy } from './refusals.ts';

const STAGES: readonly PausableStage[] = ['decider', 'executor'];
const START_COMMANDS = { decider: 'run', executor: 'execute' };

export async function readStages({ runtime: { store, controls } }: HoldReader): Promise<StageState[]> {
  // These wait for a rebuild, so the workers are looked for only once a wipe has been noticed.
  const pauses = await Promise.all(STAGES.map((stage) => controls.pauseOf(stage)));
  const { workers } = await new Activity(store).fleet();
  return STAGES.map((stage, index) => {
    const pause = pauses[index]?.pause;
    const paused = pause && { time: pause.time, actor: pause.actor, reason: pause.reason };
    return { stage, running: workers.some(({ role }) => role === stage), paused };
  });
}

/** The stages that will not act on a verdict until a person steps in, each with what that person must do. */
export async function idleStages(reader: HoldReader): Promise<Map<string, string>> {
  const idle = new Map<string, string>();
  for (const { stage, running, paused } of await readStages(reader)) {
    if (!running) idle.set(stage, `No ${stage} is running. Start one with \`intentgate ${START_COMMANDS[stage]}\`.`);
    else if (paused) idle.set(stage, `The ${stage} is paused. Run \`intentgate resume\`.`);
  }
  return idle;
}

/** What a running worker of these stages says is delaying it, such as an outage of the model. */
export async function troubleOf({ runtime }: HoldReader, stages: ReadonlySet<string>): Promise<string | undefined> {
  const { workers } = await new Activity(runtime.store).fleet();
  return workers.flatMap(({ role, troubles }) => (stages.has(role) ? Object.values(troubles) : []))[0];
}

export async function setPause(
  reader: HoldReader,
  operator: Operator,
  action: 'pause' | 'resume',
  request: PauseRequest,
) {
  const by = signedBy(operator, request.reason);
  const stages = STAGES.filter((stage) => stage === (request.stage ?? stage));
  if (stages.length === 0) throw invalid(`The stage must be ${STAGES.join(' or ')}.`);
  const notices = stages.map(async (stage) => {
    // The later notice wins, so this one is dated after the last even if this machine's clock is slow.
    const { changedAt } = await reader.runtime.controls.pauseOf(stage);
    const time = new Date(Math.max(Date.now(), changedAt + 1)).toISOString();
    return signNotice(reader.runtime, { action, stage, time, ...by });
  });
  await reader.record(await Promise.all(notices));
  return readStages(reader);
}
