import { freePort, LOOPBACK } from './ports.ts';
import { findRedis } from './programs.ts';
import { startServer, type Server } from './server.ts';
import { Workspace, type StartOptions } from './workspace.ts';

export interface RedisOptions extends StartOptions {
  /** More arguments for redis-server, which win over the defaults. With `--appendonly no`, a restart wipes it. */
  args?: string[];
  /** The path of another server, such as Valkey. */
  program?: string;
  /** A Sentinel's configuration file, to start one in place of a server. */
  sentinelConfig?: string;
}

export interface LocalRedis extends Server {
  url: string;
  port: number;
  /** Ends it and removes its data. */
  stop(): Promise<void>;
}

/** Starts a private redis-server on loopback. It never evicts keys, and its data survives a kill. */
export function startRedis(options: RedisOptions = {}): Promise<LocalRedis> {
  const workspace = new Workspace();
  return workspace.clearOnFailure(() => startRedisIn(workspace, options));
}

export async function startRedisIn(workspace: Workspace, options: RedisOptions): Promise<LocalRedis> {
  const program = options.program ?? (await findRedis(options));
  const port = await freePort();
  options.onProgress?.('Starting Redis');
  const args = [
    ['--bind', LOOPBACK, '--port', String(port), '--dir', workspace.dir],
    ['--maxmemory-policy', 'noeviction', '--appendonly', 'yes', '--save', ''],
    // A replica would otherwise wait five seconds for its first copy.
    ['--repl-diskless-sync-delay', '0'],
    // The sweeper recognises the process by its command line, so Redis must not rewrite that.
    ['--set-proc-title', 'no'],
    options.args ?? [],
  ].flat();
  const { sentinelConfig } = options;
  const command = { label: 'Redis', program, args: sentinelConfig ? [sentinelConfig, ...args, '--sentinel'] : args };
  const ready = sentinelConfig ? '+monitor' : 'Ready to accept connections';
  const server = await startServer(workspace, command, ready, options.signal);
  return { ...server, url: `redis://${LOOPBACK}:${port}`, port, stop: () => workspace.clear() };
}
