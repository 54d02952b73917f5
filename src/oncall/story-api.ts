// The desk's types for looking back: an item's story, a contract, and what people have done. See api.ts for the rules.
import type { Code, Origin, Resolution, Status, Usage } from '../../schemas/index.ts';
import type { Queue } from '../core/holds.ts';
import type { HistoryEvent, HoldSummary, Outcome } from './hold-api.ts';

export interface StoryRequest {
  /** The item's own id, as on its decision. */
  itemId?: string;
  /** In place of `itemId`, as on a hold or a decision. */
  itemRef?: string;
  /** With `itemId`: also looks under this principal, which the item's source may have had before a deploy. */
  principal?: string;
  /** Gives the exact decision, inputs and results. It needs the reveal role and a reason, and is recorded. */
  reveal?: boolean;
  reason?: string;
}

export interface StoryCall {
  intentId: string;
  /** Absent while the call is queued, except in a conversation: only its intent has the name. */
  tool?: string;
  status: Exclude<Status, 'started'> | 'queued' | 'undone';
  /** When it ended. */
  time?: string;
  code?: Code;
  /** Its dead letter. */
  holdId?: string;
  /** The intent that had already made this write. */
  duplicateOf?: string;
  idempotencyKey?: string;
  /** JSON text: types and lengths, unless revealed. */
  result?: string;
  /** Only if revealed. `input` is JSON text. */
  input?: string;
  message?: string;
}

export interface ItemStory {
  itemRef: string;
  /** `failed`: a call did not succeed, and no hold waits. `closed`: a person ended it before it had a decision. */
  state: 'deciding' | 'held' | 'queued' | 'done' | 'failed' | 'closed';
  /** Why it does not move: no worker is running, or the stage is paused. */
  stalled?: string;
  /** JSON text: the item's `show` fields. */
  shown: string;
  origin?: Origin;
  model?: string;
  contract?: string;
  attempts?: number;
  usage?: Usage;
  cost?: number;
  decidedAt?: string;
  /** JSON text: the decision or a conversation's last words, as types and lengths unless revealed. */
  decision?: string;
  calls: StoryCall[];
  /** Oldest first. A closed hold that the dedupe window has passed has no verdict in `history`. */
  holds: (HoldSummary & { open: boolean })[];
  history: HistoryEvent[];
}

export interface ContractDetail {
  hash: string;
  /** When a decider first published it. Absent if none has, and it is that of the pipeline's file. */
  firstSeen?: string;
  /** Whether it is the contract of the pipeline's file as it is now. */
  isCurrent: boolean;
  model: string;
  instructions: string;
  /** JSON text: the fixed part of each request, the schemas, and what `prompt` writes for sample items. */
  request: string;
  schemas: string;
  samplePrompts?: string;
}

export const AUDIT_ACTIONS = [
  'approve',
  'reject',
  'replay',
  'discard',
  'expire',
  'reveal',
  'pause',
  'resume',
  'undo',
  'recall',
] as const;

export interface AuditRequest {
  /** A time, or an age such as `90m`, `2h` or `3d`. */
  since?: string;
  until?: string;
  actor?: string;
  action?: string;
  /** Only the verdicts of this job. */
  jobId?: string;
  /** Only the latest so many. Default: 100. At most 100,000. */
  limit?: number;
}

/** One thing that a person did. */
export interface AuditEntry {
  time: string;
  action: (typeof AUDIT_ACTIONS)[number];
  actor: string;
  reason: string;
  /** The hold or, for a reveal of a story or an undo, the item's ref. For a pause or a recall, what it covers. */
  subject: string;
  jobId?: string;
  resolution?: Resolution;
  changed?: string[];
  /** The rest is known for a dedupe window after the hold was closed. `ignored`: another verdict came first. */
  outcome?: Outcome | 'ignored';
  queue?: Queue;
  code?: Code;
  tool?: string;
  /** JSON text: the item's `show` fields. */
  shown?: string;
}

/** A replay or discard, from a console or a command, as its verdicts tell it. */
export interface PastJob {
  jobId: string;
  action: AuditEntry['action'];
  actor: string;
  reason: string;
  startedAt: string;
  endedAt: string;
  verdicts: number;
}

/** Both lists are newest first, and `limit` applies to each. */
export interface Audit {
  entries: AuditEntry[];
  /** How many entries match, listed or not. */
  total: number;
  jobs: PastJob[];
}
