import { isObject } from '../json.ts';
import { EFFORTS, modelFacts, type ModelFacts } from '../models.ts';
import type { Pipeline } from '../pipeline/index.ts';
import { note, refusal, type Finding } from './finding.ts';

const LEAST_THINKING_BUDGET = 1024;

type Fault = string | false | undefined;

/** Finds options that the model rejects, or under which no item could finish. */
export function optionFindings(pipeline: Pipeline): Finding[] {
  const { model, request = {}, dailySpendCap, prices, client } = pipeline.definition;
  const facts = modelFacts(model);
  const faults: Record<string, Fault> = {
    'request.effort': request.effort && effortFault(pipeline, facts),
    'request.thinking': request.thinking && thinkingFault(pipeline, facts),
    'request.toolChoice': request.toolChoice && toolChoiceFault(pipeline, facts),
    maxTokens:
      facts &&
      pipeline.settings.maxTokens > facts.maxOutputTokens &&
      `${model} writes at most ${facts.maxOutputTokens} tokens: lower it`,
    // With a custom client the model's name may be an alias, so its price is known only once an answer names it.
    dailySpendCap:
      dailySpendCap !== undefined &&
      !(facts ?? prices?.[model] ?? client) &&
      `the price of ${model} is not known, so the cap would pause the pipeline: add the model to prices`,
  };
  const findings = Object.entries(faults).flatMap(([where, fault]) => (fault ? refusal('option', where, fault) : []));
  const unknown = `${model} is not a known model, so its limits are not checked: check its spelling`;
  return facts ? findings : [...findings, note('option', 'model', unknown)];
}

function effortFault({ definition: { model, request } }: Pipeline, facts?: ModelFacts): Fault {
  const level = EFFORTS.findIndex((effort) => effort === request?.effort);
  if (level < 0) return `use one of ${EFFORTS.join(', ')}`;
  if (facts && !facts.defaultEffort) return `${model} takes no effort: remove it`;
  const most = request?.thinking?.type === 'disabled' && facts?.maxEffortWithoutThinking;
  return most && level > EFFORTS.indexOf(most) && `with thinking disabled, ${model} takes at most "${most}": lower it`;
}

function thinkingFault({ definition: { model, request }, settings }: Pipeline, facts?: ModelFacts): Fault {
  const thinking = request?.thinking;
  if (!isObject(thinking)) return 'give it as { type }';
  if (facts && !facts.thinkingTypes.includes(thinking.type)) {
    return `${model} rejects this type: use ${facts.thinkingTypes.map((type) => `"${type}"`).join(' or ')}`;
  }
  if (thinking.type !== 'enabled') return undefined;
  const fits = thinking.budget_tokens >= LEAST_THINKING_BUDGET && thinking.budget_tokens < settings.maxTokens;
  return !fits && `budget_tokens must be at least ${LEAST_THINKING_BUDGET} and below maxTokens (${settings.maxTokens})`;
}

function toolChoiceFault({ definition: { model, request }, flow, tools }: Pipeline, facts?: ModelFacts): Fault {
  const choice = request?.toolChoice;
  if (!flow.offersTools) return 'mode "decide" sends no tools: remove it, or use mode "call"';
  if (choice?.type === 'auto') return undefined;
  if (choice?.type === 'none') return flow.mustCall && 'mode "call" needs a call, and "none" forbids one: use "auto"';
  if (choice?.type !== 'any' && choice?.type !== 'tool')
    return 'give it as { type }, with "auto", "any", "tool" or "none"';
  if (flow.awaitsResults) return 'a conversation that must call a tool on every turn can never end: use "auto"';
  if (choice.type === 'tool' && !tools.has(choice.name)) return 'it names no tool of the pipeline: correct its name';
  if (facts && !facts.forcedTools)
    return `${model} rejects a forced tool: use "auto"; the gate asks again if no tool is called`;
  return request?.thinking?.type === 'enabled' && 'a forced tool cannot go with thinking "enabled": remove one of them';
}
