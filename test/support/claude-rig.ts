import { once } from 'node:events';
import { createServer } from 'node:http';
import { onTestFinished } from 'vitest';
import { Claude } from '../../src/adapters/claude/index.ts';
import { Health } from '../../src/core/health.ts';
import { startSimulator } from '../../testing/simulator/index.ts';

export const model = 'claude-opus-5';
const never = new AbortController().signal;
export const system = [{ type: 'text', text: 'Sort the ticket. '.repeat(300), cache_control: { type: 'ephemeral' } }];

export function tool(name, more = {}, optional = 0) {
  const extras = Array.from({ length: optional }, (_, i) => [`extra${i}`, { type: 'string' }]);
  const properties = { id: { type: 'integer' }, ...Object.fromEntries(extras) };
  const input_schema = { type: 'object', properties, required: ['id'], additionalProperties: false };
  return { name, description: `Does ${name}.`, input_schema, strict: true, ...more };
}

export const strictNames = ({ body }) => body.tools.filter((each) => each.strict).map((each) => each.name);

export async function simulate(options = {}) {
  const simulator = await startSimulator(options);
  onTestFinished(() => simulator.close());
  return simulator;
}

export async function serve(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { server, url: `http://127.0.0.1:${(server.address() as any).port}` };
}

export function worker(baseURL, { maxTokens = 500, ...options } = {}) {
  const lines: string[] = [];
  const write = (fields, text) => lines.push(`${text} ${JSON.stringify(fields)}`);
  const log = { debug: write, info: write, warn: write, error: write };
  const health = new Health(log);
  const claude = new Claude({
    prefix: { model },
    writeTools: new Set(),
    concurrency: 8,
    timeoutMs: 30_000,
    apiKey: 'simulated',
    baseURL,
    cost: () => 1,
    log,
    health,
    ...options,
  });
  onTestFinished(() => claude.close());
  const ask = (content, ...more) =>
    claude.ask({ messages: [{ role: 'user', content }, ...more], maxTokens }, { order: 0, signal: never }) as any;
  const askAll = (count) => Promise.all(Array.from({ length: count }, (_, i) => ask(`item ${i}`)));
  return { claude, ask, askAll, health, lines };
}
