import { createHash } from 'node:crypto';
import type Anthropic from '@anthropic-ai/sdk';
import type { Log } from '../../core/health.ts';
import { STRICT_LIMITS } from '../../core/limits.ts';
import type { Answer, RequestPrefix } from '../../core/model.ts';
import { countParameters } from '../../core/schema/wire.ts';
import { quoteProbe, type Failure } from './failure.ts';
import { FLEET_TIMEOUT_MS, type Fleet, type Member } from './fleet.ts';
import { unfence, withSchemaInText } from './schema-in-text.ts';
import { SerialisedPrefix } from './transport.ts';

/** The ways in which the API, Bedrock and Vertex refuse a schema as a constraint, or refuse all constraints. */
const SCHEMAS_REFUSED = new RegExp(
  [
    'too many (strict tools|optional parameters|parameters)|too complex|grammar is too large',
    'grammar compilation timed out',
    'output_config\\.format|output_config: extra|output_format|\\bstrict\\b|tools\\.\\d+\\.custom: ',
    'structured.output|allowedPartnerModelFeatures',
  ].join('|'),
  'i',
);
const OVER_PUBLISHED_LIMIT = /^(Too many strict tools|Schemas contains too many)/;
const COMPILER_DOWN = /grammar compilation is temporarily unavailable/i;
/** While the API cannot compile schemas, requests go without them for this long before they are tried again. */
const WITHOUT_COMPILER_MS = 5 * 60_000;
const SHARE_EVERY_MS = 30_000;

const isRefusal = ({ kind, message = '' }: Failure, wording: RegExp) =>
  (kind === 'refused' || kind === 'account') && wording.test(message);

type Options = { prefix: RequestPrefix; writeTools: ReadonlySet<string>; log: Log };

/**
 * Chooses the prefix to send when the API may refuse to enforce every schema. Step 0 leaves the prefix as it is, each
 * further step removes `strict` from more tools, and the last moves the decision's schema into the instructions. The
 * steps depend only on the prefix, so workers on the same step send the same bytes and share the prompt cache.
 */
export class StrictFallback {
  readonly #options: Options;
  readonly #strictTools: Anthropic.Tool[];
  readonly #hasSchemas: boolean;
  readonly #fleet: Fleet | undefined;
  readonly #hash: string;
  #stepped: SerialisedPrefix;
  #suspension: { prefix: SerialisedPrefix; until: number } | undefined;
  #kept: Anthropic.Tool[];
  #step = 0;
  #acceptedStep = 0;
  #everAccepted = false;
  /** What the API said of the last probe that led to a step. */
  #why: string | undefined;
  #shareAt = 0;
  #waitForFleetUntil = 0;

  constructor(options: Options, { fleet, wake }: Member) {
    this.#options = options;
    this.#stepped = new SerialisedPrefix(options.prefix);
    this.#strictTools = (options.prefix.tools ?? []).filter(
      (tool): tool is Anthropic.Tool => 'input_schema' in tool && tool.strict === true,
    );
    this.#kept = this.#strictTools;
    this.#hash = createHash('sha256').update(this.#stepped.bytes).digest('hex').slice(0, 32);
    this.#hasSchemas = this.#strictTools.length > 0 || Boolean(options.prefix.output_config?.format);
    this.#fleet = this.#hasSchemas ? fleet : undefined;
    if (!this.#fleet) return;
    this.#waitForFleetUntil = performance.now() + FLEET_TIMEOUT_MS;
    void this.#share().then(() => {
      this.#waitForFleetUntil = 0;
      wake();
    });
  }

  get current(): SerialisedPrefix {
    if (this.#suspension && performance.now() >= this.#suspension.until) this.#suspension = undefined;
    return this.#suspension?.prefix ?? this.#stepped;
  }

  waitMs(now: number): number {
    return this.#waitForFleetUntil - now;
  }

  /** Enforces fewer schemas if a probe failed because of them. Returns whether there is a new prefix to try. */
  stepDownForProbe(failure: Failure, sent: SerialisedPrefix): boolean {
    if (COMPILER_DOWN.test(failure.message ?? '')) return this.#suspend();
    if (!isRefusal(failure, SCHEMAS_REFUSED)) return false;
    this.#why = quoteProbe(failure);
    return sent !== this.current || this.#takeStep();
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
  accepted(sent: SerialisedPrefix, answer: Answer, now: number): void {
    const formatInText = Boolean(this.#options.prefix.output_config?.format) && !sent.params.output_config?.format;
    if (formatInText) unfence(answer);
    if (sent !== this.#stepped) return;
    this.#everAccepted = true;
    if (this.#acceptedStep < this.#step) {
      this.#acceptedStep = this.#step;
      this.#shareAt = 0;
      const [strict, notStrict] = [this.#kept.map((tool) => tool.name), this.#strictTools.length - this.#kept.length];
      this.#options.log.warn(
        { model: sent.params.model, strict, notStrict, why: this.#why },
        formatInText
          ? 'The API cannot enforce the schemas, so they are only shown to the model. Every answer is still checked here.'
          : 'The API cannot take every tool as strict, so the rest are sent without. Every call is still checked here.',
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

  /** This fault passes, so it is neither shared nor kept as a step. */
  #suspend(): boolean {
    if (this.#suspension || !this.#hasSchemas) return false;
    this.#suspension = { prefix: this.#prefixWith([], false), until: performance.now() + WITHOUT_COMPILER_MS };
    this.#options.log.warn(
      { model: this.#options.prefix.model },
      'The API cannot compile schemas just now, so for five minutes they are only shown to the model. Every answer is still checked here.',
    );
    return true;
  }

  #takeStep(): boolean {
    const keepsFormat = this.#kept.length > 0;
    if (!keepsFormat && !this.#stepped.params.output_config?.format) return false;
    const fitting = this.#step === 0 ? this.#withinLimits() : this.#kept;
    // The API also has an unpublished size limit, so once the published limits are met, each step halves the set.
    this.#kept = fitting.length < this.#kept.length ? fitting : fitting.slice(0, fitting.length >> 1);
    this.#step++;
    this.#stepped = this.#prefixWith(this.#kept, keepsFormat);
    return true;
  }

  #prefixWith(kept: Anthropic.Tool[], keepsFormat: boolean): SerialisedPrefix {
    const dropped = new Set<object>(this.#strictTools.filter((tool) => !kept.includes(tool)));
    const { prefix } = this.#options;
    const tools = prefix.tools?.map((tool) => (dropped.has(tool) ? { ...tool, strict: undefined } : tool));
    return new SerialisedPrefix({ ...(keepsFormat ? prefix : withSchemaInText(prefix)), tools });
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
