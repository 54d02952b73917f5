import { lazy } from '../lazy.ts';
import type { RequestPrefix } from '../model.ts';
import { compileChecker, type Checker } from '../schema/checker.ts';
import { contractOf } from './contract.ts';
import type { OwnTopics, PipelineDefinition, ToolDefinition, ToolShape } from './definition.ts';
import type { ContextAbove, FromContext, FromTools } from './inference.ts';
import { modelsOf, type PipelineModels } from './models.ts';
import { buildPrefix } from './request.ts';
import { topicsOf } from './topics.ts';
import { validateDefinition, validateLimits, validateRetention, validateTools } from './validate.ts';

const HOUR = 3_600_000;

export const DEFAULTS = {
  attempts: 3,
  maxTokens: 8192,
  maxTurns: 10,
  concurrency: 64,
  modelTimeoutMs: 600_000,
  hookTimeoutMs: 10_000,
  intentTtlMs: 24 * HOUR,
  resultTimeoutMs: 24 * HOUR,
  approvalTtlMs: 72 * HOUR,
  dedupeWindowMs: 14 * 24 * HOUR,
};
export type Settings = typeof DEFAULTS;

export interface Tool {
  definition: ToolDefinition;
  input(): Checker;
  result(): Checker | undefined;
}

export interface Pipeline<ItemSchema = object, Tools extends ToolShape = ToolShape, DecisionSchema = unknown> {
  readonly kind: 'intentgate.pipeline';
  readonly name: string;
  readonly definition: PipelineDefinition;
  readonly settings: Settings;
  readonly topics: OwnTopics;
  readonly groups: Record<'decider' | 'executor' | 'indexer', string>;
  readonly tools: ReadonlyMap<string, Tool>;
  /** What `mode` means in practice. Other code reads these flags instead of comparing the mode's name. */
  readonly flow: { offersTools: boolean; mustCall: boolean; awaitsResults: boolean };
  item(): Checker;
  decision(): Checker | undefined;
  readonly models: PipelineModels;
  /** The fixed part of a request to the first model. */
  prefix(): RequestPrefix;
  /** A hash of the prompt and the schemas, which shows whether two answers were given to the same instructions. */
  contract(): string;
  /** This is never set. It only carries the schemas' types to `defineExecutor`, `publish` and subscribers. */
  readonly types?: { item: ItemSchema; tools: Tools; decision: DecisionSchema };
}

/** Describes what is read, what the model is asked, and what may come of its answers. */
export function definePipeline<
  ItemSchema extends object,
  DecisionSchema extends object,
  Context = undefined,
  Tools extends ToolShape = never,
  // The parameters from here on let the options come in any order. `PipelineDefinition` explains how.
  Options extends keyof PipelineDefinition = never,
  InPrompt = ContextAbove<Options>,
  InRule = ContextAbove<Options>,
  InTools = ContextAbove<Options>,
  InAct = ContextAbove<Options>,
  InEscalate = ContextAbove<Options>,
  RuleTools extends ToolShape = ToolShape,
  ActTools extends ToolShape = ToolShape,
>(
  typed: PipelineDefinition<
    ItemSchema,
    DecisionSchema,
    Context,
    Tools,
    InPrompt,
    InRule,
    InTools,
    InAct,
    InEscalate,
    RuleTools,
    ActTools
  > & { [Name in Options]?: unknown } & FromContext<InPrompt> &
    FromContext<InRule> &
    FromContext<InTools> &
    FromContext<InAct> &
    FromContext<InEscalate> &
    FromTools<RuleTools> &
    FromTools<ActTools>,
): Pipeline<ItemSchema, Tools, DecisionSchema> {
  const definition = typed as unknown as PipelineDefinition;
  validateDefinition(definition);
  const tools = definition.tools?.((tool) => tool) ?? [];
  validateTools(definition, tools);
  validateLimits(definition.name, tools, definition.dedupeWindowMs ?? DEFAULTS.dedupeWindowMs);
  const settings = settingsOf(definition);
  validateRetention(definition, settings.dedupeWindowMs);

  const { name, mode, decision } = definition;
  const flow = { offersTools: mode !== 'decide', mustCall: mode === 'call', awaitsResults: mode === 'converse' };
  const models = modelsOf(definition, (model, request) =>
    buildPrefix(definition, model, request, flow.offersTools ? tools : [], flow.mustCall),
  );
  const prefix = () => models.model.prefix();
  return {
    kind: 'intentgate.pipeline',
    name,
    definition,
    settings,
    topics: topicsOf(definition),
    groups: groupsOf(definition),
    tools: new Map(tools.map((tool) => [tool.name, compileTool(tool)])),
    flow,
    item: lazy(() => compileChecker(definition.item, 'item')),
    decision: lazy(() => decision && compileChecker(decision, 'answer')),
    models,
    prefix,
    contract: lazy(() => contractOf(definition, tools, prefix())),
  };
}

function compileTool(definition: ToolDefinition): Tool {
  return {
    definition,
    input: lazy(() => compileChecker(definition.input, 'answer')),
    result: lazy(() => definition.result && compileChecker(definition.result, 'data')),
  };
}

function settingsOf(definition: PipelineDefinition): Settings {
  const settings = { ...DEFAULTS, resultTimeoutMs: definition.intentTtlMs ?? DEFAULTS.resultTimeoutMs };
  // Ids must outlast a source's records, and Kafka deletes those by the segment, up to a week after their retention.
  settings.dedupeWindowMs += Math.max(...definition.sources.map(({ upstream }) => upstream?.retentionMs ?? 0));
  for (const name of Object.keys(settings) as (keyof Settings)[]) settings[name] = definition[name] ?? settings[name];
  return settings;
}

function groupsOf({ name, group }: PipelineDefinition): Pipeline['groups'] {
  const prefix = typeof group === 'string' ? group : name;
  const groupOf = (role: keyof Pipeline['groups']) => (typeof group === 'object' && group[role]) || `${prefix}.${role}`;
  return { decider: groupOf('decider'), executor: groupOf('executor'), indexer: groupOf('indexer') };
}
