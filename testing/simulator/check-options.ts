import { isObject } from '../../src/core/json.ts';
import { EFFORTS, type ModelFacts, MODELS } from '../../src/core/models.ts';
import { ApiError, refuse, refuseExtraFields, words } from './api-error.ts';
import type { Body } from './request.ts';

const FIELDS = words(`model messages max_tokens system tools tool_choice thinking output_config cache_control metadata
  stop_sequences stream service_tier speed inference_geo container diagnostics`);
const OUTPUT_CONFIG_FIELDS = new Set(['effort', 'format']);

export function findModel(model: unknown): ModelFacts {
  if (typeof model !== 'string') refuse('model: Field required');
  const name = model.replace(/(?<=-4-5)-\d{8}$/, '');
  if (!Object.hasOwn(MODELS, name)) throw new ApiError(404, { message: `model: ${model}` });
  return MODELS[name]!;
}

export function forcesTool({ tool_choice }: Body): boolean {
  return tool_choice?.type === 'any' || tool_choice?.type === 'tool';
}

export function checkOptions(body: Body, facts: ModelFacts): void {
  for (const name of ['temperature', 'top_p', 'top_k']) {
    if (name in body) refuse(`\`${name}\` is not supported in this version of the API`);
  }
  refuseExtraFields(body, FIELDS, '');
  refuseExtraFields(body.output_config ?? {}, OUTPUT_CONFIG_FIELDS, 'output_config.');
  checkPlacement(body, facts);
  checkThinking(body, facts);
  checkToolChoice(body, facts);
}

function checkPlacement({ model, inference_geo: geo, service_tier: tier }: Body, facts: ModelFacts): void {
  if (geo && !facts.takesGeo) refuse(`inference_geo is not supported for ${model}`);
  if (geo && geo !== 'us' && geo !== 'global') refuse("inference_geo: Input should be 'global' or 'us'");
  if (tier && tier !== 'auto' && tier !== 'standard_only') {
    refuse("service_tier: Input should be 'auto' or 'standard_only'");
  }
}

function checkThinking({ model, thinking, output_config }: Body, facts: ModelFacts): void {
  const effort = output_config?.effort;
  if (effort && !EFFORTS.includes(effort)) refuse(`output_config.effort: Input should be one of ${EFFORTS.join(', ')}`);
  if (effort && !facts.defaultEffort) refuse('This model does not support the effort parameter');
  if (thinking === undefined) return;
  if (!isObject(thinking)) refuse('thinking: Input should be a valid dictionary');
  if (!facts.thinkingTypes.includes(thinking.type)) {
    refuse(`"thinking.type.${thinking.type}" is not supported for ${model}`);
  }
  if (thinking.type === 'enabled' && !(thinking.budget_tokens >= 1024)) {
    refuse('thinking.enabled.budget_tokens: Input should be greater than or equal to 1024');
  }
  const ceiling = (thinking.type === 'disabled' || thinking.type === 'between_tools') && facts.maxEffortWithoutThinking;
  if (effort && ceiling && EFFORTS.indexOf(effort) > EFFORTS.indexOf(ceiling)) {
    refuse(`output_config.effort: '${effort}' is not supported when thinking is disabled`);
  }
}

function checkToolChoice(body: Body, facts: ModelFacts): void {
  const { tool_choice: choice, tools = [] } = body;
  if (choice === undefined) return;
  if (!['auto', 'none', 'any', 'tool'].includes(choice?.type)) {
    refuse("tool_choice.type: Input should be 'auto', 'any', 'tool' or 'none'");
  }
  if (!forcesTool(body)) return;
  if (!facts.forcedTools) refuse('tool_choice: type "tool" and "any" are not supported for this model');
  if (body.thinking?.type === 'enabled') refuse('Thinking may not be enabled when tool_choice forces tool use');
  if (tools.length === 0) refuse(`tool_choice.${choice.type} may only be specified while providing tools`);
  if (choice.type === 'tool' && !tools.some((tool) => 'name' in tool && tool.name === choice.name)) {
    refuse(`Tool '${choice.name}' not found in provided tools`);
  }
}

export function refuseStructuredOutputs({ output_config, tools }: Body): void {
  if (output_config?.format) refuse('output_config.format: Extra inputs are not permitted');
  const index = Array.isArray(tools) ? tools.findIndex((tool) => isObject(tool) && 'strict' in tool) : -1;
  if (index >= 0) refuse(`tools.${index}.custom.strict: Extra inputs are not permitted`);
}

export function checkMaxTokens(body: Body, facts: ModelFacts): void {
  const { max_tokens: max, thinking } = body;
  if (max === undefined) refuse('max_tokens: Field required');
  if (!Number.isInteger(max) || max < 0) refuse('max_tokens: Input should be an integer greater than or equal to 0');
  if (max > facts.maxOutputTokens) {
    refuse(
      `max_tokens: ${max} > ${facts.maxOutputTokens}, which is the maximum allowed number of output tokens for ${body.model}`,
    );
  }
  if (thinking?.type === 'enabled' && max <= thinking.budget_tokens) {
    refuse('`max_tokens` must be greater than `thinking.budget_tokens`');
  }
  if (max === 0 && (body.output_config?.format || forcesTool(body))) {
    refuse('max_tokens: 0 cannot be used with output_config.format or a forced tool');
  }
}
