import { demand, demandOptions } from '../options.ts';
import { declaresPath } from '../schema/preview.ts';
import type { PipelineDefinition, ToolDefinition } from './definition.ts';
import { KAFKA_NAME, PIPELINE_OPTIONS, SOURCE_OPTIONS, TOOL_OPTIONS } from './option-tables.ts';
import { topicsOf } from './topics.ts';

export { demand };
export { isPrincipal } from './option-tables.ts';

/** Checks each option against its row in `option-tables.ts`, and then how the options go together. */
export function validateDefinition(definition: PipelineDefinition): void {
  const where = KAFKA_NAME.accepts(definition?.name) ? `Pipeline ${definition.name}` : 'Pipeline';
  demandOptions(definition, PIPELINE_OPTIONS, where);
  const { mode, decision } = definition;
  demand(mode !== 'decide' || decision, where, 'mode "decide" needs a decision schema.');
  demand(mode !== 'call' || !decision, where, 'mode "call" has no decision. Remove it, or use "decide" or "converse".');
  demand(decision || !(definition.act ?? definition.rule), where, 'act and rule need a decision schema.');
  for (const option of ['show', 'showApprovers'] as const) {
    for (const path of definition[option] ?? []) {
      demand(
        declaresPath(definition.item, path),
        where,
        `${option} lists "${path}", which the item schema does not declare.`,
      );
    }
  }
  validateSources(definition, where);
}

/** A closed hold is the only record that its item was dealt with. */
export function validateRetention({ name, closedHoldRetentionMs }: PipelineDefinition, dedupeWindowMs: number): void {
  demand(
    (closedHoldRetentionMs ?? Infinity) >= dedupeWindowMs,
    `Pipeline ${name}`,
    `closedHoldRetentionMs must be at least dedupeWindowMs (${dedupeWindowMs}), or a closed item could be decided again.`,
  );
}

function validateSources(definition: PipelineDefinition, where: string): void {
  const { sources } = definition;
  demand(sources.length > 0, where, 'give at least one source, as { topic, principal }.');
  for (const [index, source] of sources.entries()) {
    const at = `${where}, source ${KAFKA_NAME.accepts(source.topic) ? source.topic : index + 1}`;
    demandOptions(source, SOURCE_OPTIONS, at);
    demand(
      !source.authenticate !== !source.principal,
      at,
      'give either principal, as { id, scopes }, or authenticate.',
    );
  }
  const names = [...sources.map((source) => source.topic), ...Object.values(topicsOf(definition))];
  for (const [index, topic] of names.entries()) {
    demand(KAFKA_NAME.accepts(topic), where, `"${topic}" is not a legal topic name.`);
    demand(names.indexOf(topic) === index, where, `topic ${topic} is named twice. Each use needs its own topic.`);
  }
}

export function validateLimits(name: string, tools: readonly ToolDefinition[], dedupeWindowMs: number): void {
  const terms = new Map<string, string>();
  for (const { name: tool, effect, limits = [] } of tools) {
    for (const limit of limits) {
      const at = `Pipeline ${name}, tool ${tool}, limit ${limit.name}`;
      demand(effect === 'write', at, 'only a write can have limits.');
      demand(
        limits.filter((each) => each.name === limit.name).length === 1,
        at,
        'the tool has two limits of this name.',
      );
      demand(
        limit.windowMs <= dedupeWindowMs,
        at,
        `writes are remembered for ${dedupeWindowMs} ms. Raise dedupeWindowMs to its windowMs.`,
      );
      const own = JSON.stringify([limit.max, limit.windowMs, limit.per === undefined]);
      demand(
        (terms.get(limit.name) ?? own) === own,
        at,
        'tools that share a limit must agree on max and windowMs, and on having per.',
      );
      terms.set(limit.name, own);
    }
  }
}

export function validateTools({ name, mode, act }: PipelineDefinition, tools: readonly ToolDefinition[]): void {
  const where = `Pipeline ${name}`;
  demand(tools instanceof Array, where, 'tools must return a list.');
  demand(mode === 'decide' || tools.length > 0, where, `mode "${mode}" needs at least one tool.`);
  demand(mode !== 'decide' || tools.length === 0 || act, where, 'in mode "decide" only act can call tools. Add act.');
  const seen = new Set<string>();
  for (const [index, tool] of tools.entries()) {
    const at = `${where}, tool ${typeof tool?.name === 'string' ? tool.name : index + 1}`;
    demandOptions(tool, TOOL_OPTIONS, at);
    demand(!seen.has(tool.name), at, 'each tool needs a name of its own.');
    seen.add(tool.name);
    demand(mode === 'decide' || tool.description !== undefined, at, 'give a description for the model.');
    const keyed = mode !== 'converse' || tool.effect === 'read' || tool.idempotencyKey !== undefined;
    demand(keyed, at, 'a write in a conversation needs an idempotencyKey, because the model may ask for it twice.');
  }
}
