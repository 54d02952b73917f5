import type { Stage } from '../schemas/index.ts';
import { repeat } from '../src/core/waiting.ts';
import type { Runtime } from '../src/state/runtime.ts';

const LOOK_EVERY_MS = 1000;

/** Resolves after the first look, so that a worker which starts during a pause does nothing. */
export async function followPauses(runtime: Runtime, stage: Stage, signal: AbortSignal, set: (on: boolean) => void) {
  async function look(): Promise<void> {
    const { pause } = await runtime.controls.pauseOf(stage);
    if (pause) runtime.health.report('pause', `Paused by an operator at ${pause.time}. Run \`intentgate resume\`.`);
    else runtime.health.clear('pause');
    set(pause !== undefined);
  }
  await look();
  repeat(LOOK_EVERY_MS, signal, look);
}
