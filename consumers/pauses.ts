import type { Notice, Stage } from '../schemas/index.ts';
import { entries, type Ledger } from '../src/state/entries.ts';
import { sleep } from '../src/core/waiting.ts';
import type { Runtime } from './runtime.ts';

const LOOK_EVERY_MS = 1000;

export interface PauseState {
  /** The notice that paused the stage, while it is paused. */
  pause?: Notice;
  /** A new pause or resume counts only if its time is later than this. */
  changedAt: number;
}

export async function readPause(ledger: Ledger, stage: Stage): Promise<PauseState> {
  const fields = await ledger.read(entries.pauses);
  const [paused = 0, resumed = 0] = ['pause', 'resume'].map((action) => Number(fields.get(`${action}:${stage}`) ?? 0));
  const notice = paused > resumed ? fields.get(`notice:${stage}:${paused}`) : undefined;
  return { pause: notice ? (JSON.parse(notice) as Notice) : undefined, changedAt: Math.max(paused, resumed) };
}

/** Resolves after the first look, so that a worker which starts in a pause does nothing. */
export async function followPauses(
  runtime: Runtime,
  stage: Stage,
  signal: AbortSignal,
  set: (paused: boolean) => void,
) {
  async function look(): Promise<void> {
    const { pause } = await readPause(runtime.ledger, stage);
    if (pause) runtime.health.report('pause', `Paused by an operator at ${pause.time}. Run \`intentgate resume\`.`);
    else runtime.health.clear('pause');
    set(pause !== undefined);
  }
  await look();
  repeat(LOOK_EVERY_MS, signal, look);
}

/** Until the signal aborts. What the work waits on reports its own trouble. */
export function repeat(everyMs: number, signal: AbortSignal, work: () => Promise<void>): void {
  void (async () => {
    while (!signal.aborted)
      await sleep(everyMs, signal)
        .then(work)
        .catch(() => {});
  })();
}
