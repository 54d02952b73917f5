// Everything here survives JSON.stringify. Times are RFC 3339 in UTC. Users' data travels as JSON text, in both
// directions, so that 64-bit numbers stay exact: show it as text, and do not parse it.
import type { Code, FailedAttempt, Issue, Origin, Resolution, Stage, Usage, Verdict } from '../../schemas/index.ts';
import type { Cause, Queue } from '../core/holds.ts';
import type { Queued, QueuedFilter, RecallReport, RecallRequest } from './recall-api.ts';
import type { Effect, HistoryEvent, HoldSummary, Outcome } from './hold-api.ts';
import type { Audit, AuditRequest, ContractDetail, ItemStory, StoryRequest } from './story-api.ts';

export type { Cause, Effect, HistoryEvent, HoldSummary, Outcome, Queue };
export type * from './recall-api.ts';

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
  /** What the group's holds take in bulk. */
  remedies: Remedy[];
  firstSeen: string;
  lastSeen: string;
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
  /** How many of them come before this page. */
  offset: number;
  next?: string;
  /** The `after` of the page before, unless that is the first page. */
  previous?: string;
}

/** What an open hold takes. All of `correct`, `done`, `not_done` and `new_key` are kinds of replay. */
export type Remedy = 'replay' | 'correct' | Resolution | 'discard' | 'approve' | 'decide' | 'reject';

/** The item that had the id first, or the write that had the idempotency key first. */
export interface EarlierWork {
  state: 'decided' | 'held' | 'done' | 'undone';
  time: string;
  /** JSON text: the `show` fields of its item. */
  shown: string;
  origin?: Origin;
  /** With `held`. */
  holdId?: string;
}

/** A closed hold's `mend` is empty. */
export interface HoldDetail extends HoldSummary, Advice {
  open: boolean;
  /** For `story`. */
  itemRef: string;
  /** Why the work that its verdict set going does not move: no worker is running, or a stage is paused. */
  stalled?: string;
  remedies: Remedy[];
  issues: Issue[];
  /** The answers that the gate refused. */
  failures: FailedAttempt[];
  usage?: Usage;
  cost?: number;
  intentId?: string;
  /** For the target's logs, when a write is in doubt. */
  idempotencyKey?: string;
  /** JSON text: the item as the hold's verdict corrected it, redacted like `preview`. */
  corrected?: string;
  /** With `id_reused` and `key_conflict`, unless the earlier work is under way, in doubt or forgotten. */
  earlier?: EarlierWork;
  /** JSON text: the schema that the value of `correct` or `done` must fit. */
  valueSchema?: string;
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
  /** JSON text: the decoded item, valid or not, if the record can be decoded. */
  item?: string;
  /** The call of an executor's hold. `input` is JSON text. */
  call?: { tool: string; input: string };
  /** JSON text: the earlier item of `id_reused`, or the earlier write's input of `key_conflict`, if it can be read. */
  earlier?: string;
  /** What the handler said of its failure. */
  message?: string;
  /** JSON text: what a person supplied with the verdict that closed the hold. */
  supplied?: string;
  /** The model's answers that led to the hold. `content` is JSON text. */
  answers: { stopReason: string; content: string }[];
}

export interface Proposal {
  holdId: string;
  /** Pass it to `approve`, which then releases these calls and no others. */
  callsHash: string;
  /** `input` is JSON text. A review has no calls. */
  calls: { tool: string; input: string }[];
  /** The calls that need approval, by their place in `calls`, with the reasons that `needsApproval` gave. */
  reasons: { call: number; reason?: string }[];
  /** Why the gate refused what a person supplied for this proposal the last time. */
  objection?: string;
  /** JSON text: the item's `show` and `showApprovers` fields. Absent if the record cannot be decoded here. */
  item?: string;
  /** The conversation's earlier calls, oldest first. `input` and `result` are JSON text. */
  earlier: { tool: string; input: string; status: string; result?: string }[];
  /** JSON text: the item's schema, and the input schema of each of `calls`. */
  itemSchema: string;
  inputSchemas: string[];
  /** Whether a rejection may have a message for the model. */
  takesMessage: boolean;
  /** JSON text: the model's decision, if there is one. */
  decision?: string;
  /** JSON text: the schema that a review's decision must fit. */
  decisionSchema?: string;
  principal?: string;
}

/** What a person supplied when they closed an approval or a review. */
export interface RulingDetail {
  /** JSON text: a review's decision. */
  decision?: string;
  /** The changed fields of the calls. `from` and `to` are JSON text, and absent for a field that was left out. */
  changes: { tool: string; field: string; from?: string; to?: string }[];
  message?: string;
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
  /** Makes the ids of the job's verdicts, by which they can be found again. Default: a random one. */
  jobId?: string;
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
  /** A replay or discard waits for this once it has selected its holds, before it sends anything. */
  onSelected?(holdIds: readonly string[], report: Progress): Promise<void>;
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
  resolution?: Resolution;
  /** Whether a person gave the item that is replayed. */
  corrected?: boolean;
  dryRun: boolean;
  total: number;
  /** Still open: no verdict has been sent. */
  unsent: number;
  /** Sent, and yet to pass the gate or to have their calls carried out. They run whether or not anyone follows them. */
  pending: number;
  /** Decided, with every call carried out. */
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
  verdict: Pick<Verdict, 'action' | 'actor' | 'reason' | 'time'> & Pick<HistoryEvent, 'supplied' | 'changed'>;
  /** Absent after a rejection, or if the wait for it ended first. */
  outcome?: Outcome;
  /** With `recovered`: what became of the calls. */
  effect?: Effect;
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
  /** JSON text for each of the calls, in order: the inputs to release in place of the proposed ones. */
  inputs?: string[];
  /** Also approves when a later item with the same Kafka key has had a write, which this one may overwrite. */
  includeNewer?: boolean;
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
  /** Needs the `view` role. What happened to each item that has the id. The list is empty if none is known. */
  story(operator: Operator, request: StoryRequest): Promise<ItemStory[]>;
  /** Needs the `view` role. What a contract hash stands for. */
  contract(operator: Operator, hash: string): Promise<ContractDetail>;
  /** Needs the `view` role. What people have done. It reads the whole verdicts topic. */
  audit(operator: Operator, request?: AuditRequest, signal?: AbortSignal): Promise<Audit>;
  /** Needs the `view` role. */
  stages(operator: Operator): Promise<StageState[]>;
  /** Needs the `reveal` role. Kafka has the record of it before anything is returned. */
  reveal(operator: Operator, id: string, reason: string): Promise<Revealed>;
  /** Needs the `replay` role. Oldest first, and only holds that were open when it began. */
  replay(operator: Operator, request: ReplayRequest, watch?: Watch): Promise<JobReport>;
  /** Needs the `replay` role. */
  discard(operator: Operator, request: DiscardRequest, watch?: Watch): Promise<JobReport>;
  /** Needs the `approve` role. An open approval's exact calls and `showApprovers` fields. It is recorded as a reveal. */
  proposal(operator: Operator, id: string): Promise<Proposal>;
  /** Needs the `approve` role. What was decided, changed or said in closing an approval. It is recorded as a reveal. */
  ruling(operator: Operator, id: string): Promise<RulingDetail>;
  /** Needs the `approve` role. A decision or inputs that the gate refuses leave the hold open. */
  approve(operator: Operator, id: string, request: ApproveRequest, signal?: AbortSignal): Promise<Ruled>;
  /** Needs the `approve` role. With a `message` for the model, a conversation goes on. */
  reject(operator: Operator, id: string, reason: string, message?: string): Promise<Ruled>;
  /** Needs the `replay` role. */
  pause(operator: Operator, request: PauseRequest): Promise<StageState[]>;
  /** Needs the `replay` role. */
  resume(operator: Operator, request: PauseRequest): Promise<StageState[]>;
  /** Needs the `replay` role. Compensates an item's writes, last first, and follows them to their ends. */
  undo(operator: Operator, request: UndoRequest, watch?: Watch<UndoReport>): Promise<UndoReport>;
  /** Needs the `view` role. What executors have yet to finish, by contract and tool. It reads those intents to count them. */
  queued(operator: Operator, filter?: QueuedFilter, signal?: AbortSignal): Promise<Queued>;
  /** Needs the `replay` role. Turns queued intents that have not started into dead letters, and follows each to its end. */
  recall(
    operator: Operator,
    request: RecallRequest,
    watch?: Omit<Watch<RecallReport>, 'onSelected'>,
  ): Promise<RecallReport>;
  close(): Promise<void>;
}
