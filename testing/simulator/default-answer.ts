import { isObject, stringifyJson } from '../../src/core/json.ts';
import type { Conversation } from './check-messages.ts';
import { forcesTool } from './check-options.ts';
import type { Schema } from './json-schema.ts';
import type { Prefix } from './prefix.ts';
import { Random } from './random.ts';
import type { Output } from './reply.ts';
import type { SimulatedRequest } from './request.ts';
import { sampleValue } from './sample-value.ts';

/** Calls a tool until one call has succeeded, then answers. The values fit their schemas but mean nothing. */
export function defaultAnswer(request: SimulatedRequest, prefix: Prefix, { turns }: Conversation): Output {
  const random = new Random(`${request.turn} ${request.text}`);
  const known = isObject(request.item) ? request.item : {};
  const served = turns.some((turn) => turn.blocks.some((block) => block.type === 'tool_result' && !block.is_error));
  if (prefix.callable.length > 0 && (!served || forcesTool(request.body))) {
    const tool = random.pick(prefix.callable);
    return {
      kind: 'calls',
      calls: [{ tool: tool.name, input: sampleValue(tool.input_schema as Schema, random, known) }],
    };
  }
  const text = prefix.format ? stringifyJson(sampleValue(prefix.format, random, known)) : 'This is a simulated answer.';
  return { kind: 'text', text };
}
