import { isObject, valueAt } from '../json.ts';
import {
  BOOLEAN,
  CHECKED_ELSEWHERE,
  COUNT,
  either,
  FUNCTION,
  listOf,
  mapOf,
  OBJECT,
  oneOf,
  option,
  optionsOf,
  POSITIVE,
  required,
  TEXT,
  TIMER_MS,
  type OptionTable,
} from '../options.ts';
import { LONGEST_BATCH_WAIT_MS } from './batched.ts';
import type { Limit, Notify, PipelineDefinition, Price, Source, ToolDefinition, OwnTopics } from './definition.ts';

// To add an option, declare it in definition.ts and give it a row here.

export function isPrincipal(value: unknown): boolean {
  if (!isObject(value) || typeof value.id !== 'string' || value.id === '') return false;
  return Array.isArray(value.scopes) && value.scopes.every((scope) => typeof scope === 'string');
}

export const KAFKA_NAME = option(
  'made of letters, digits, ".", "_" and "-"',
  (value) => typeof value === 'string' && /^[\w.-]{1,200}$/.test(value),
);
export const PRINCIPAL = option('{ id, scopes }, with text as the id and a list of texts as the scopes', isPrincipal);

const STRING = option('text', (value) => typeof value === 'string');
/** An ArkType schema is a function. */
const SCHEMA = option(
  'a schema, such as Type.Object({ … })',
  (value) => OBJECT.accepts(value) || (typeof value === 'function' && '~standard' in value),
);
const MODEL = { ...TEXT, expected: 'the name of one model, such as "claude-opus-5-5"' };
const CLIENT = option(
  'an SDK client, which has messages.create',
  (value) => typeof valueAt(value, ['messages', 'create']) === 'function',
);
const isName = (value: unknown) => typeof value === 'string' && /^[\w.-]+$/.test(value);
const REQUEST = optionsOf<NonNullable<PipelineDefinition['request']>>({
  effort: TEXT,
  thinking: { ...OBJECT, expected: 'an object, as { type }' },
  toolChoice: { ...OBJECT, expected: 'an object, as { type }' },
  inferenceGeo: option('a geography, such as "us" or "global", or null', (value) => value === null || isName(value)),
  serviceTier: oneOf('auto', 'standard_only'),
  betas: listOf(option('the name of one beta, made of letters, digits, "." and "-"', isName)),
});
const MODEL_CHOICE = { model: required(MODEL), client: CLIENT, request: REQUEST };
const DOLLARS = required(
  option('a price in dollars a million tokens', (value) => Number.isFinite(value) && Number(value) >= 0),
);
const BATCH_WAIT_MS = option(
  `a whole number from 1000 to ${LONGEST_BATCH_WAIT_MS}, which is 24 hours`,
  (value) => COUNT.accepts(value) && Number(value) >= 1000 && Number(value) <= LONGEST_BATCH_WAIT_MS,
);
const MAX = option('a number from 0', (value) => Number.isFinite(value) && Number(value) >= 0);
const LITERAL = option(
  'text, a number or a regular expression',
  (value) => typeof value === 'string' || typeof value === 'number' || value instanceof RegExp,
);

export const PIPELINE_OPTIONS: OptionTable<PipelineDefinition> = {
  name: required(KAFKA_NAME),
  model: required(MODEL),
  mode: required(oneOf('decide', 'call', 'converse')),
  sources: required(listOf(OBJECT), 'Give at least one source, as { topic, principal }.'),
  item: required(SCHEMA),
  id: FUNCTION,
  show: listOf(TEXT),
  showApprovers: listOf(TEXT),
  notify: optionsOf<Notify>({ url: CHECKED_ELSEWHERE, secret: CHECKED_ELSEWHERE, consoleUrl: TEXT, everyMs: TIMER_MS }),
  instructions: required(TEXT, 'Tell the model what to do with an item.'),
  context: FUNCTION,
  prompt: FUNCTION,
  decision: SCHEMA,
  rule: FUNCTION,
  tools: { ...FUNCTION, expected: 'a function, as (tool) => [tool({ … })]' },
  act: FUNCTION,
  attempts: COUNT,
  maxTokens: COUNT,
  maxTurns: COUNT,
  concurrency: COUNT,
  modelTimeoutMs: TIMER_MS,
  hookTimeoutMs: TIMER_MS,
  intentTtlMs: COUNT,
  resultTimeoutMs: COUNT,
  approvalTtlMs: COUNT,
  dedupeWindowMs: COUNT,
  closedHoldRetentionMs: COUNT,
  dailySpendCap: POSITIVE,
  prices: mapOf(optionsOf<Price>({ input: DOLLARS, output: DOLLARS, cacheRead: DOLLARS, cacheWrite: DOLLARS })),
  request: REQUEST,
  escalate: optionsOf<NonNullable<PipelineDefinition['escalate']>>({ ...MODEL_CHOICE, when: FUNCTION }),
  fallback: optionsOf<NonNullable<PipelineDefinition['fallback']>>({ ...MODEL_CHOICE, afterMs: TIMER_MS }),
  compliance: oneOf('hipaa'),
  notPersonal: listOf(LITERAL),
  client: CLIENT,
  kafkaToken: FUNCTION,
  topics: optionsOf<OwnTopics>({
    intents: KAFKA_NAME,
    results: KAFKA_NAME,
    decisions: KAFKA_NAME,
    approvals: KAFKA_NAME,
    deadLetters: KAFKA_NAME,
    verdicts: KAFKA_NAME,
    digests: KAFKA_NAME,
    batches: KAFKA_NAME,
  }),
  group: either(TEXT, optionsOf({ decider: TEXT, executor: TEXT, indexer: TEXT })),
};

export const SOURCE_OPTIONS: OptionTable<Source> = {
  topic: required(KAFKA_NAME),
  from: oneOf('earliest', 'latest'),
  batch: either(BOOLEAN, optionsOf({ maxWaitMs: BATCH_WAIT_MS })),
  decode: FUNCTION,
  upstream: optionsOf({ retentionMs: required(COUNT) }),
  principal: PRINCIPAL,
  authenticate: FUNCTION,
};

export const TOOL_OPTIONS: OptionTable<ToolDefinition> = {
  name: required(STRING),
  description: STRING,
  input: required(SCHEMA),
  result: SCHEMA,
  effect: required(oneOf('read', 'write')),
  allow: required(FUNCTION, 'It says which principals may call the tool.'),
  rule: FUNCTION,
  needsApproval: FUNCTION,
  idempotencyKey: FUNCTION,
  limits: listOf(
    optionsOf<Limit<object>>({
      name: required(KAFKA_NAME),
      per: FUNCTION,
      amount: FUNCTION,
      max: required(MAX),
      windowMs: required(COUNT),
    }),
  ),
  defer: BOOLEAN,
};
