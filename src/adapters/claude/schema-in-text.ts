import type Anthropic from '@anthropic-ai/sdk';
import { stringifyJson } from '../../core/json.ts';
import type { Answer, RequestPrefix } from '../../core/model.ts';

const ANSWER_WITH_JSON = 'Give your final answer as JSON alone, with no other text. It must fit this JSON Schema:';
const CODE_FENCE = /^```(?:json)?\n(.*)\n```$/s;

/** The same prefix for an API that will not enforce the decision's schema: the instructions state it instead. */
export function withSchemaInText(prefix: RequestPrefix): RequestPrefix {
  const { format, ...output } = prefix.output_config ?? {};
  if (!format) return prefix;
  const instructions = (prefix.system as Anthropic.TextBlockParam[] | undefined)?.[0];
  const demand = `${ANSWER_WITH_JSON}\n<schema>\n${stringifyJson(format.schema)}\n</schema>`;
  const text = instructions ? `${instructions.text}\n\n${demand}` : demand;
  const output_config = Object.keys(output).length > 0 ? output : undefined;
  return { ...prefix, system: [{ ...instructions, type: 'text', text }], output_config };
}

/** A model that is only asked for JSON often puts it in a code block, which is not worth paying for another answer. */
export function unfence({ content }: Answer): void {
  for (const block of content) {
    if (block.type === 'text') block.text = CODE_FENCE.exec(block.text.trim())?.[1] ?? block.text;
  }
}
