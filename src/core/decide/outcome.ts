import type { Approval, Code, Status, Tally } from '../../../schemas/index.ts';
import type { AdmittedCall } from '../gate/admit.ts';
import type { Failure } from '../gate/failure.ts';
import type { Pending, Supplied } from '../gate/pending.ts';
import type { Proposal } from '../gate/read.ts';
import type { ChatMessage } from '../model.ts';
import type { PastCall } from '../pipeline/definition.ts';

/** An answer that fits its schemas. A hold keeps it, so that a replay need not pay for another one. */
export interface Candidate {
  proposal: Proposal;
  model: string;
  contract: string;
  /** A hash of the messages that opened the turn. It is set when the candidate is held. */
  opening?: string;
  /** In a conversation, these are all the messages since the previous turn, this answer included. */
  messages: ChatMessage[];
  /** The conversation must go on without the thinking in the messages before this index. */
  staleBefore?: number;
}

/** A turn that passed the whole gate. */
export interface Accepted {
  kind: 'accepted';
  turn: number;
  /** Whether the conversation goes on with the calls' results. If not, the item is finished. */
  awaited: boolean;
  calls: AdmittedCall[];
  decision?: unknown;
  text?: string;
  model: string;
  contract: string;
  tally: Tally;
  approval?: Approval;
  /** A person has let the turn pass its limits. Its amounts still count. */
  passesLimits?: true;
  messages: ChatMessage[];
  staleBefore?: number;
  /** The calls of the turn before, with their results. */
  before: PastCall[];
}

export interface Held {
  kind: 'held';
  failure: Failure;
  tally: Tally;
  candidate?: Candidate;
  /** The proposal that goes ahead if a person approves it. */
  pending?: Pending;
}

/** How a step ends. An item has another step after a turn whose results are awaited, and after a verdict on a hold. */
export type Outcome = Accepted | Held;

/** What `decide` needs to continue a held item after a person's verdict. */
export interface Resumption extends Supplied {
  step: number;
  turns: Accepted[];
  held: Pick<Held, 'tally' | 'candidate' | 'pending'>;
  approval?: Approval;
  /** What a person who rejected the held proposal wants the model to know. */
  message?: string;
  /** Whether a person has rejected this proposal of the item, or an earlier one. */
  wasRejected?: boolean;
}

export interface CallResult {
  status: Exclude<Status, 'started'>;
  result?: unknown;
  code?: Code;
  message?: string;
}
