// Everything here survives JSON.stringify. Times are RFC 3339 in UTC. Users' data travels as JSON text, in both
// directions, so that 64-bit numbers stay exact: show it as text, and do not parse it.
import type { Code, FailedAttempt, Issue, Origin, Resolution, Stage, Usage, Verdict } from '../../schemas/index.ts';
import type { Cause, Queue } from '../core/holds.ts';

export type { Cause, Queue };

export const DESK_ROLES = ['view', 'replay', 'approve', 'reveal'] as const;
/** No role implies another. */
export type DeskRole = (typeof DESK_ROLES)[number];

export interface Operator {
  /** Recorded with every verdict and reveal. */
  actor: string;
  roles: readonly DeskRole[];
}

export interface Advice {
  why: string;
  mend: string;
}

/** Every field that is given must match. */
export interface Filter {
  /** A cause's id, or the start of one. */
  cause?: string;
  code?: string;
  stage?: string;
  tool?: string;
  contract?: string;
  /** A time, or an age such as `90m`, `2h` or `3d`. */
  since?: string;
  until?: string;
}

export interface CauseGroup extends Cause, Advice {
  count: number;
  firstSeen: string;
  lastSeen: string;
}

export interface HoldSummary {
  id: string;
  queue: Queue;
  time: string;
  cause: Cause;
  origin: Origin;
  /** JSON text: the `show` fields, and the type and length of the rest. */
  preview: string;
  attempts?: number;
  expiresAt?: string;
  /** The hold's signature does not match what Redis has. It has no preview, and takes no verdict. */
  altered?: true;
}

export interface PageRequest extends Filter {
  /** Default: 50. At most 1,000. */
  limit?: number;
  /** The `next` of the page before. */
  after?: string;
  /** Default: oldest first. */
  newestFirst?: boolean;
}

export interface HoldPage {
  holds: HoldSummary[];
  /** How many match the filter, over all pages. */
  total: number;
  next?: string;
}

/** `recovered`: the item has its decision, or the call its `ok` result. `held`: it is in another hold. */
export type Outcome = 'recovered' | 'duplicate' | 'skipped' | 'held';

export interface HistoryEvent {
  time: string;
  holdId: string;
  event: 'held' | 'reveal' | Verdict['action'];
  /** With `held`. */
  code?: Code;
  actor?: string;
  reason?: string;
  resolution?: Resolution;
  /** What came of a verdict that set the work going again. Absent until it is known. */
  outcome?: Outcome;
}

/** What an open hold takes. All of `correct`, `done`, `not_done` and `new_key` are kinds of replay. */
export type Remedy = 'replay' | 'correct' | Resolution | 'discard' | 'approve' | 'decide' | 'reject';

export interface HoldDetail extends HoldSummary, Advice {
  open: boolean;
  remedies: Remedy[];
  issues: Issue[];
  /** The answers that the gate refused. */
  failures: FailedAttempt[];
  usage?: Usage;
  cost?: number;
  intentId?: string;
  /** For the target's logs, when a write is in doubt. */
  idempotencyKey?: string;
  callsHash?: string;
  dropped?: ('answers' | 'original')[];
  /** The item's key has had a newer write, or the hold is too old to tell. */
  newerWrite: boolean;
  /** Oldest first, through the holds that came before this one and after it. */
  history: HistoryEvent[];
}

export interface Bytes {
  /** `base64` if the bytes are not UTF-8. */
  encoding: 'utf8' | 'base64';
  text: string;
}

export interface Revealed {
  holdId: string;
  key: Bytes | null;
  headers: { name: string; value: Bytes | null }[];
  /** The source record, or for an executor's hold the intent. */
  value: Bytes | null;
  principal?: string;
  /** JSON text: the item as a person corrected it earlier. */
  corrected?: string;
  /** The model's answers that led to the hold. `content` is JSON text. */
  answers: { stopReason: string; content: string }[];
}

export interface Proposal {
  holdId: string;
  /** Pass it to `approve`, which then releases these calls and no others. */
  callsHash: string;
  /** `input` is JSON text. A review has no calls. */
  calls: { tool: string; input: string }[];
  /** JSON text: the model's decision, if there is one. */
  decision?: string;
  /** JSON text: the schema that a review's decision must fit. */
  decisionSchema?: string;
  principal?: string;
}

export interface Selection {
  /** Hold ids, or unique starts of six characters or more. A hold that cannot take the verdict is an error. */
  ids?: readonly string[];
  /** In place of `ids`. `{}` is every open dead letter. Holds that cannot take the verdict are set aside. */
  filter?: Filter;
  /** Only the oldest so many. */
  limit?: number;
}

export interface DiscardRequest extends Selection {
  /** Required, except in a dry run. */
  reason?: string;
  /** Counts what would be done, and does nothing. */
  dryRun?: boolean;
  /** Verdicts a second. */
  rate?: number;
}

export interface ReplayRequest extends DiscardRequest {
  /** Also replays an item when a later item with the same Kafka key has had a write, which the replay may overwrite. */
  includeNewer?: boolean;
  resolution?: Resolution;
  /** JSON text, for one hold: the corrected item, or with `done` the write's result. */
  value?: string;
  /** Whether to wait for what comes of each replay, and not only until its verdict is sent. Default: true. */
  follow?: boolean;
}

export interface Watch<Progress = JobReport> {
  /** Stops sending and following. The call then resolves with what was done so far. */
  signal?: AbortSignal;
  /** Called a few times a second. */
  onProgress?(progress: Progress): void;
}

export interface SetAside {
  kind: 'newer_write' | 'misfit' | 'altered';
  why: string;
  count: number;
  /** The first few. */
  ids: string[];
}

/** `total` is the sum of the eight counts after it. */
export interface JobReport {
  action: 'replay' | 'discard';
  dryRun: boolean;
  total: number;
  /** Still open: no verdict has been sent. */
  unsent: number;
  /** Sent, with no outcome yet. These run whether or not anyone follows them. */
  pending: number;
  recovered: number;
  failedAgain: number;
  awaitingApproval: number;
  /** Already done under the same id, or passed over by the source's `decode`. */
  needless: number;
  discarded: number;
  /** Someone else's verdict came first. */
  closedByOthers: number;
  /** The causes of the selected holds. */
  causes: (Cause & { count: number })[];
  /** The causes of the new dead letters. */
  failures: (Cause & { count: number })[];
  /** Matched, left open, and not part of `total`. */
  setAside: SetAside[];
  /** Why pending work does not move: no worker is running, or the stage is paused. */
  stalled?: string;
  interrupted: boolean;
}

export interface Ruled {
  holdId: string;
  /** False if an earlier verdict stands. */
  won: boolean;
  /** The verdict that stands. */
  verdict: Pick<Verdict, 'action' | 'actor' | 'reason' | 'time'>;
  /** Absent after a rejection, or if the wait for it ended first. */
  outcome?: Outcome;
  /** With `held`: the new hold. */
  next?: HoldSummary;
  stalled?: string;
}

export interface ApproveRequest {
  reason: string;
  /** From `proposal`. */
  callsHash: string;
  /** JSON text. A review needs it, and nothing else takes it. */
  decision?: string;
  /** Whether to wait, for up to 30 seconds, for what comes of the approval. Default: true. */
  follow?: boolean;
}

export type PausableStage = Exclude<Stage, 'indexer'>;

export interface StageState {
  stage: PausableStage;
  /** Whether any worker of the stage is alive. */
  running: boolean;
  paused?: { time: string; actor: string; reason: string };
}

export interface PauseRequest {
  reason: string;
  /** Default: both. */
  stage?: PausableStage;
}

export interface UndoRequest {
  /** The item's own id, as on its decision. */
  itemId: string;
  /** Either of these tells apart items that share an id. */
  principal?: string;
  itemRef?: string;
  /** Required, except in a dry run without `reveal`. */
  reason?: string;
  dryRun?: boolean;
  /** Gives each write's exact input. Needs the reveal role, and is recorded. */
  reveal?: boolean;
}

export interface UndoStep {
  intentId: string;
  tool: string;
  time: string;
  /** JSON text: types and lengths, unless revealed. */
  input: string;
  state: 'planned' | 'pending' | 'undone' | 'already_undone' | 'failed';
  /** With `failed`: the code of the compensation's dead letter. */
  code?: Code;
}

export interface UndoReport {
  itemRef: string;
  dryRun: boolean;
  /** Last write first. */
  steps: UndoStep[];
  stalled?: string;
}

/** What on-call staff can do. A method throws a `DeskError` if it refuses, as when the operator lacks its role. */
export interface Desk {
  /** Needs the `view` role. Open holds by cause, the largest group first. */
  causes(operator: Operator, queue: Queue, filter?: Filter): Promise<CauseGroup[]>;
  /** Needs the `view` role. A page of open holds. */
  list(operator: Operator, queue: Queue, request?: PageRequest): Promise<HoldPage>;
  /** Needs the `view` role. A hold of either queue, open or lately closed. */
  show(operator: Operator, id: string): Promise<HoldDetail>;
  /** Needs the `view` role. */
  stages(operator: Operator): Promise<StageState[]>;
  /** Needs the `reveal` role. Kafka has the record of it before anything is returned. */
  reveal(operator: Operator, id: string, reason: string): Promise<Revealed>;
  /** Needs the `replay` role. Oldest first, and only holds that were open when it began. */
  replay(operator: Operator, request: ReplayRequest, watch?: Watch): Promise<JobReport>;
  /** Needs the `replay` role. */
  discard(operator: Operator, request: DiscardRequest, watch?: Watch): Promise<JobReport>;
  /** Needs the `approve` role. The exact calls of an open approval, without the item. It is recorded as a reveal. */
  proposal(operator: Operator, id: string): Promise<Proposal>;
  /** Needs the `approve` role. */
  approve(operator: Operator, id: string, request: ApproveRequest, signal?: AbortSignal): Promise<Ruled>;
  /** Needs the `approve` role. */
  reject(operator: Operator, id: string, reason: string): Promise<Ruled>;
  /** Needs the `replay` role. */
  pause(operator: Operator, request: PauseRequest): Promise<StageState[]>;
  /** Needs the `replay` role. */
  resume(operator: Operator, request: PauseRequest): Promise<StageState[]>;
  /** Needs the `replay` role. Compensates an item's writes, last first, and follows them to their ends. */
  undo(operator: Operator, request: UndoRequest, watch?: Watch<UndoReport>): Promise<UndoReport>;
  close(): Promise<void>;
}
