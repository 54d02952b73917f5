import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { UsageError } from '../../../src/core/errors.ts';
import { Endpoint } from './endpoint.ts';
import { checkRateLimits } from './rate-limits.ts';
import type { Simulator, SimulatorOptions } from './types.ts';

const HOST = '127.0.0.1';

/** Starts a stand-in for the Messages API on loopback. The real SDK can talk to it; no model is behind it. */
export async function startSimulator<Item = unknown>(options: SimulatorOptions<Item> = {}): Promise<Simulator<Item>> {
  checkRateLimits(options.rateLimits ?? {});
  const closed = new AbortController();
  const endpoint = new Endpoint(options, closed.signal);
  // Closing an idle connection just as a client reuses it would be a fault that no script asked for.
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => endpoint.handle(request, response));

  async function listen(port: number): Promise<void> {
    if (server.listening || closed.signal.aborted) return;
    try {
      await once(server.listen({ host: HOST, port, backlog: 4096 }), 'listening');
    } catch (cause) {
      const why = (cause as NodeJS.ErrnoException).code;
      throw new UsageError(`The simulator cannot listen on port ${port} (${why}): choose another.`, { cause });
    }
  }

  async function stopListening(): Promise<void> {
    if (!server.listening) return;
    const stopped = once(server.close(), 'close');
    server.closeAllConnections();
    await stopped;
  }

  await listen(options.port ?? 0);
  const { port } = server.address() as AddressInfo;
  const url = `http://${HOST}:${port}`;
  return {
    url,
    env: { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: 'simulated' },
    requests: endpoint.requests,
    stats: endpoint.stats,
    script: (script) => void (endpoint.script = script),
    refuseConnections: stopListening,
    acceptConnections: () => listen(port),
    async close() {
      closed.abort();
      await stopListening();
      if (endpoint.scriptFailure) throw endpoint.scriptFailure;
    },
  };
}
