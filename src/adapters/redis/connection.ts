import { readFileSync } from 'node:fs';
import { Cluster, Redis, type RedisOptions } from 'ioredis';
import { networkCode, UsageError } from '../../core/errors.ts';
import { secret, type Env } from '../env.ts';

export type Connection = Redis | Cluster;

const URL_PARTS = /^redis(s?)(?:\+(sentinel|cluster))?:\/\/(?:(.*)@)?([^/@?]+)(?:\/([^/?]*))?(?:\/(\d+))?$/;
const FORMS =
  'redis://host:6379, rediss:// for TLS, redis+sentinel://a:26379,b:26379/name or redis+cluster://a:6379,b:6379';

/** A lost reply must come back as an error: ioredis would otherwise resend behind the caller's back. */
const NO_HIDDEN_RETRIES = {
  lazyConnect: true,
  enableOfflineQueue: false,
  autoResendUnfulfilledCommands: false,
  maxRetriesPerRequest: 0,
  connectTimeout: 5000,
  socketTimeout: 10_000,
} satisfies RedisOptions;

const reconnectAfterMs = (failures: number) => Math.min(failures * 100, 1000);

/** While Redis loads its data, ioredis would otherwise wait as long as Redis guesses that it needs, up to ten seconds. */
const LOADING_POLL_MS = 25;

/** Not yet connected. */
export function createConnection(env: Env): Connection {
  const url = secret(env, 'REDIS_URL');
  if (!url) throw new UsageError('REDIS_URL is not set. For a local Redis, run `intentgate stack up`.');
  const [, secure, layout, login = '', hosts, path, sentinelDb] = URL_PARTS.exec(url.trim()) ?? [];
  if (!hosts || (layout === 'sentinel' ? !path : /\D/.test(path ?? ''))) {
    throw new UsageError(`REDIS_URL is not a Redis address. Write it as ${FORMS}.`);
  }
  const nodes = hosts.split(',').map((address) => {
    const [, host = '', port] = /^\[?(.*?)\]?(?::(\d+))?$/.exec(address) ?? [];
    return { host, port: Number(port ?? (layout === 'sentinel' ? 26379 : 6379)) };
  });
  const [username, ...password] = login.split(':').map(decodeLogin);
  const tls = secure ? { ca: readAuthority(env.REDIS_TLS_CA) } : undefined;
  const options = {
    ...NO_HIDDEN_RETRIES,
    maxLoadingRetryTime: LOADING_POLL_MS,
    username: username || undefined,
    password: password.join(':') || undefined,
    tls,
  };
  const single = { ...options, enableAutoPipelining: true, retryStrategy: reconnectAfterMs };

  if (layout === 'cluster') {
    const retries = { clusterRetryStrategy: reconnectAfterMs, retryDelayOnFailover: 0, retryDelayOnClusterDown: 0 };
    return new Cluster(nodes, { lazyConnect: true, enableOfflineQueue: false, ...retries, redisOptions: options });
  }
  if (layout !== 'sentinel') return new Redis({ ...single, ...nodes[0], db: Number(path || 0) });
  return new Redis({
    ...single,
    sentinels: nodes,
    name: path,
    db: Number(sentinelDb ?? 0),
    sentinelPassword: secret(env, 'REDIS_SENTINEL_PASSWORD'),
    sentinelRetryStrategy: reconnectAfterMs,
    enableTLSForSentinelMode: Boolean(tls),
    sentinelTLS: tls,
    failoverDetector: true,
    reconnectOnError: (error) => error.message.startsWith('READONLY'),
  });
}

function decodeLogin(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    throw new UsageError('The user or password in REDIS_URL has a stray %. Write each % as %25.');
  }
}

function readAuthority(file: string | undefined): Buffer | undefined {
  try {
    return file ? readFileSync(file) : undefined;
  } catch {
    throw new UsageError(`REDIS_TLS_CA names ${file}, which cannot be read.`);
  }
}

/** One word for what went wrong. The error itself may carry a password or the command's arguments. */
export function redisCause(error: unknown): string {
  const { code, message } = (error ?? {}) as { code?: unknown; message?: unknown };
  const reply = typeof message === 'string' ? /^[A-Z]{3,}\b/.exec(message)?.[0] : undefined;
  return networkCode(error) ?? (typeof code === 'string' ? code : (reply ?? 'no connection'));
}

export async function connect(connection: Connection): Promise<void> {
  let cause: unknown;
  const failed = new Promise((_, reject) => connection.on('error', (error) => reject((cause ??= error))));
  try {
    await Promise.race([connection.connect(), failed]);
  } catch (error) {
    connection.disconnect();
    throw new UsageError(
      `Cannot use Redis (${redisCause(cause ?? error)}). Check REDIS_URL, and that the server is up.`,
    );
  }
}
