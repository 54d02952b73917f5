// The desk's types for a hold and its history, which lists and stories share. See api.ts for the rules.
import type { Code, Origin, Resolution, Verdict } from '../../schemas/index.ts';
import type { Cause, Queue } from '../core/holds.ts';

export interface HoldSummary {
  id: string;
  queue: Queue;
  time: string;
  cause: Cause;
  origin: Origin;
  /** JSON text: the `show` fields, and the type and length of the rest. */
  preview: string;
  /** JSON text: only the item's `show` fields. An executor's hold has them too, though it previews a call. */
  shown: string;
  attempts?: number;
  expiresAt?: string;
  /** The hold's signature does not match what Redis has. It has no preview, and takes no verdict. */
  altered?: true;
}

/** `recovered`: the item has its decision, or the call its `ok` result. `held`: it is in another hold. */
export type Outcome = 'recovered' | 'duplicate' | 'skipped' | 'held';

/** What became of the calls of an item that a verdict has sent through the gate. */
export interface Effect {
  state: 'done' | 'queued' | 'failed';
  /** With `done`: how many calls the item had. */
  calls?: number;
  /** With `failed`: the first call that failed, and its dead letter unless a conversation was told instead. */
  tool?: string;
  code?: Code;
  holdId?: string;
}

export interface HistoryEvent {
  time: string;
  holdId: string;
  event: 'held' | 'reveal' | Verdict['action'];
  /** With `held`. */
  code?: Code;
  actor?: string;
  reason?: string;
  resolution?: Resolution;
  /** What the person supplied with the verdict. It is sealed. */
  supplied?: 'item' | 'result' | 'decision' | 'inputs' | 'message';
  /** The names of the fields that they changed. */
  changed?: string[];
  /** With `reveal`: how often this person looked for this reason, if more than once. Kafka has a record of each. */
  times?: number;
  /** What came of a verdict that set the work going again. Absent until it is known. */
  outcome?: Outcome;
  /** With a decider's hold that is `recovered`. */
  effect?: Effect;
}
