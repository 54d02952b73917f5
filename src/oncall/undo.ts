import { randomUUID } from 'node:crypto';
import { undoTurnHash } from '../state/calls.ts';
import { isUndone } from '../state/effects.ts';
import type { Runtime } from '../state/runtime.ts';
import { signNotice } from '../../producers/verdicts.ts';
import { stringifyJson } from '../core/json.ts';
import { preview } from '../core/schema/preview.ts';
import type { Operator, UndoReport, UndoRequest, UndoStep, Watch } from './api.ts';
import type { HoldReader } from './hold-reader.ts';
import { recordReveal } from './detail.ts';
import { follow } from './following.ts';
import { demandRole, DeskError, invalid, signedBy } from './refusals.ts';
import { findTrails } from './story.ts';

export async function undoItem(reader: HoldReader, operator: Operator, request: UndoRequest, watch: Watch<UndoReport>) {
  const { runtime } = reader;
  const { keys, pipeline } = runtime;
  const { reason, reveal, dryRun = false } = request;
  if (reveal) demandRole(operator, 'reveal');
  const by = dryRun ? undefined : signedBy(operator, reason);
  const itemRef = await findItem(runtime, request);
  if (reveal) await recordReveal(reader, operator, itemRef, reason);

  const listing = (await (await runtime.calls.of(itemRef)).writes())
    .reverse()
    .map(async ({ intent: { id, tool, time, input, idempotencyKey } }): Promise<UndoStep> => {
      const shown = reveal ? input : preview(pipeline.tools.get(tool)?.definition.input ?? {}, input, []);
      const state = (await isUndone(runtime, idempotencyKey)) ? 'already_undone' : 'planned';
      return { intentId: id, tool, time, input: stringifyJson(shown), state };
    });
  const report: UndoReport = { itemRef, dryRun, steps: await Promise.all(listing) };
  const planned = report.steps.filter(({ state }) => state === 'planned');
  if (!by || planned.length === 0) return report;

  const id = randomUUID();
  const intents = planned.map(({ intentId }) => intentId);
  await reader.record([signNotice(runtime, { id, action: 'undo', itemRef, intents, ...by })]);
  const { stalled } = await follow(reader, 'executor', watch.signal, async () => {
    const calls = await runtime.calls.of(itemRef);
    for (const [index, step] of planned.entries()) {
      const ending = await calls.ending(undoTurnHash(keys, id), index);
      step.state = !ending ? 'pending' : ending.status === 'ok' ? 'undone' : 'failed';
      step.code = ending?.code;
    }
    watch.onProgress?.(structuredClone(report));
    return planned.every(({ state }) => state !== 'pending');
  });
  return { ...report, stalled };
}

async function findItem(runtime: Runtime, request: UndoRequest): Promise<string> {
  const { itemId, principal } = request;
  const found: string[] = [];
  for (const { itemRef } of await findTrails(runtime, request)) {
    const [first] = await (await runtime.calls.of(itemRef)).before(0, 1);
    if (first?.intent.itemId === itemId && first.intent.principal.id === (principal ?? first.intent.principal.id)) {
      found.push(itemRef);
    }
  }
  if (found.length > 1) {
    throw invalid(
      `Several items have that id, and \`intentgate item\` tells each one’s story. Give the principal, or one itemRef: ${found.join(', ')}.`,
    );
  }
  if (found[0]) return found[0];
  const why =
    'No item with that id has had a call carried out within the dedupe window. Use the itemId of its decision.';
  throw new DeskError('not_found', why);
}
