import type { Keyring } from '../adapters/keys/index.ts';
import { causeOf, queueOf } from '../core/holds.ts';
import type { JobReport } from './api.ts';
import { effectOf } from './effect.ts';
import type { HoldReader } from './hold-reader.ts';
import { Report } from './report.ts';
import { HOLDS_AT_ONCE } from './selection.ts';
import { idleStages } from './stages.ts';

/** A job's verdicts can be told from anyone else's by their ids, even after the process that sent them has gone. */
export const verdictIdOf = (keys: Keyring, jobId: string, holdId: string) => keys.hash('verdict', jobId, holdId);

/**
 * Moves each of the pending holds whose work has ended to its count. Gives those that are still pending, and those of
 * them that have passed the gate and whose calls are queued.
 */
export async function countOutcomes(reader: HoldReader, report: Report, holdIds: readonly string[]) {
  const { runtime } = reader;
  const outcomes = await reader.lists.outcomes(holdIds);
  const known = holdIds.flatMap((id, index) => (outcomes[index] ? [{ id, outcome: outcomes[index] }] : []));
  const queued = new Set<string>();

  async function countHeldAgain(holdId: string | undefined): Promise<void> {
    const next = holdId ? (await runtime.holds.get(holdId))?.hold : undefined;
    if (next && queueOf(next) === 'approvals') return report.move('pending', 'awaitingApproval');
    if (next) report.countCause('failures', causeOf(next));
    report.move('pending', 'failedAgain');
  }
  for (let start = 0; start < known.length; start += HOLDS_AT_ONCE) {
    const counting = known.slice(start, start + HOLDS_AT_ONCE).map(async ({ id, outcome }) => {
      if (outcome.outcome === 'held') return countHeldAgain(outcome.holdId);
      if (outcome.outcome !== 'recovered') return report.move('pending', 'needless');
      const effect = await effectOf(runtime, id);
      if (effect?.state === 'queued') return void queued.add(id);
      return effect?.state === 'failed' ? countHeldAgain(effect.holdId) : report.move('pending', 'recovered');
    });
    await Promise.all(counting);
  }
  return { pending: holdIds.filter((id, index) => !outcomes[index] || queued.has(id)), queued };
}

/**
 * Brings the report of a job that has ended up to date, and gives the holds that are still pending. The first time,
 * `holdIds` are all that it selected, and every count is taken afresh, because a crash may have followed its last
 * report. After that they are the pending ones.
 */
export async function recount(reader: HoldReader, jobId: string, last: JobReport, holdIds: string[], isFirst: boolean) {
  await reader.catchUp();
  const report = Report.from(last);
  let sent = holdIds;
  if (isFirst) {
    const standing = await reader.lists.verdictIds(holdIds);
    sent = holdIds.filter((id, index) => standing[index] === verdictIdOf(reader.runtime.keys, jobId, id));
    const { total, closedByOthers, action } = last;
    const unsent = Math.max(0, total - closedByOthers - sent.length);
    report.restart({ unsent, closedByOthers, [action === 'replay' ? 'pending' : 'discarded']: sent.length });
  }
  const { pending, queued } = await countOutcomes(reader, report, last.action === 'replay' ? sent : []);
  const idle = pending.length > 0 ? [...(await idleStages(reader))] : [];
  const stages: string[] = [...last.causes.map(({ stage }) => stage), ...(queued.size > 0 ? ['executor'] : [])];
  const stalled = idle.find(([stage]) => stages.includes(stage))?.[1];
  return { report: { ...last, ...report.read(), stalled }, pending };
}
