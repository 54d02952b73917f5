import { EFFORTS, modelFacts, type ModelFacts } from '../models.ts';
import type { Pipeline } from '../pipeline/index.ts';
import { allModels, type PipelineModel } from '../pipeline/models.ts';
import { note, refusal, type Finding } from './finding.ts';

const LEAST_THINKING_BUDGET = 1024;

type Fault = string | false | null | undefined;

/** Finds options that a model rejects, or under which no item could finish. */
export function optionFindings(pipeline: Pipeline): Finding[] {
  return allModels(pipeline.models).flatMap((model) => modelFindings(pipeline, model));
}

function modelFindings(pipeline: Pipeline, model: PipelineModel): Finding[] {
  const { dailySpendCap, prices, compliance } = pipeline.definition;
  const { name, request, role } = model;
  const facts = modelFacts(name);
  const own = (option: string) => (role === 'model' ? option : `${role}.${option}`);
  const faults: Record<string, Fault> = {
    [own('request.effort')]: request.effort && effortFault(model, facts),
    [own('request.thinking')]: request.thinking && thinkingFault(pipeline, model, facts),
    [own('request.toolChoice')]: request.toolChoice && toolChoiceFault(pipeline, model, facts),
    [own('request.inferenceGeo')]: request.inferenceGeo && geoFault(model, facts),
    maxTokens:
      facts &&
      pipeline.settings.maxTokens > facts.maxOutputTokens &&
      `${name} writes at most ${facts.maxOutputTokens} tokens: lower it`,
    dailySpendCap:
      dailySpendCap !== undefined &&
      !(facts ?? prices?.[name]) &&
      `the price of ${name} is not known, so the cap would pause the pipeline: add the model to prices`,
  };
  const findings = Object.entries(faults).flatMap(([where, fault]) => (fault ? refusal('option', where, fault) : []));
  if (compliance === 'hipaa' && request.betas?.length) {
    findings.push(refusal('not_eligible', own('request.betas'), 'betas are not covered under HIPAA: remove them'));
  }
  const unknown = `${name} is not a known model, so its limits are not checked: check its spelling`;
  return facts ? findings : [...findings, note('option', own('model'), unknown)];
}

function effortFault({ name, request }: PipelineModel, facts?: ModelFacts): Fault {
  const level = EFFORTS.findIndex((effort) => effort === request.effort);
  if (level < 0) return `use one of ${EFFORTS.join(', ')}`;
  if (facts && !facts.defaultEffort) return `${name} takes no effort: remove it`;
  const type = request.thinking?.type;
  const most = (type === 'disabled' || type === 'between_tools') && facts?.maxEffortWithoutThinking;
  return most && level > EFFORTS.indexOf(most) && `with thinking ${type}, ${name} takes at most "${most}": lower it`;
}

function thinkingFault(
  { settings }: Pipeline,
  { name, request: { thinking } }: PipelineModel,
  facts?: ModelFacts,
): Fault {
  if (typeof thinking?.type !== 'string') return 'give it as { type }';
  if (facts && !facts.thinkingTypes.includes(thinking.type)) {
    return `${name} rejects this type: use ${facts.thinkingTypes.map((type) => `"${type}"`).join(' or ')}`;
  }
  if (thinking.type !== 'enabled') return undefined;
  const fits = thinking.budget_tokens >= LEAST_THINKING_BUDGET && thinking.budget_tokens < settings.maxTokens;
  return !fits && `budget_tokens must be at least ${LEAST_THINKING_BUDGET} and below maxTokens (${settings.maxTokens})`;
}

function toolChoiceFault({ flow, tools }: Pipeline, { name, request }: PipelineModel, facts?: ModelFacts): Fault {
  const choice = request.toolChoice;
  if (!flow.offersTools) return 'mode "decide" sends no tools: remove it, or use mode "call"';
  if (choice?.type === 'auto') return undefined;
  if (choice?.type === 'none') return flow.mustCall && 'mode "call" needs a call, and "none" forbids one: use "auto"';
  if (choice?.type !== 'any' && choice?.type !== 'tool')
    return 'give it as { type }, with "auto", "any", "tool" or "none"';
  if (flow.awaitsResults) return 'a conversation that must call a tool on every turn can never end: use "auto"';
  if (choice.type === 'tool' && !tools.has(choice.name)) return 'it names no tool of the pipeline: correct its name';
  if (facts && !facts.forcedTools)
    return `${name} rejects a forced tool: use "auto"; the gate asks again if no tool is called`;
  return request.thinking?.type === 'enabled' && 'a forced tool cannot go with thinking "enabled": remove one of them';
}

function geoFault({ name, client }: PipelineModel, facts?: ModelFacts): Fault {
  if (facts && !facts.takesGeo) return `${name} takes no geography: use a later model, or set it to null`;
  // The clients of Bedrock, Vertex and Foundry are those without batches.
  const isCloud = client && !('batches' in client.messages);
  return isCloud && 'a cloud takes the geography from its client’s region: set it to null';
}
