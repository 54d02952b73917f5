import { stringifyJson } from '../json.ts';
import { STRICT_LIMITS } from '../limits.ts';
import type { RequestPrefix } from '../model.ts';
import { modelFacts } from '../models.ts';
import type { Wire } from '../schema/wire.ts';
import { prefixTokens } from '../tokens.ts';
import { note, refusal, type Finding } from './finding.ts';

const MOST_DEFERRED_TOOLS = 10_000;
const MOST_REQUEST_BYTES = 32_000_000;
/** With more tools than this in the prompt, `check` suggests deferring some of them. */
const MANY_LOADED_TOOLS = 50;

/** Schemas over the API's limits only get a note, because they can be shown to the model without being enforced. */
export function strictLimitFindings(decision: Wire | undefined, tools: readonly Wire[]): Finding[] {
  const alone = excesses(0, decision ? [decision] : []);
  if (alone) {
    const mend = 'make optional properties required, and replace nullable ones and other unions with plain types';
    const effect = 'If the API refuses it, the model is only shown the schema, and more answers may need a second try';
    return [note('strict_limits', 'decision', `it has ${alone}. ${effect}: ${mend}`)];
  }
  const together = excesses(tools.length, decision ? [decision, ...tools] : tools);
  const effect =
    'If the API refuses them, strict stays on what fits, writes first. The gate checks every call either way';
  return together ? [note('strict_limits', 'tools', `a request has ${together}. ${effect}`)] : [];
}

function excesses(tools: number, wires: readonly Wire[]): string {
  const sum = (count: 'optionals' | 'unions') => wires.reduce((total, wire) => total + wire[count], 0);
  const counts = [
    [tools, STRICT_LIMITS.tools, 'strict tools'],
    [sum('optionals'), STRICT_LIMITS.optional, 'optional parameters'],
    [sum('unions'), STRICT_LIMITS.unions, 'parameters with a union type'],
  ] as const;
  return counts.flatMap(([count, most, what]) => (count > most ? `${count} ${what} (limit ${most})` : [])).join(', ');
}

/** Whether the part of the request that never changes is too short to cache, or too long to send. */
export function prefixFindings(prefix: RequestPrefix): Finding[] {
  const { model, tools = [] } = prefix;
  const loaded = tools.filter((tool) => !('defer_loading' in tool));
  const tokens = prefixTokens(prefix);
  const facts = modelFacts(model);
  const about = `the instructions and schemas come to about ${tokens} tokens`;

  const findings: Finding[] = [];
  const refuse = (where: string, message: string) => findings.push(refusal('size', where, message));
  if (tools.length - loaded.length > MOST_DEFERRED_TOOLS) {
    refuse('tools', `the API takes at most ${MOST_DEFERRED_TOOLS} deferred tools: split the pipeline`);
  }
  if (Buffer.byteLength(stringifyJson(prefix)) > MOST_REQUEST_BYTES) {
    refuse('prompt', 'the instructions and tools are over the 32 MB of a request: shorten them');
  } else if (facts && tokens > facts.contextTokens) {
    refuse('prompt', `${about}, and ${model} reads ${facts.contextTokens}: shorten them, or defer tools`);
  } else if (loaded.length > MANY_LOADED_TOOLS) {
    const remedy = 'set defer on the tools that are seldom called';
    findings.push(note('size', 'tools', `${about}, read for every item: ${remedy}`));
  } else if (facts && tokens < facts.minCacheTokens) {
    const effect = 'each item pays for them in full';
    findings.push(note('uncached', 'prompt', `${about}, and ${model} caches from ${facts.minCacheTokens}: ${effect}`));
  }
  return findings;
}
