import { hash } from 'node:crypto';
import { canonicalJson, stringifyJson } from '../json.ts';
import type { RequestPrefix } from '../model.ts';
import { toJsonSchema } from '../schema/plain.ts';
import { fixedSamples } from '../schema/samples.ts';
import type { PipelineDefinition, ToolDefinition } from './definition.ts';
import { askingPart } from './request.ts';

/** A prompt that walks a stand-in, as it would a linked list, would otherwise never end. */
const MOST_READS = 10_000;

/**
 * A hash of what the model is sent and of the schemas that its answers must fit. The `prompt` hook counts by what it
 * writes for fixed samples. Its source would not do: that leaves out the constants it uses, and differs by loader.
 */
export function contractOf(
  definition: PipelineDefinition,
  tools: readonly ToolDefinition[],
  prefix: RequestPrefix,
): string {
  const schemas = [definition.decision ?? {}, ...tools.map((tool) => tool.input)].map(toJsonSchema);
  const prompts = definition.prompt && samplePrompts(definition);
  return hash('sha256', canonicalJson([askingPart(prefix), schemas, prompts])).slice(0, 16);
}

/** What `prompt` writes for sample items, as JSON. The list is empty if it throws for all of them. */
export function samplePrompts({ item, prompt, context }: PipelineDefinition): string[] {
  const write = (sample: unknown): string[] => {
    try {
      const content: unknown = prompt?.(sample, context && standIn('context'));
      // An async prompt is a mistake that the first item reports. Its rejection must not end the process here.
      if (content instanceof Promise) content.catch(() => {});
      return [stringifyJson(content)];
    } catch {
      return [];
    }
  };
  const written = fixedSamples(toJsonSchema(item)).flatMap(write);
  return [...new Set(written.length > 0 ? written : write(standIn('item')))];
}

/**
 * A value for which there is no schema. It has every property, can be called, is a list of one element, and reads as
 * its own path. A function that it is given, as by `map`, is run, so that the text which that writes counts too.
 */
function standIn(path: string, reads = { left: MOST_READS }): unknown {
  const child = (name: string) => standIn(`${path}.${name}`, reads);
  return new Proxy(() => {}, {
    get(_, name) {
      if (reads.left-- <= 0) throw new RangeError('The prompt reads too much.');
      if (name === Symbol.toPrimitive) return (hint: string) => (hint === 'number' ? 1 : path);
      if (name === Symbol.iterator) return () => [child('0')].values();
      if (name === 'toJSON') return () => path;
      if (name === 'length') return 1;
      return typeof name === 'symbol' ? undefined : child(name);
    },
    apply(_, __, args: unknown[]) {
      const given = args.map((arg) => (typeof arg === 'function' ? (arg(child('0'), 0) as unknown) : arg));
      return standIn(`${path}(${stringifyJson(given)})`, reads);
    },
  });
}
