import type Anthropic from '@anthropic-ai/sdk';
import { ApiError } from './api-error.ts';
import { checkMessages } from './check-messages.ts';
import { checkMaxTokens, refuseStructuredOutputs } from './check-options.ts';
import { composeOutput, composeRaw, type Draft, newId, outputTokens, type Context } from './compose.ts';
import { ExpiringSet } from './expiring-set.ts';
import { analysePrefix, type Prefix } from './prefix.ts';
import { type CacheUse, layOutPrompt, PromptCache } from './prompt-cache.ts';
import { RateLimiter } from './rate-limits.ts';
import type { Reply, Output } from './reply.ts';
import type { Body } from './request.ts';
import { Signatures } from './signatures.ts';
import type { LoggedRequest, SimulatorOptions } from './types.ts';

const GRAMMAR_LIFE_MS = 24 * 3_600_000;
const REMEMBERED_PREFIXES = 64;

type ApiOptions = Pick<SimulatorOptions, 'deferredToolsCount' | 'rateLimits' | 'structuredOutputs'>;

/** A request that has passed the API's checks and rate limits. */
export interface Accepted extends Context {
  cache: CacheUse;
  compiledGrammar: boolean;
  startedAt: number;
}

/** The API's checks, caches and rate limits, separate from the handling of HTTP. */
export class MessagesApi {
  readonly #options: ApiOptions;
  readonly #prefixes = new Map<string, Prefix | ApiError>();
  readonly #limiters = new Map<string, RateLimiter>();
  readonly #promptCache = new PromptCache();
  readonly #grammars = new ExpiringSet();
  readonly #signatures = new Signatures();

  constructor(options: ApiOptions) {
    this.#options = options;
  }

  /** Throws an `ApiError` if the request is invalid or over a rate limit. Batches have no rate limits here. */
  accept(request: LoggedRequest, prefixId: string, cacheHitInBatch = false): Accepted {
    const { body, receivedAt: now } = request;
    const prefix = this.#prefix(body, prefixId);
    checkMaxTokens(body, prefix.facts);
    const conversation = checkMessages(body.messages, prefix.toolNames, prefix.facts.prefill && !prefix.format);
    this.#signatures.check(prefix, conversation.turns);
    const prompt = layOutPrompt(prefix, conversation, body.cache_control);
    const cachedInBatch = cacheHitInBatch ? prefix.positions.length : 0;
    const cache = this.#promptCache.read(prompt, now, request.batched ? cachedInBatch : undefined);
    if (!request.batched) this.#limiter(body.model)?.admit(prompt.tokens - cache.read, now);

    const { grammarKey } = prefix;
    const compiledGrammar = grammarKey !== undefined && !this.#grammars.use(grammarKey, now);
    if (compiledGrammar) this.#grammars.add(grammarKey, GRAMMAR_LIFE_MS, now);
    return { request, prefix, conversation, signatures: this.#signatures, cache, compiledGrammar, startedAt: now };
  }

  /** Call it as the response begins: from then on other requests can read what this one cached. */
  answer(accepted: Accepted, reply: Output | Extract<Reply, { kind: 'message' }> | undefined): Anthropic.Message {
    const { request, cache } = accepted;
    const draft = reply?.kind === 'message' ? composeRaw(reply.message, accepted) : composeOutput(reply, accepted);
    const usage = usageOf(draft, accepted);
    if (!request.batched) {
      this.#promptCache.write(cache, accepted.startedAt);
      this.#limiter(request.body.model)?.chargeOutput(usage.output_tokens, Date.now());
    }
    return {
      id: newId('msg'),
      type: 'message',
      role: 'assistant',
      model: request.body.model,
      content: draft.content,
      stop_reason: draft.stop_reason,
      stop_sequence: null,
      stop_details: draft.stop_details ?? null,
      usage,
      container: null,
      diagnostics: null,
    } as Anthropic.Message;
  }

  describeLimits(model: string, headers: Record<string, string>): void {
    this.#limiters.get(model)?.describe(headers, Date.now());
  }

  #limiter(model: string): RateLimiter | undefined {
    const { rateLimits } = this.#options;
    if (rateLimits && !this.#limiters.has(model)) this.#limiters.set(model, new RateLimiter(rateLimits));
    return this.#limiters.get(model);
  }

  /** Caches each prefix's analysis, including a refusal, since an invalid prefix may be sent just as often. */
  #prefix(body: Body, id: string): Prefix {
    let prefix = this.#prefixes.get(id);
    if (!prefix) {
      try {
        if (this.#options.structuredOutputs === false) refuseStructuredOutputs(body);
        prefix = analysePrefix(body, this.#options.deferredToolsCount ?? true);
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        prefix = error;
      }
      if (this.#prefixes.size >= REMEMBERED_PREFIXES) this.#prefixes.clear();
      this.#prefixes.set(id, prefix);
    }
    if (prefix instanceof ApiError) throw prefix;
    return prefix;
  }
}

function usageOf({ content, stop_reason }: Draft, { request, prefix, cache }: Accepted): Anthropic.Usage {
  const { max_tokens } = request.body;
  const output = stop_reason === 'max_tokens' ? max_tokens : Math.min(max_tokens, outputTokens(content));
  const thinking = Math.min(output, outputTokens(content.filter((block) => block.type === 'thinking')));
  let loaded = 0;
  for (const block of content) {
    if (block.type !== 'tool_search_tool_result' || block.content?.type !== 'tool_search_tool_search_result') continue;
    for (const { tool_name } of block.content.tool_references) loaded += prefix.deferredTokens.get(tool_name) ?? 0;
  }
  return {
    input_tokens: cache.uncached + loaded,
    cache_creation_input_tokens: cache.written['5m'] + cache.written['1h'],
    cache_read_input_tokens: cache.read,
    cache_creation: { ephemeral_5m_input_tokens: cache.written['5m'], ephemeral_1h_input_tokens: cache.written['1h'] },
    output_tokens: output,
    output_tokens_details: { thinking_tokens: thinking },
    server_tool_use: null,
    service_tier: request.batched ? 'batch' : 'standard',
    inference_geo: request.body.inference_geo ?? (prefix.facts.takesGeo ? 'global' : null),
    speed: null,
  };
}
