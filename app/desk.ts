import type { Pipeline } from '../src/core/pipeline/index.ts';
import { connect, type Connected } from './connect.ts';
import type { ConnectOptions } from './settings.ts';
import type { Desk, DeskRole, Operator } from '../src/oncall/api.ts';
import { approve, reject } from '../src/oncall/approvals.ts';
import { readAudit } from '../src/oncall/audit.ts';
import { showContract } from '../src/oncall/contract.ts';
import { HoldReader } from '../src/oncall/hold-reader.ts';
import { revealHold, showHold } from '../src/oncall/detail.ts';
import { Job } from '../src/oncall/job.ts';
import { listCauses, listHolds } from '../src/oncall/listing.ts';
import { showProposal, showRuling } from '../src/oncall/proposal.ts';
import { listQueued, recallIntents } from '../src/oncall/recall.ts';
import { demandRole } from '../src/oncall/refusals.ts';
import { readStages, setPause } from '../src/oncall/stages.ts';
import { tellStories } from '../src/oncall/story.ts';
import { undoItem } from '../src/oncall/undo.ts';

export * from '../src/oncall/api.ts';
export type * from '../src/oncall/story-api.ts';
export { adviceFor } from '../src/oncall/advice.ts';
export { DeskError } from '../src/oncall/refusals.ts';

export interface OpenDesk extends Desk {
  /** The desk's connection, for callers that read more from it. */
  runtime: Connected;
  reader: HoldReader;
}

/** Connects to the pipeline's Kafka and Redis. */
export async function openDesk(pipeline: Pipeline, options?: ConnectOptions): Promise<OpenDesk> {
  // Looking needs no signing or sealing key. Each is asked for when it is used, so keys can limit a person too.
  const runtime = await connect(pipeline, 'reader', options);
  const reader = new HoldReader(runtime);

  function needing<Args extends unknown[], Result>(
    role: DeskRole,
    work: (by: Operator, ...args: Args) => Promise<Result>,
  ) {
    return async (operator: Operator, ...args: Args) => {
      demandRole(operator, role);
      await reader.catchUp();
      return work(operator, ...args);
    };
  }

  const desk: Desk = {
    causes: needing('view', (_, queue, filter = {}) => listCauses(reader, queue, filter)),
    list: needing('view', (_, queue, request = {}) => listHolds(reader, queue, request)),
    show: needing('view', (_, id) => showHold(reader, id)),
    story: needing('view', (by, request) => tellStories(reader, by, request)),
    contract: needing('view', (_, hash) => showContract(runtime, hash)),
    audit: needing('view', (_, request = {}, signal?: AbortSignal) => readAudit(reader, request, signal)),
    stages: needing('view', () => readStages(reader)),
    reveal: needing('reveal', (by, id, reason) => revealHold(reader, by, id, reason)),
    replay: needing('replay', (by, request, watch = {}) => new Job(reader, by, 'replay', request, watch).run()),
    discard: needing('replay', (by, { ids, filter, limit, rate, reason, dryRun, jobId }, watch = {}) =>
      new Job(reader, by, 'discard', { ids, filter, limit, rate, reason, dryRun, jobId }, watch).run(),
    ),
    proposal: needing('approve', (by, id) => showProposal(reader, by, id)),
    ruling: needing('approve', (by, id) => showRuling(reader, by, id)),
    approve: needing('approve', (by, id, request, signal) => approve(reader, by, id, request, signal)),
    reject: needing('approve', (by, id, reason, message) => reject(reader, by, id, reason, message)),
    pause: needing('replay', (by, request) => setPause(reader, by, 'pause', request)),
    resume: needing('replay', (by, request) => setPause(reader, by, 'resume', request)),
    undo: needing('replay', (by, request, watch = {}) => undoItem(reader, by, request, watch)),
    queued: needing('view', (_, filter = {}, signal) => listQueued(reader, filter, signal)),
    recall: needing('replay', (by, request, watch = {}) => recallIntents(reader, by, request, watch)),
    close: () => runtime.close(),
  };
  return { ...desk, runtime, reader };
}
