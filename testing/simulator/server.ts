import { createServer } from 'node:http';
import { listen, stopListening } from '../../src/adapters/listen.ts';
import { Endpoint } from './endpoint.ts';
import { checkRateLimits } from './rate-limits.ts';
import type { Simulator, SimulatorOptions } from './types.ts';

const HOST = '127.0.0.1';

/** Starts a stand-in for the Messages API on loopback. The real SDK can talk to it; no model is behind it. */
export async function startSimulator<Item = unknown>(options: SimulatorOptions<Item> = {}): Promise<Simulator<Item>> {
  checkRateLimits(options.rateLimits ?? {});
  const closed = new AbortController();
  const endpoint = new Endpoint(options, closed.signal);
  // Idle connections stay open, because closing one just as a client reuses it would cause an unscripted failure.
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => endpoint.handle(request, response));

  const listenOn = (port: number) =>
    listen(
      server,
      { host: HOST, port, backlog: 4096 },
      (why) => `The simulator cannot listen on port ${port} (${why}): choose another.`,
    );

  const { port } = await listenOn(options.port ?? 0);
  const url = `http://${HOST}:${port}`;
  return {
    url,
    env: { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: 'simulated' },
    requests: endpoint.requests,
    stats: endpoint.stats,
    batches: endpoint.batchRoutes.batches,
    script: (script) => void (endpoint.script = script),
    refuseConnections: () => stopListening(server),
    async acceptConnections() {
      if (!server.listening && !closed.signal.aborted) await listenOn(port);
    },
    async close() {
      closed.abort();
      await stopListening(server);
      if (endpoint.scriptFailure) throw endpoint.scriptFailure;
    },
  };
}
