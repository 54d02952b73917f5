import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { McpTool } from '../../app/index.ts';
import { isObject } from '../../src/core/json.ts';
import { mapValues, type Plain } from '../../src/core/schema/keywords.ts';

interface Case {
  id: string;
  question: { role: string; content: string }[][];
  function: { name: string; description: string; parameters: Plain }[];
}

const TYPES: Plain = { dict: 'object', float: 'number', tuple: 'array', any: undefined };

/** Translates the data set's type names into JSON Schema's. A schema that contradicts itself is not repaired. */
function toJsonSchema({ type, properties, items, ...rest }: Plain): Plain {
  const standard = String(type) in TYPES ? TYPES[String(type)] : type;
  return {
    ...(standard !== undefined && { type: standard }),
    ...rest,
    ...(isObject(properties) && { properties: mapValues(properties as Record<string, Plain>, toJsonSchema) }),
    ...(isObject(items) && { items: toJsonSchema(items) }),
  };
}

/** The set gives a list of acceptable values for each parameter, in which the empty string means "left out". */
function firstChoice(choices: unknown): unknown {
  if (Array.isArray(choices)) return choices.map(firstChoice);
  if (!isObject(choices)) return choices;
  const firsts = Object.entries(choices).map(([name, values]) => [name, firstChoice([values].flat()[0])]);
  return Object.fromEntries(firsts.filter(([, value]) => value !== '' && value !== undefined));
}

/** Reads the "live multiple" set of the Berkeley Function Calling Leaderboard, as an MCP server would list it. */
export function readBfcl(folder: string) {
  const lines = <T>(file: string) =>
    readFileSync(join(folder, file), 'utf8')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line) as T);
  const cases = lines<Case>('cases.jsonl');
  const truths = new Map(lines<{ id: string; ground_truth: Plain[] }>('answers.jsonl').map((one) => [one.id, one]));

  const tools = new Map<string, McpTool & { inputSchema: Plain; answers: unknown[] }>();
  for (const { id, function: offered } of cases) {
    for (const definition of offered) {
      const key = JSON.stringify(definition);
      const name = `${definition.name.replaceAll(/[^\w-]/g, '_').slice(0, 58)}_${tools.size}`;
      const { description, parameters } = definition;
      if (!tools.has(key)) tools.set(key, { name, description, inputSchema: toJsonSchema(parameters), answers: [] });
      const calls = truths.get(id)?.ground_truth.filter((call) => definition.name in call) ?? [];
      tools.get(key)?.answers.push(...calls.map((call) => firstChoice(call[definition.name])));
    }
  }
  const items = cases.map(({ id, question }) => ({ case: id, request: question.flat().at(-1)?.content ?? '' }));
  return { tools: [...tools.values()], items };
}
