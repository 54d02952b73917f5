import { afterEach, beforeEach, vi } from 'vitest';
import { Claude } from '../../src/adapters/claude/index.ts';
import { Health } from '../../src/core/health.ts';

/** For tests that cover minutes of traffic, against a client that answers from memory. */
export function useFakeClock() {
  beforeEach(() => {
    vi.useFakeTimers();
    vi.spyOn(Math, 'random').mockImplementation(seeded(99));
  });
  afterEach(() => void vi.useRealTimers().restoreAllMocks());
}

export const never = new AbortController().signal;
export const usage = { input_tokens: 10, output_tokens: 100 };
const message = Buffer.from(JSON.stringify({ type: 'message', content: [], stop_reason: 'end_turn', usage }));

export function seeded(seed) {
  return () => (seed = (seed * 48271) % 2147483647) / 2147483647;
}

/**
 * `script` gives the response to a request from its text and parameters: nothing, or any of `status`, `ms`, `hang`,
 * `headers` and an error's further fields.
 */
export function setUp(script = (_text, _params): any => undefined, options = {}) {
  const sent = [];
  const log = { debug() {}, info() {}, warn() {}, error() {} };
  const health = new Health(log);
  const create = (params) => ({
    async asResponse() {
      const text = params.messages[0].content;
      sent.push({ text, at: performance.now(), model: params.model, stream: params.stream });
      const { status, hang, headers = {}, ms = status ? 20 : 100, ...error } = script(text, params) ?? {};
      await new Promise((resolve) => hang || setTimeout(resolve, ms));
      const reply = { status, headers: { get: (name) => headers[name] ?? null }, body: [message], ...error };
      if (status) throw reply;
      return reply;
    },
  });
  const client = { messages: { create } };
  const claude = new Claude({
    prefix: { model: 'claude-opus-5' },
    writeTools: new Set(),
    concurrency: 64,
    timeoutMs: 10_000,
    client,
    cost: () => 1,
    log,
    health,
    ...options,
    escalate: options.escalate && { client, ...options.escalate },
    fallback: options.fallback && { client, ...options.fallback },
  });
  const ask = (text, order = 0, signal = never, rest = {}) =>
    claude.ask({ messages: [{ role: 'user', content: String(text) }], maxTokens: 100, ...rest }, { order, signal });
  const askAll = (count, name = '') => Promise.all(Array.from({ length: count }, (_, i) => ask(name + i, i)));
  return { claude, ask, askAll, sent, health };
}

export async function finish<T>(work: Promise<T>, withinMs = 3_600_000): Promise<T> {
  let done = false;
  const watched = work.finally(() => (done = true));
  for (const end = performance.now() + withinMs; performance.now() < end;) {
    await vi.advanceTimersByTimeAsync(10);
    if (done) return watched;
  }
  throw new Error(`Not finished within ${withinMs} ms.`);
}
