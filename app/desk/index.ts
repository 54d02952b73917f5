import type { Pipeline } from '../../src/core/pipeline/index.ts';
import { connect, type Connected } from '../connect.ts';
import type { ConnectOptions } from '../settings.ts';
import type { Desk, DeskRole, Operator } from './api.ts';
import { approve, reject, showProposal } from './approvals.ts';
import { Books } from './books.ts';
import { revealHold, showHold } from './detail.ts';
import { Job } from './job.ts';
import { listCauses, listHolds } from './listing.ts';
import { demandRole } from './refusals.ts';
import { readStages, setPause } from './stages.ts';
import { undoItem } from './undo.ts';

export * from './api.ts';
export { adviceFor } from './advice.ts';
export { DeskError } from './refusals.ts';

export interface OpenDesk extends Desk {
  /** The desk's connection, for callers that read more from it. */
  runtime: Connected;
}

/** Connects to the pipeline's Kafka and Redis. */
export async function openDesk(pipeline: Pipeline, options?: ConnectOptions): Promise<OpenDesk> {
  // Looking needs no signing or sealing key. Each is asked for when it is used, so keys can limit a person too.
  const runtime = await connect(pipeline, 'reader', options);
  const books = new Books(runtime);

  function needing<Args extends unknown[], Result>(
    role: DeskRole,
    work: (by: Operator, ...args: Args) => Promise<Result>,
  ) {
    return async (operator: Operator, ...args: Args) => {
      demandRole(operator, role);
      await books.catchUp();
      return work(operator, ...args);
    };
  }

  const desk: Desk = {
    causes: needing('view', (_, queue, filter = {}) => listCauses(books, queue, filter)),
    list: needing('view', (_, queue, request = {}) => listHolds(books, queue, request)),
    show: needing('view', (_, id) => showHold(books, id)),
    stages: needing('view', () => readStages(books)),
    reveal: needing('reveal', (by, id, reason) => revealHold(books, by, id, reason)),
    replay: needing('replay', (by, request, watch = {}) => new Job(books, by, 'replay', request, watch).run()),
    discard: needing('replay', (by, { ids, filter, limit, rate, reason, dryRun }, watch = {}) =>
      new Job(books, by, 'discard', { ids, filter, limit, rate, reason, dryRun }, watch).run(),
    ),
    proposal: needing('approve', (by, id) => showProposal(books, by, id)),
    approve: needing('approve', (by, id, request, signal) => approve(books, by, id, request, signal)),
    reject: needing('approve', (by, id, reason) => reject(books, by, id, reason)),
    pause: needing('replay', (by, request) => setPause(books, by, 'pause', request)),
    resume: needing('replay', (by, request) => setPause(books, by, 'resume', request)),
    undo: needing('replay', (by, request, watch = {}) => undoItem(books, by, request, watch)),
    close: () => runtime.close(),
  };
  return { ...desk, runtime };
}
