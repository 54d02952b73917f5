import { createServer } from 'node:http';
import type { WorkerRole } from '../src/state/activity.ts';
import type { Observer } from '../src/adapters/telemetry/events.ts';
import type { Present } from '../src/adapters/telemetry/metrics.ts';
import { UsageError } from '../src/core/errors.ts';
import type { Pipeline } from '../src/core/pipeline/index.ts';
import { listen, stopListening } from '../src/adapters/listen.ts';
import type { Env } from './settings.ts';

export interface MonitoringOptions {
  /** Serves `/healthz`, `/readyz` and `/metrics`. 0 takes a free port. Default: `INTENTGATE_METRICS_PORT`, or none. */
  port?: number;
  /** Default: `INTENTGATE_METRICS_HOST`, or 127.0.0.1. */
  host?: string;
}

export interface Monitoring {
  url: string;
  metrics: Observer;
  close(): Promise<void>;
}

type Page = [status: number, body: string, type?: string];

const WHY_NOT_RUNNING = {
  starting: 'The worker is connecting, or waiting to join its group.',
  stopping: 'The worker is finishing what is under way.',
};

/** Undefined if no port is asked for. Pages come from memory, so they answer whatever else is down. */
export async function startMonitoring(
  pipeline: Pipeline,
  role: WorkerRole,
  { env, port = portIn(env), host = env.INTENTGATE_METRICS_HOST }: MonitoringOptions & { env: Env },
  present: () => Present,
): Promise<Monitoring | undefined> {
  if (port === undefined) {
    if (!host || host === env.INTENTGATE_METRICS_HOST) return undefined;
    throw new UsageError('A host is given for the metrics, but no port. Add --port, or set INTENTGATE_METRICS_PORT.');
  }
  const { Metrics } = await import('../src/adapters/telemetry/metrics.ts');
  const metrics = new Metrics(pipeline, role);

  async function page(method = '', target = ''): Promise<Page> {
    const [path, query] = target.split('?', 2);
    if (method !== 'GET' && method !== 'HEAD') return [405, 'Use GET.\n'];
    // A restart would cure no outage or pause, so liveness never fails for one.
    if (path === '/healthz') return [200, 'ok\n'];
    if (path === '/readyz') return readiness(present(), new URLSearchParams(query).getAll('exclude'));
    if (path === '/metrics') return [200, await metrics.render(present()), metrics.contentType];
    return [404, 'The pages are /healthz, /readyz and /metrics.\n'];
  }

  const server = createServer((request, response) => {
    void page(request.method, request.url).then(([status, body, type = 'text/plain; charset=utf-8']) => {
      const headers = { 'content-type': type, 'x-content-type-options': 'nosniff', 'cache-control': 'no-store' };
      response.writeHead(status, { ...headers, allow: 'GET, HEAD' }).end(body);
    });
  });
  // An empty host would mean every interface.
  const address = { host: host || '127.0.0.1', port };
  const bound = await listen(
    server,
    address,
    (why) =>
      `Cannot serve metrics on ${address.host} port ${port} (${why}). Give each process its own --port, or check --host.`,
  );
  return {
    url: `http://${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}`,
    metrics,
    close: () => stopListening(server),
  };
}

function portIn({ INTENTGATE_METRICS_PORT: text }: Env): number | undefined {
  if (!text) return undefined;
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new UsageError('INTENTGATE_METRICS_PORT must be a whole number from 0 to 65535.');
}

/** A part is excluded by its name, or by its first word: `tool` covers `tool refund_order`. */
function readiness({ state, troubles }: Present, excluded: string[]): Page {
  const reasons = Object.entries(troubles).filter(
    ([part]) => !excluded.some((name) => `${part} `.startsWith(`${name} `)),
  );
  if (state !== 'running') reasons.unshift([state, WHY_NOT_RUNNING[state]]);
  return reasons.length === 0 ? [200, 'ok\n'] : [503, reasons.map(([part, why]) => `${part}: ${why}\n`).join('')];
}
