import type Anthropic from '@anthropic-ai/sdk';
import type { ModelFacts } from '../../src/core/models.ts';
import { refuse } from './api-error.ts';
import type { Conversation } from './check-messages.ts';
import { ExpiringSet } from './expiring-set.ts';
import type { Block } from './request.ts';
import { blockIdentity, blockTokens, digest } from './tokens.ts';

const LIFE_MS = { '5m': 300_000, '1h': 3_600_000 };
const MAX_BREAKPOINTS = 4;
const LOOKBACK_BLOCKS = 20;

type Ttl = keyof typeof LIFE_MS;
type CacheControl = Anthropic.CacheControlEphemeral | null | undefined;

/** The prompt up to the end of one block. It has a `ttl` if the block is a cache breakpoint. */
export interface Position {
  key: string;
  tokens: number;
  ttl?: Ttl;
}

export function extend(before: Position, identity: string, tokens: number, control?: CacheControl): Position {
  const ttl = control ? (control.ttl ?? '5m') : undefined;
  if (control && control.type !== 'ephemeral') refuse("cache_control.type: Input should be 'ephemeral'");
  if (ttl !== undefined && !Object.hasOwn(LIFE_MS, ttl)) refuse("cache_control.ttl: Input should be '5m' or '1h'");
  return { key: digest(before.key + identity), tokens: before.tokens + tokens, ttl };
}

/** The part of a prompt that comes before the messages. */
export interface PromptStart {
  facts: ModelFacts;
  /** The tokens that each deferred tool adds once a search has found it. */
  deferredTokens: Map<string, number>;
  /** The loaded tools and the system prompt, block by block, and the indexes of those with a cache breakpoint. */
  positions: Position[];
  breakpoints: number[];
  /** Where the messages begin. */
  end: Position;
}

export interface Prompt {
  tokens: number;
  positions: Position[];
  /** Indexes of the breakpoints that are long enough to be cached. */
  breakpoints: number[];
}

const controlOf = (block: Block): CacheControl => ('cache_control' in block ? block.cache_control : undefined);

/** `automatic` is the request's own `cache_control`, which marks the last block. */
export function layOutPrompt(prefix: PromptStart, { turns, found }: Conversation, automatic: CacheControl): Prompt {
  const blocks = turns.length === 1 ? turns[0]!.blocks : turns.flatMap((turn) => turn.blocks);
  let { positions, breakpoints } = prefix;
  if (automatic ?? blocks.some(controlOf)) {
    let last = prefix.end;
    const more = blocks.map((block, index) => {
      const control = controlOf(block) ?? (index === blocks.length - 1 ? automatic : undefined);
      return (last = extend(last, blockIdentity(block), blockTokens(block), control));
    });
    breakpoints = [...breakpoints, ...more.flatMap((each, index) => (each.ttl ? [positions.length + index] : []))];
    positions = [...positions, ...more];
  }
  checkBreakpoints(breakpoints.map((index) => positions[index]!.ttl));

  let tokens = prefix.end.tokens;
  for (const block of blocks) tokens += blockTokens(block);
  for (const name of found) tokens += prefix.deferredTokens.get(name) ?? 0;
  const { contextTokens, minCacheTokens } = prefix.facts;
  if (tokens > contextTokens) refuse(`prompt is too long: ${tokens} tokens > ${contextTokens} maximum`);
  return { tokens, positions, breakpoints: breakpoints.filter((index) => positions[index]!.tokens >= minCacheTokens) };
}

function checkBreakpoints(ttls: (Ttl | undefined)[]): void {
  if (ttls.length > MAX_BREAKPOINTS) {
    refuse(`A maximum of ${MAX_BREAKPOINTS} blocks with cache_control may be provided. Found ${ttls.length}.`);
  }
  if (ttls.includes('5m') && ttls.indexOf('5m') < ttls.lastIndexOf('1h')) {
    refuse("a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block");
  }
}

/** How a prompt's tokens are billed. */
export interface CacheUse {
  read: number;
  written: Record<Ttl, number>;
  uncached: number;
  /** The entries to add once the response begins. */
  writes: Position[];
}

export class PromptCache {
  readonly #entries = new ExpiringSet();

  /** With `cachedBlocks`, exactly that many of the prompt's first blocks count as cached, whatever the entries say. */
  read({ tokens, positions, breakpoints }: Prompt, now: number, cachedBlocks?: number): CacheUse {
    const isCached = (index: number) =>
      cachedBlocks === undefined ? this.#entries.use(positions[index]!.key, now) : index < cachedBlocks;
    let hit = -1;
    for (const breakpoint of breakpoints) {
      for (let index = breakpoint; index > Math.max(hit, breakpoint - LOOKBACK_BLOCKS); index--) {
        if (isCached(index)) hit = index;
      }
    }
    const read = positions[hit]?.tokens ?? 0;
    const writes = breakpoints.filter((index) => index > hit).map((index) => positions[index]!);
    const written = { '5m': 0, '1h': 0 };
    let cached = read;
    for (const position of writes) {
      written[position.ttl!] += position.tokens - cached;
      cached = position.tokens;
    }
    return { read, written, uncached: tokens - cached, writes };
  }

  /** An entry's life runs from the start of the request that wrote it. */
  write({ writes }: CacheUse, startedAt: number): void {
    for (const { key, ttl } of writes) this.#entries.add(key, LIFE_MS[ttl!], startedAt);
  }
}
