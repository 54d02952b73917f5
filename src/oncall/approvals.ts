import { signVerdict, type Ruling } from '../../producers/verdicts.ts';
import type { Hold, Verdict } from '../../schemas/index.ts';
import { countPublished } from '../state/forgotten.ts';
import type { IndexedHold } from '../state/holds.ts';
import { whyInapplicable } from '../core/holds.ts';
import type { ApproveRequest, Operator, Ruled } from './api.ts';
import type { HoldReader } from './hold-reader.ts';
import { kindSupplied, unseal } from './detail.ts';
import { effectOf } from './effect.ts';
import { follow } from './following.ts';
import { summaryOf } from './listing.ts';
import { hasNewerWrite, NEWER_WRITE } from './newer-write.ts';
import { TO_SEE_THE_CALLS } from './proposal.ts';
import { DeskError, invalid, signedBy } from './refusals.ts';
import { checkApproval, checkMessage } from './supplied.ts';

const FOLLOW_MS = 30_000;

export async function approve(
  reader: HoldReader,
  by: Operator,
  id: string,
  request: ApproveRequest,
  signal?: AbortSignal,
) {
  const { reason, callsHash, decision, inputs } = request;
  const ruling = { action: 'approve' as const, ...signedBy(by, reason), callsHash };
  async function check(hold: Hold) {
    const isReview = hold.code === 'needs_review';
    if (isReview ? inputs : decision !== undefined) {
      throw invalid(
        `Cannot approve hold ${id}: ${isReview ? 'a review has no calls to change' : 'only a review takes a decision'}.`,
      );
    }
    // A rule's message may quote the item, so the check is recorded like a look at the calls.
    return checkApproval(reader.runtime.pipeline, hold, await unseal(reader, by, hold, TO_SEE_THE_CALLS), request);
  }
  const ruled = await rule(
    reader,
    id,
    ruling,
    decision !== undefined || inputs ? check : undefined,
    request.includeNewer,
  );
  if (!ruled.won || request.follow === false) return ruled;

  const { holds } = reader.runtime;
  const deadline = Date.now() + FOLLOW_MS;
  const { stalled } = await follow(reader, 'decider', signal, async () => {
    const [outcome] = await reader.lists.outcomes([ruled.holdId]);
    const next = outcome?.outcome === 'held' ? await holds.get(outcome.holdId) : undefined;
    Object.assign(ruled, { outcome: outcome?.outcome, next: next && summaryOf(reader, next) });
    return outcome !== undefined || Date.now() > deadline;
  });
  if (ruled.outcome !== 'recovered') return { ...ruled, stalled };
  const carriedOut = await follow(reader, 'executor', signal, async () => {
    ruled.effect = await effectOf(reader.runtime, ruled.holdId);
    return ruled.effect?.state !== 'queued' || Date.now() > deadline;
  });
  return { ...ruled, ...carriedOut };
}

export function reject(reader: HoldReader, by: Operator, id: string, reason: string, message?: string): Promise<Ruled> {
  const supplied = message === undefined ? undefined : checkMessage(reader.runtime.pipeline, message);
  return rule(reader, id, { action: 'reject', ...signedBy(by, reason), supplied });
}

/** `check` is for what a person supplies with an approval. It runs only if the hold can still take the verdict. */
async function rule(
  reader: HoldReader,
  id: string,
  ruling: Ruling,
  check?: (hold: Hold) => Promise<Partial<Ruling>>,
  includeNewer = false,
): Promise<Ruled> {
  const { hold, verdict: earlier } = await reader.findGenuine(id);
  const sealed = check !== undefined || ruling.supplied !== undefined;
  const why = whyInapplicable(hold, { ...ruling, sealed });
  if (why) throw invalid(`Cannot ${ruling.action} hold ${id}: ${why}.`);
  if (earlier) return ruledBy(hold, earlier, false);
  const checked = await check?.(hold);
  if ((ruling.action === 'approve' || sealed) && Date.now() > Date.parse(hold.expiresAt ?? '')) {
    throw new DeskError('conflict', `Hold ${id} expired at ${hold.expiresAt}. Replay its dead letter to ask again.`);
  }
  if (ruling.action === 'approve' && !includeNewer && (await hasNewerWrite(reader.runtime, hold))) {
    throw new DeskError(
      'conflict',
      `Hold ${id} is set aside and stays open, because ${NEWER_WRITE}. To approve it all the same, tick the box in the console, or add --include-newer to the command.`,
    );
  }
  const published = await countPublished(reader.runtime, hold.stage);
  const { verdict, message } = signVerdict(reader.runtime, hold, { ...ruling, ...checked, published });
  await reader.record([message]);
  const standing = ((await reader.runtime.holds.get(hold.id)) as IndexedHold).verdict as Verdict;
  return ruledBy(hold, standing, standing.id === verdict.id);
}

function ruledBy(hold: Hold, verdict: Verdict, won: boolean): Ruled {
  const { action, actor, reason, time, changed } = verdict;
  return {
    holdId: hold.id,
    won,
    verdict: { action, actor, reason, time, supplied: kindSupplied(hold, verdict), changed },
  };
}
