import { createHash } from 'node:crypto';
import type Anthropic from '@anthropic-ai/sdk';
import type { Log } from '../../core/health.ts';
import { STRICT_LIMITS } from '../../core/limits.ts';
import type { RequestPrefix } from '../../core/model.ts';
import { FLEET_PATIENCE_MS, type Fleet } from './fleet.ts';
import type { Failure } from './outcome.ts';
import { Head } from './transport.ts';
import { countParameters } from '../../core/schema/wire.ts';

const TOO_MUCH = /too many (strict tools|optional parameters|parameters)|too complex|grammar is too large/i;
const OVER_A_COUNT = /^(Too many strict tools|Schemas contains too many)/;
const RECALL_EVERY_MS = 30_000;

/**
 * The prefix to send. It starts with every tool strict, and each step keeps fewer so. The steps depend on the prefix
 * alone, so workers that agree on a number send the same bytes.
 */
export class StrictFallback {
  head: Head;
  readonly #prefix: RequestPrefix;
  readonly #writeTools: ReadonlySet<string>;
  readonly #strictTools: Anthropic.Tool[];
  readonly #fleet: Fleet | undefined;
  readonly #log: Log;
  readonly #hash: string;
  #kept: Anthropic.Tool[];
  #step = 0;
  #acceptedStep = 0;
  #everAccepted = false;
  #recallAt = 0;
  #firstRecallUntil = 0;

  constructor(
    options: { prefix: RequestPrefix; writeTools: ReadonlySet<string>; fleet?: Fleet; log: Log },
    wake: () => void,
  ) {
    this.#prefix = options.prefix;
    this.#writeTools = options.writeTools;
    this.#log = options.log;
    this.head = new Head(options.prefix);
    this.#strictTools = (options.prefix.tools ?? []).filter(
      (tool): tool is Anthropic.Tool => 'input_schema' in tool && tool.strict === true,
    );
    this.#kept = this.#strictTools;
    this.#hash = createHash('sha256').update(this.head.bytes).digest('hex').slice(0, 32);
    this.#fleet = this.#strictTools.length > 0 ? options.fleet : undefined;
    if (!this.#fleet) return;
    this.#firstRecallUntil = performance.now() + FLEET_PATIENCE_MS;
    void this.#share().then(() => {
      this.#firstRecallUntil = 0;
      wake();
    });
  }

  waitMs(now: number): number {
    return this.#firstRecallUntil - now;
  }

  /** Takes a step if that may mend what a probe with this head was refused for, and says whether to probe again. */
  mends(failure: Failure, head: Head): boolean {
    if (failure.kind !== 'refused' || !TOO_MUCH.test(failure.message ?? '')) return false;
    return head !== this.head || this.#takeStep();
  }

  /**
   * The same for an item's request. Its refusal may quote the item, so it counts only if it is the one to expect:
   * the prefix has never been accepted, and is over a published limit.
   */
  mendsWithoutProbe(failure: Failure, head: Head): boolean {
    if (head.prefix !== this.#prefix || failure.kind !== 'refused' || !OVER_A_COUNT.test(failure.message ?? ''))
      return false;
    if (head !== this.head) return true;
    return !this.#everAccepted && this.#withinLimits().length < this.#kept.length && this.#takeStep();
  }

  /** A step is logged and shared only once the API has accepted it. */
  accepted(head: Head, now: number): void {
    this.#everAccepted = true;
    if (head !== this.head) return;
    if (this.#acceptedStep < this.#step) {
      this.#acceptedStep = this.#step;
      this.#recallAt = 0;
      this.#log.warn(
        { strict: this.#kept.map((tool) => tool.name), notStrict: this.#strictTools.length - this.#kept.length },
        'The API cannot take every tool as strict, so the rest are sent without. Every call is still checked here.',
      );
    }
    if (this.#fleet && this.#step > 0 && now >= this.#recallAt) {
      this.#recallAt = now + RECALL_EVERY_MS;
      void this.#share();
    }
  }

  async #share(): Promise<void> {
    const step = await this.#fleet?.shareStrictStep(this.#hash, this.#acceptedStep).catch(() => 0);
    while (this.#step < (step ?? 0) && this.#takeStep());
  }

  #takeStep(): boolean {
    if (this.#kept.length === 0) return false;
    const fitting = this.#step === 0 ? this.#withinLimits() : this.#kept;
    // The limit on a grammar's size is not published, so past the counted limits each step halves the set.
    this.#kept = fitting.length < this.#kept.length ? fitting : fitting.slice(0, fitting.length >> 1);
    this.#step++;
    const dropped = new Set<object>(this.#strictTools.filter((tool) => !this.#kept.includes(tool)));
    const tools = this.#prefix.tools?.map((tool) => (dropped.has(tool) ? { ...tool, strict: undefined } : tool));
    this.head = new Head({ ...this.#prefix, tools });
    return true;
  }

  /** Writes first, then the tools that the model always sees. */
  #withinLimits(): Anthropic.Tool[] {
    const rank = (tool: Anthropic.Tool) => (this.#writeTools.has(tool.name) ? 0 : 2) + (tool.defer_loading ? 1 : 0);
    const kept: Anthropic.Tool[] = [];
    let used = countParameters(this.#prefix.output_config?.format?.schema ?? {});
    for (const tool of this.#strictTools.toSorted((a, b) => rank(a) - rank(b))) {
      if (kept.length === STRICT_LIMITS.tools) break;
      const own = countParameters(tool.input_schema);
      const total = { optionals: used.optionals + own.optionals, unions: used.unions + own.unions };
      if (total.optionals > STRICT_LIMITS.optional || total.unions > STRICT_LIMITS.unions) continue;
      kept.push(tool);
      used = total;
    }
    return kept;
  }
}
