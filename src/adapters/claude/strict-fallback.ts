import { createHash } from 'node:crypto';
import type Anthropic from '@anthropic-ai/sdk';
import type { Log } from '../../core/health.ts';
import { STRICT_LIMITS } from '../../core/limits.ts';
import type { RequestPrefix } from '../../core/model.ts';
import { FLEET_TIMEOUT_MS, type Fleet, type Member } from './fleet.ts';
import type { Failure } from './outcome.ts';
import { SerialisedPrefix } from './transport.ts';
import { countParameters } from '../../core/schema/wire.ts';

const SCHEMAS_TOO_LARGE = /too many (strict tools|optional parameters|parameters)|too complex|grammar is too large/i;
const OVER_PUBLISHED_LIMIT = /^(Too many strict tools|Schemas contains too many)/;
const SHARE_EVERY_MS = 30_000;
const isRefusal = ({ kind, message = '' }: Failure, wording: RegExp) => kind === 'refused' && wording.test(message);

type Options = { prefix: RequestPrefix; writeTools: ReadonlySet<string>; log: Log };

/**
 * Chooses the prefix to send when the API may refuse to make every tool strict. Step 0 leaves all tools as they are,
 * and each further step removes `strict` from more of them. The steps depend only on the prefix, so workers on the same
 * step send the same bytes and share the prompt cache.
 */
export class StrictFallback {
  current: SerialisedPrefix;
  readonly #options: Options;
  readonly #strictTools: Anthropic.Tool[];
  readonly #fleet: Fleet | undefined;
  readonly #hash: string;
  #kept: Anthropic.Tool[];
  #step = 0;
  #acceptedStep = 0;
  #everAccepted = false;
  #shareAt = 0;
  #waitForFleetUntil = 0;

  constructor(options: Options, { fleet, wake }: Member) {
    this.#options = options;
    this.current = new SerialisedPrefix(options.prefix);
    this.#strictTools = (options.prefix.tools ?? []).filter(
      (tool): tool is Anthropic.Tool => 'input_schema' in tool && tool.strict === true,
    );
    this.#kept = this.#strictTools;
    this.#hash = createHash('sha256').update(this.current.bytes).digest('hex').slice(0, 32);
    this.#fleet = this.#strictTools.length > 0 ? fleet : undefined;
    if (!this.#fleet) return;
    this.#waitForFleetUntil = performance.now() + FLEET_TIMEOUT_MS;
    void this.#share().then(() => {
      this.#waitForFleetUntil = 0;
      wake();
    });
  }

  waitMs(now: number): number {
    return this.#waitForFleetUntil - now;
  }

  /** Makes fewer tools strict if a probe was refused for its schemas. Returns whether there is a new prefix to try. */
  stepDownForProbe(failure: Failure, sent: SerialisedPrefix): boolean {
    return isRefusal(failure, SCHEMAS_TOO_LARGE) && (sent !== this.current || this.#takeStep());
  }

  /**
   * Does the same when an item's request is refused. That error may quote the item, so an item could fake it. It is
   * believed only if the prefix has never been accepted and really is over a published limit.
   */
  stepDownForItem(failure: Failure, sent: SerialisedPrefix): boolean {
    if (sent.params !== this.#options.prefix || !isRefusal(failure, OVER_PUBLISHED_LIMIT)) return false;
    if (sent !== this.current) return true;
    return !this.#everAccepted && this.#withinLimits().length < this.#kept.length && this.#takeStep();
  }

  /** A step is logged and shared only once the API has accepted it. */
  accepted(sent: SerialisedPrefix, now: number): void {
    this.#everAccepted = true;
    if (sent !== this.current) return;
    if (this.#acceptedStep < this.#step) {
      this.#acceptedStep = this.#step;
      this.#shareAt = 0;
      this.#options.log.warn(
        { strict: this.#kept.map((tool) => tool.name), notStrict: this.#strictTools.length - this.#kept.length },
        'The API cannot take every tool as strict, so the rest are sent without. Every call is still checked here.',
      );
    }
    if (this.#fleet && this.#step > 0 && now >= this.#shareAt) {
      this.#shareAt = now + SHARE_EVERY_MS;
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
    // The API also has an unpublished size limit, so once the published limits are met, each step halves the set.
    this.#kept = fitting.length < this.#kept.length ? fitting : fitting.slice(0, fitting.length >> 1);
    this.#step++;
    const dropped = new Set<object>(this.#strictTools.filter((tool) => !this.#kept.includes(tool)));
    const { prefix } = this.#options;
    const tools = prefix.tools?.map((tool) => (dropped.has(tool) ? { ...tool, strict: undefined } : tool));
    this.current = new SerialisedPrefix({ ...prefix, tools });
    return true;
  }

  /** Picks as many strict tools as the published limits allow, preferring writes and then tools not deferred. */
  #withinLimits(): Anthropic.Tool[] {
    const { prefix, writeTools } = this.#options;
    const rank = (tool: Anthropic.Tool) => (writeTools.has(tool.name) ? 0 : 2) + (tool.defer_loading ? 1 : 0);
    const kept: Anthropic.Tool[] = [];
    let used = countParameters(prefix.output_config?.format?.schema ?? {});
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
