import type Anthropic from '@anthropic-ai/sdk';
import { stringifyJson } from '../../src/core/json.ts';
import { refuse } from './api-error.ts';
import { type AnyTool, isCustom } from './check-tools.ts';
import { type Schema, walk } from './json-schema.ts';
import { schemaRefusal } from './schema-subset.ts';
import { digest } from './tokens.ts';

const MAX_STRICT_TOOLS = 20;
const MAX_OPTIONAL = 24;
const MAX_UNIONS = 16;

/** Checks the schemas that constrain the answer, and returns their key in the grammar cache, if there are any. */
export function checkGrammar(
  format: Anthropic.JSONOutputFormat | undefined,
  tools: AnyTool[],
  rules: { allowUnknownKeywords: boolean; deferredToolsCount: boolean },
): string | undefined {
  const check = (schema: unknown, path: string) => {
    const refusal = schemaRefusal(schema, rules);
    if (refusal) refuse(`${path}: ${refusal}`);
  };
  if (format && format.type !== 'json_schema') refuse("output_config.format.type: Input should be 'json_schema'");
  if (format) check(format.schema, 'output_config.format.schema');
  tools.forEach((tool, index) => {
    if (isCustom(tool) && tool.strict) check(tool.input_schema, `tools.${index}.custom`);
  });

  const strict = tools.filter(isCustom).filter((tool) => tool.strict);
  const counted = rules.deferredToolsCount ? strict : strict.filter((tool) => !tool.defer_loading);
  const schemasOf = (some: Anthropic.Tool[]) =>
    [...(format ? [format.schema] : []), ...some.map((tool) => tool.input_schema)] as Schema[];
  checkLimits(counted.length, schemasOf(counted));
  return format || strict.length > 0 ? digest(schemasOf(strict).map(structureOf).join()) : undefined;
}

function checkLimits(strictTools: number, schemas: Schema[]): void {
  if (strictTools > MAX_STRICT_TOOLS) {
    refuse(
      `Too many strict tools (${strictTools}). The maximum number of strict tools supported is ${MAX_STRICT_TOOLS}.`,
    );
  }
  const nodes = schemas.flatMap((schema) => [...walk(schema)]);
  const optional = nodes.flatMap(({ properties = {}, required = [] }) =>
    Object.keys(properties).filter((name) => !required.includes(name)),
  ).length;
  if (optional > MAX_OPTIONAL) {
    refuse(
      `Schemas contains too many optional parameters (${optional}). Reduce their number (limit: ${MAX_OPTIONAL}).`,
    );
  }
  const unions = nodes.filter((node) => node.anyOf ?? Array.isArray(node.type)).length;
  if (unions > MAX_UNIONS) {
    refuse(
      `Schemas contains too many parameters with union types (${unions} parameters with type arrays or anyOf). Reduce their number (limit: ${MAX_UNIONS}).`,
    );
  }
}

/** Leaves out descriptions, because the API does not recompile a grammar when only they change. */
function structureOf(schema: Schema): string {
  const copy = structuredClone(schema);
  for (const node of walk(copy)) delete node.description;
  return stringifyJson(copy);
}
