import type Anthropic from '@anthropic-ai/sdk';
import type { Effect, Principal } from '../../../schemas/index.ts';
import type { ActedCall, CallOf, Infer, PastCall, PastCallOf, ToolShape } from './inference.ts';

export type { CallOf, Infer, PastCall, ToolShape };

export type Awaitable<T> = T | Promise<T>;

export interface HookArguments<Call = PastCall> {
  principal: Principal;
  history: readonly Call[];
  /** Aborts at the hook's deadline. */
  signal: AbortSignal;
}

export interface ItemArguments<Item, Context, Call = PastCall> extends HookArguments<Call> {
  item: Item;
  context: Context;
}

/** What each of a tool's hooks is given. Its own calls in `history` have their types, for `callsOf` to pick out. */
interface CallArguments<Name, Input, Result> extends HookArguments<
  PastCall<Name, Infer<Input>, Infer<Result>> | PastCall
> {
  input: Infer<Input>;
}

/** A cap on the sum of `amount` over a tool's writes in any `windowMs`. Tools whose limits have one name share it. */
export interface Limit<Args> {
  name: string;
  /** Gives each of its values, such as a customer's id, a cap of its own. Default: one cap for the whole pipeline. */
  per?(args: Args): Awaitable<string | number | bigint>;
  /** Default: 1, so that writes are counted. */
  amount?(args: Args): Awaitable<number | bigint>;
  max: number;
  windowMs: number;
}

export interface ToolDefinition<Item = unknown, Context = unknown, Name = string, Input = object, Result = object> {
  name: Name;
  description: string;
  input: Input;
  /** What the handler must return. Without it, any JSON value passes. */
  result?: Result;
  effect: Effect;
  /** Only `true` lets the call through. It is not given the item, because the executor, which lacks it, asks again. */
  allow(args: CallArguments<Name, Input, Result>): Awaitable<boolean>;
  /** Returns `true` to accept, or a message that tells the model what to correct. */
  rule?(args: CallArguments<Name, Input, Result> & { item: Item; context: Context }): Awaitable<boolean | string>;
  /** Returns `true` to ask a person, or the reason as text, which is sealed and which approvers read. */
  needsApproval?(
    args: CallArguments<Name, Input, Result> & { item: Item; context: Context },
  ): Awaitable<boolean | string>;
  /** Writes with the same key, principal and tool take effect once, even across items. */
  idempotencyKey?(
    args: CallArguments<Name, Input, Result> & { item: Item; context: Context },
  ): Awaitable<string | number | bigint>;
  /** A turn that would pass one of these is held for approval. */
  limits?: readonly Limit<ItemArguments<Item, Context> & { input: Infer<Input> }>[];
  /** Keeps the definition out of the prompt until the model searches for it. */
  defer?: boolean;
}

export type ToolBuilder<Item, Context> = <const Name extends string, Input extends object, Result extends object>(
  tool: ToolDefinition<Item, Context, Name, Input, Result>,
) => ToolDefinition<Item, Context, Name, Input, Result>;

/** Matches any value. Without it, TypeScript widens a literal that `act` returns, such as 'high', to `string`. */
type Unwidened = '' | 0 | {} | null | undefined | Unwidened[] | { [name: string]: Unwidened };

/** A record as `decode` and `authenticate` see it. If a header is repeated, its last value is used. */
export interface SourceRecord {
  topic: string;
  partition: number;
  /** Offsets are 64-bit, so they are kept as decimal text. */
  offset: string;
  key: Buffer | null;
  value: Buffer;
  headers: Record<string, string | undefined>;
  /** The same headers as they were sent, for those that are not UTF-8 text. */
  headerBytes: Record<string, Buffer | undefined>;
  /** Milliseconds since 1970. The producer chooses it, so it may be wrong, unless the topic uses `LogAppendTime`. */
  timestamp: number;
  signal: AbortSignal;
}

/** A record as `decode` sees it. A decoder can say what identifies the item, which its content may not show. */
export interface DecodeRecord extends SourceRecord {
  /** Gives the item this id, unless the pipeline has an `id` function. */
  setId(id: string): void;
  /** Says that the item is one change of something that changes. This is added to what `id` gives, or else is the id. */
  setChangeId(id: string): void;
}

export type Source = {
  topic: string;
  /** Where a new consumer group starts. Default: earliest. */
  from?: 'earliest' | 'latest';
  /** First answers come through Message Batches, at half price. An item waits up to `maxWaitMs`: by default, 24 hours. */
  batch?: boolean | { maxWaitMs?: number };
  /** Returns the item, or `undefined` to skip the record. Default: JSON, plain or as a CloudEvent. */
  decode?(value: Buffer, record: DecodeRecord): unknown;
  /** Set by `decisionsOf`: another pipeline owns the topic, and keeps its records this long. */
  upstream?: { retentionMs: number };
} & (
  | { principal: Principal; authenticate?: undefined }
  | { principal?: undefined; authenticate(record: SourceRecord): Awaitable<Principal | undefined> }
);

export interface Topics {
  intents: string;
  results: string;
  decisions: string;
  approvals: string;
  deadLetters: string;
  verdicts: string;
  digests: string;
}

/** Only a pipeline with a batched source has a batches topic. Its records are for deciders alone. */
export type OwnTopics = Topics & { batches?: string };

/** US dollars per million tokens. */
export interface Price {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
}

/** An SDK client, such as the one for Bedrock or Vertex. */
export interface ModelClient {
  messages: { create(params: never, options: never): { asResponse(): Promise<Response> } };
}

/** Where deciders announce new holds. The types allow `undefined` for environment variables, but `run` refuses it. */
export interface Notify {
  url: string | undefined;
  /** `whsec_` and 24 or more random bytes in base64. While rotating, give both secrets. */
  secret: string | undefined | readonly (string | undefined)[];
  /** The address at which people open the console. Without it, notifications have no links. */
  consoleUrl?: string;
  /** The least time between two notifications from one decider. Default: 1 minute. */
  everyMs?: number;
}

export interface RequestOptions {
  effort?: NonNullable<Anthropic.OutputConfig['effort']>;
  thinking?: Anthropic.ThinkingConfigParam;
  toolChoice?: Anthropic.ToolChoice;
  /** Where inference runs. `'us'` costs a tenth more. `null` sends none, so the workspace's default applies. */
  inferenceGeo?: 'global' | 'us' | (string & {}) | null;
  serviceTier?: 'auto' | 'standard_only';
  /** Names for the `anthropic-beta` header. */
  betas?: readonly string[];
}

/** A further model. It uses the pipeline's `client` and `request.inferenceGeo` unless it is given its own. */
export interface ModelChoice {
  model: string;
  client?: ModelClient;
  request?: RequestOptions;
}

export interface PipelineDefinition<
  ItemSchema = object,
  DecisionSchema = object,
  Context = unknown,
  Tool extends ToolShape = ToolDefinition,
  // TypeScript reads callbacks from the top down, and settles a type parameter when the first of them uses it. So each
  // callback has its own, and one that stands above `context` or `tools` does not settle their types for the rest.
  InPrompt = Context,
  InRule = Context,
  InTools = Context,
  InAct = Context,
  InEscalate = Context,
  RuleTools = ToolShape,
  ActTools = ToolShape,
> {
  name: string;
  model: string;
  mode: 'decide' | 'call' | 'converse';
  sources: readonly Source[];
  item: ItemSchema;
  /**
   * Items of one principal that have the same id are duplicates.
   * Default: the CloudEvents source and id, else the topic, partition and offset.
   */
  id?(item: Infer<ItemSchema>): string | number | bigint;
  /** Dotted paths of the item's fields that holds may show in the clear. */
  show?: readonly string[];
  /** Dotted paths of further fields that approvers may read. They stay sealed, and each reading is recorded. */
  showApprovers?: readonly string[];
  notify?: Notify;
  instructions: string;
  /** Loads state for the prompt. The model is then asked only after earlier items with the same key have finished. */
  context?(args: Omit<ItemArguments<Infer<ItemSchema>, never>, 'context'>): Awaitable<Context>;
  /** Writes the prompt for an item, and must be a pure function. Default: the item as delimited JSON. */
  prompt?(item: Infer<ItemSchema>, context: NoInfer<InPrompt>): Anthropic.MessageParam['content'];
  decision?: DecisionSchema;
  /** Returns `true` to accept, or a message that tells the model what to correct. */
  rule?(
    args: ItemArguments<Infer<ItemSchema>, NoInfer<InRule>, PastCallOf<RuleTools>> & {
      decision: Infer<DecisionSchema>;
    },
  ): Awaitable<boolean | string>;
  tools?(tool: ToolBuilder<Infer<ItemSchema>, NoInfer<InTools>>): readonly Tool[];
  /** Converts a decision into calls, or asks a person to decide. */
  act?(
    args: ItemArguments<Infer<ItemSchema>, NoInfer<InAct>, PastCallOf<ActTools>> & { decision: Infer<DecisionSchema> },
  ): Awaitable<'review' | readonly NoInfer<ActedCall<Tool> & { tool: Tool['name']; input: Unwidened }>[]>;

  /** How many answers the model may give in one turn before the item is held. Default: 3. */
  attempts?: number;
  /** The output budget, thinking included. It doubles after a truncated answer. Default: 8,192. */
  maxTokens?: number;
  /** The most turns that a conversation may have. Default: 10. */
  maxTurns?: number;
  /** How many model calls may be in flight to each model from one process. Default: 64. */
  concurrency?: number;
  /** How long the API may take over an answer, or be silent during a streamed one. Default: 10 minutes. */
  modelTimeoutMs?: number;
  /** Default: 10 seconds. */
  hookTimeoutMs?: number;
  /** How long an intent may wait to start. Default: 24 hours. */
  intentTtlMs?: number;
  /** How long a conversation waits for a result. Default: `intentTtlMs`. */
  resultTimeoutMs?: number;
  /** How long an approval waits before it becomes a dead letter. Default: 3 days. */
  approvalTtlMs?: number;
  /** How long ids and idempotency keys are remembered. It must outlast the sources' retention. Default: 14 days. */
  dedupeWindowMs?: number;
  /** How long Kafka keeps a closed hold, at least `dedupeWindowMs`. Open ones are written again. Default: for ever. */
  closedHoldRetentionMs?: number;
  /** The most US dollars that all workers together may spend in a UTC day. At the cap the pipeline pauses. */
  dailySpendCap?: number;
  /** Prices by model, in place of the built-in ones. */
  prices?: Record<string, Price>;
  request?: RequestOptions;
  /** A model that is asked afresh when `when` says so, or when the first has spent its attempts. */
  escalate?: ModelChoice & {
    /** Must be a pure function. With a decision schema it sees only decisions, and without one every answer. */
    when?(
      args: ItemArguments<Infer<ItemSchema>, NoInfer<InEscalate>> & {
        decision: Infer<DecisionSchema>;
        calls: readonly { tool: string; input: unknown }[];
      },
    ): boolean;
  };
  /** A model that answers once the one in use has been down or overloaded for `afterMs`. Default: 30 seconds. */
  fallback?: ModelChoice & { afterMs?: number };
  /**
   * Makes `check` also refuse patterns for member numbers, and API features that are not eligible under HIPAA.
   * Passing that check does not prove compliance.
   */
  compliance?: 'hipaa';
  /** Property names, enum values, consts and patterns that look like identifiers of people, and are not. */
  notPersonal?: readonly (string | number | RegExp)[];
  client?: ModelClient;
  /** Returns a token for Kafka, such as one for MSK IAM. It is used if KAFKA_SASL_MECHANISM is OAUTHBEARER. */
  kafkaToken?: () => Awaitable<string>;
  topics?: Partial<OwnTopics>;
  /** A prefix for every consumer group, or each one's whole name. Default: the pipeline's name. */
  group?: string | Partial<Record<'decider' | 'executor' | 'indexer', string>>;
}
