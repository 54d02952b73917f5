import { UsageError } from '../errors.ts';
import { isObject } from '../json.ts';
import { declaresPath } from '../schema/preview.ts';
import type { PipelineDefinition, ToolDefinition } from './definition.ts';
import { topicsOf } from './topics.ts';

// Pipeline files are loaded without a type check, and a mistyped `needsAproval` must not switch a guard off.
const PIPELINE_OPTIONS =
  'name model mode sources item id show instructions context prompt decision rule tools act dailySpendCap prices request compliance notPersonal client topics group';
const SOURCE_OPTIONS = 'topic from decode principal authenticate';
const TOOL_OPTIONS = 'name description input result effect allow rule needsApproval idempotencyKey defer';
const TOPIC_OPTIONS = 'intents results decisions approvals deadLetters verdicts';

export const KAFKA_NAME = /^[\w.-]{1,200}$/;

export function demand(condition: unknown, where: string, problem: string): asserts condition {
  if (!condition) throw new UsageError(`${where}: ${problem}`);
}

export function demandKnownOptions(options: object, known: string, where: string): void {
  const names = known.split(' ');
  for (const name of Object.keys(options)) {
    demand(names.includes(name), where, `"${name}" is not an option. The options are ${names.join(', ')}.`);
  }
}

export function demandFunctions(options: object, names: string, where: string): void {
  for (const name of names.split(' ')) {
    const value: unknown = Reflect.get(options, name);
    demand(value === undefined || typeof value === 'function', where, `${name} must be a function.`);
  }
}

export function demandPositiveInteger(value: unknown, name: string, where: string): void {
  const valid = value === undefined || (Number.isSafeInteger(value) && Number(value) > 0);
  demand(valid, where, `${name} must be a whole number above 0.`);
}

export function isPrincipal(value: unknown): boolean {
  if (!isObject(value) || typeof value.id !== 'string' || value.id === '') return false;
  return Array.isArray(value.scopes) && value.scopes.every((scope) => typeof scope === 'string');
}

export function validateDefinition(definition: PipelineDefinition, numbers: (keyof PipelineDefinition)[]): void {
  const { name, mode, decision, dailySpendCap, compliance, notPersonal = [] } = definition;
  demand(KAFKA_NAME.test(name ?? ''), 'Pipeline', 'name must be made of letters, digits, ".", "_" and "-".');
  const where = `Pipeline ${name}`;
  demandKnownOptions(definition, `${PIPELINE_OPTIONS} ${numbers.join(' ')}`, where);
  demandKnownOptions(definition.request ?? {}, 'effort thinking toolChoice', `${where}, request`);
  demandFunctions(definition, 'id context prompt rule tools act', where);
  for (const number of numbers) demandPositiveInteger(definition[number], number, where);
  demand(dailySpendCap === undefined || dailySpendCap > 0, where, 'dailySpendCap must be above 0.');
  demand(compliance === undefined || compliance === 'hipaa', where, 'compliance must be "hipaa", or left out.');
  demand(notPersonal instanceof Array, where, 'notPersonal must be a list of literals and regular expressions.');
  demand(definition.model, where, 'give a model, such as "claude-opus-5".');
  demand(definition.instructions?.trim(), where, 'give instructions for the model.');
  demand(isObject(definition.item), where, 'give an item schema.');
  demand(['decide', 'call', 'converse'].includes(mode), where, 'mode must be "decide", "call" or "converse".');
  demand(mode !== 'decide' || decision, where, 'mode "decide" needs a decision schema.');
  demand(mode !== 'call' || !decision, where, 'mode "call" has no decision. Remove it, or use "decide" or "converse".');
  demand(decision || !(definition.act ?? definition.rule), where, 'act and rule need a decision schema.');
  for (const path of definition.show ?? []) {
    demand(declaresPath(definition.item, path), where, `show lists "${path}", which the item schema does not declare.`);
  }
  for (const [model, price] of Object.entries(definition.prices ?? {})) {
    const figures = [price?.input, price?.output, price?.cacheRead, price?.cacheWrite];
    const problem = `the price of ${model} needs input, output, cacheRead and cacheWrite, in dollars a million tokens.`;
    for (const dollars of figures) demand(Number.isFinite(dollars) && dollars >= 0, where, problem);
  }
  validateTopics(definition, where);
}

function validateTopics(definition: PipelineDefinition, where: string): void {
  const { sources, group } = definition;
  const topics = topicsOf(definition);
  demand(sources?.length > 0, where, 'give at least one source, as { topic, principal }.');
  demandKnownOptions(topics, TOPIC_OPTIONS, `${where}, topics`);
  if (isObject(group)) demandKnownOptions(group, 'decider executor indexer', `${where}, group`);
  const names = [...sources.map((source) => source.topic), ...Object.values(topics)];
  for (const [index, topic] of names.entries()) {
    demand(KAFKA_NAME.test(topic ?? ''), where, `"${topic}" is not a legal topic name.`);
    demand(names.indexOf(topic) === index, where, `topic ${topic} is named twice. Each use needs its own topic.`);
  }
  for (const source of sources) {
    const at = `${where}, source ${source.topic}`;
    demandKnownOptions(source, SOURCE_OPTIONS, at);
    demandFunctions(source, 'decode authenticate', at);
    const identified = source.authenticate ? !source.principal : isPrincipal(source.principal);
    demand(identified, at, 'give either principal, as { id, scopes }, or authenticate.');
    demand([undefined, 'earliest', 'latest'].includes(source.from), at, 'from must be "earliest" or "latest".');
  }
}

export function validateTools({ name, mode, act }: PipelineDefinition, tools: readonly ToolDefinition[]): void {
  const where = `Pipeline ${name}`;
  demand(tools instanceof Array, where, 'tools must return a list.');
  demand(mode === 'decide' || tools.length > 0, where, `mode "${mode}" needs at least one tool.`);
  demand(mode !== 'decide' || tools.length === 0 || act, where, 'in mode "decide" only act can call tools. Add act.');
  const seen = new Set<string>();
  for (const tool of tools) {
    const at = `${where}, tool ${tool.name}`;
    demand(typeof tool.name === 'string' && !seen.has(tool.name), at, 'each tool needs a name of its own.');
    seen.add(tool.name);
    demandKnownOptions(tool, TOOL_OPTIONS, at);
    demandFunctions(tool, 'allow rule needsApproval idempotencyKey', at);
    demand(isObject(tool.input), at, 'give an input schema.');
    demand(mode === 'decide' || typeof tool.description === 'string', at, 'give a description for the model.');
    demand(tool.effect === 'read' || tool.effect === 'write', at, 'effect must be "read" or "write".');
    demand(tool.allow !== undefined, at, 'allow is required. It says which principals may call the tool.');
    const keyed = mode !== 'converse' || tool.effect === 'read' || tool.idempotencyKey !== undefined;
    demand(keyed, at, 'a write in a conversation needs an idempotencyKey, because the model may ask for it twice.');
  }
}
