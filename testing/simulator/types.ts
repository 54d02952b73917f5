import type Anthropic from '@anthropic-ai/sdk';
import type { Usage } from '../../src/core/model.ts';
import type { BatchOptions, SimulatedBatch } from './batches.ts';
import type { RateLimits } from './rate-limits.ts';
import type { Reply } from './reply.ts';
import type { SimulatedRequest } from './request.ts';

/** Sees each request that the API would accept. `undefined` gives the default answer. */
export type Script<Item = unknown> = (
  request: SimulatedRequest<Item>,
) => Reply | undefined | Promise<Reply | undefined>;

export interface SimulatorOptions<Item = unknown> {
  /** The port on 127.0.0.1. By default a free one is chosen. */
  port?: number;
  script?: Script<Item>;
  /** Milliseconds before a reply, 0 by default. The simulator's own refusals and 429s do not wait. */
  latency?: number | ((request: SimulatedRequest<Item>) => number);
  /** By default there are no rate limits. */
  rateLimits?: RateLimits;
  /** Whether deferred tools count towards the limits on strict tools and their parameters. True by default. */
  deferredToolsCount?: boolean;
  /** False refuses `strict` and `output_config.format`, as some clouds do. */
  structuredOutputs?: boolean;
  /** How Message Batches behave. The object is read at each use, so a test may change it. */
  batches?: BatchOptions;
  /** False keeps `requests` empty, for long runs. */
  log?: boolean;
}

/** A request is logged on arrival. The rest is filled in when the reply is sent. */
export interface LoggedRequest<Item = unknown> extends SimulatedRequest<Item> {
  /** Milliseconds since 1970. */
  receivedAt: number;
  repliedAt?: number;
  /** The names in the `anthropic-beta` header. */
  betas?: string[];
  status?: number;
  error?: { type: string; message: string };
  answer?: Anthropic.Message;
  usage?: Usage;
  /** The client had gone by the time of the reply. The real API would still bill the answer. */
  abandoned?: boolean;
}

export interface SimulatorStats {
  requests: number;
  /** The answers that the real API would bill: complete messages, even if the client had already disconnected. */
  answers: number;
  byStatus: Record<number, number>;
  /** How many answers read from the prompt cache, and how many wrote to it. */
  cacheReads: number;
  cacheWrites: number;
  grammarCompiles: number;
  inFlight: number;
  peakInFlight: number;
  /** Estimated tokens, over all answers. */
  usage: Usage;
  /** What the API would bill at list prices, in US dollars. It includes answers that were cut off. */
  dollars: number;
}

/** A stand-in for the Messages API. No model is behind it, so its answers say nothing about accuracy. */
export interface Simulator<Item = unknown> {
  readonly url: string;
  readonly env: { ANTHROPIC_BASE_URL: string; ANTHROPIC_API_KEY: string };
  /** Every request that had a key and a JSON object as its body, in order of arrival. */
  readonly requests: LoggedRequest<Item>[];
  /** This object is updated in place, so copy it to compare two moments. */
  readonly stats: SimulatorStats;
  /** Every Message Batch that was created, oldest first. Its requests are added to `requests` as it ends. */
  readonly batches: readonly SimulatedBatch[];
  /** Replaces the script. With no argument, every request gets the default answer. */
  script(script?: Script<Item>): void;
  /** Drops open connections and stops listening. Caches, limits and counts are kept. */
  refuseConnections(): Promise<void>;
  /** Listens again, on the same port. */
  acceptConnections(): Promise<void>;
  /** Rejects with the first error that a script threw, so that a broken script cannot pass for an outage. */
  close(): Promise<void>;
}
