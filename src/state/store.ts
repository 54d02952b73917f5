import { randomBytes } from 'node:crypto';
import { connect, redisCause, type Connection } from '../adapters/redis/connection.ts';
import { UsageError } from '../core/errors.ts';
import type { Health } from '../core/health.ts';
import { backoffMs, repeat, sleep, unlessAborted } from '../core/waiting.ts';
import { EPOCH_KEY, keyPrefix, ScriptBatches, unguardedScript, type Script, type ScriptRunner } from './scripts.ts';

// The epoch is the run id of the server that the topics were projected into, followed by a random part.
// A wipe removes it. A restart or a failover, which may have lost recent writes, changes the run id.
const LUA_EPOCH = `
local info = redis.pcall('INFO', 'server')
local server = (type(info) == 'string' and string.match(info, 'run_id:(%w+)') or 'hidden') .. ':'
local stored = redis.call('GET', key('${EPOCH_KEY}')) or ''
local function startsWith(start) return string.sub(stored, 1, #start) == start end`;

/** Renews the worker's lease, and gives the epoch if it belongs to this server. */
const HEARTBEAT = unguardedScript<{ worker: string; leaseMs: number }, string | null>(
  'heartbeat',
  `${LUA_EPOCH}
redis.call('ZREMRANGEBYSCORE', key('workers'), 0, now())
redis.call('ZADD', key('workers'), now() + args.leaseMs, args.worker)
return startsWith(server) and stored`,
);

/** Takes the lock on rebuilding, unless another worker has it or has finished. The lock is the rebuild's epoch. */
const BEGIN_REBUILD = unguardedScript<{ token: string; leaseMs: number; force: boolean }, string | null>(
  'beginRebuild',
  `${LUA_EPOCH}
if not args.force and (startsWith(server) or startsWith('rebuilding:' .. server)) then return false end
local lock = 'rebuilding:' .. server .. args.token
redis.call('SET', key('${EPOCH_KEY}'), lock, 'PX', args.leaseMs)
return lock`,
);

const RENEW_REBUILD = unguardedScript<{ lock: string; leaseMs: number }>(
  'renewRebuild',
  `return redis.call('GET', KEYS[1]) == args.lock and redis.call('PEXPIRE', KEYS[1], args.leaseMs)`,
);

const FINISH_REBUILD = unguardedScript<{ lock: string }>(
  'finishRebuild',
  `return redis.call('GET', KEYS[1]) == args.lock and redis.call('SET', KEYS[1], string.sub(args.lock, #'rebuilding:' + 1))`,
);

const MEMORY_INFO = unguardedScript<object, string>('memoryInfo', `return redis.call('INFO', 'memory')`);

const REBUILDING = 'Redis is new, wiped or failed over. Work waits while it is rebuilt from the topics.';
/** A new pipeline's first start is a rebuild too. One that is over this soon is not worth a warning. */
const QUIET_REBUILD_MS = 1000;

export interface StoreOptions {
  connection: Connection;
  pipelineName: string;
  /** How long after its last heartbeat a worker's claims count as abandoned. */
  leaseMs: number;
  health: Health;
  /** Projects the topics into Redis, through the given runner. */
  rebuild(runner: ScriptRunner, signal: AbortSignal): Promise<void>;
  /** For commands: fail after this many failures in a row, rather than wait for Redis. */
  giveUpAfter?: number;
}

/** Runs scripts on Redis. A call waits while Redis is down or being rebuilt, so callers need not handle either. */
export class Store implements ScriptRunner {
  readonly worker = randomBytes(6).toString('hex');
  readonly connection: Connection;
  readonly leaseMs: number;
  readonly prefix: string;
  /** Undefined while Redis is out of reach or being rebuilt. */
  epoch: string | undefined;
  readonly #options: StoreOptions;
  readonly #batches: ScriptBatches;
  readonly #closed = new AbortController();
  #recovery: Promise<string> | undefined;

  constructor(options: StoreOptions) {
    this.#options = options;
    this.connection = options.connection;
    this.leaseMs = options.leaseMs;
    this.prefix = keyPrefix(options.pipelineName);
    this.#batches = new ScriptBatches(this.connection, this.prefix);
    for (const event of ['close', 'node error', '-node']) this.connection.on(event, () => (this.epoch = undefined));
  }

  /** Fails at once if Redis does not answer. Later outages are waited out. */
  async open(): Promise<void> {
    await connect(this.connection);
    repeat(this.leaseMs / 5, this.#closed.signal, async () => {
      if ((await this.#heartbeat().catch(() => null)) === this.epoch) return;
      this.epoch = undefined;
      this.ready().catch(() => {});
    });
  }

  /** Undefined if the server hides it. */
  async evictionPolicy(): Promise<string | undefined> {
    return /maxmemory_policy:(\S+)/.exec(await this.#batches.call(MEMORY_INFO, {}).catch(() => ''))?.[1];
  }

  async run<Args, Reply>(script: Script<Args, Reply>, args: Args): Promise<Reply> {
    for (let failures = 0; ; failures++) {
      const epoch = this.epoch ?? (await this.ready());
      try {
        const reply = await this.#batches.call(script, args, epoch);
        if (failures > 0) this.#options.health.clear('redis');
        return reply;
      } catch (error) {
        if (this.epoch === epoch) this.epoch = undefined;
        await this.#backOff(failures, error);
      }
    }
  }

  /** Resolves with the epoch once Redis answers and has all that the topics say. It rebuilds Redis if need be. */
  ready(): Promise<string> {
    return (this.#recovery ??= this.#recover().finally(() => (this.#recovery = undefined)));
  }

  /** Stops every worker, projects the topics again, and lets them go on. */
  async rebuild(): Promise<void> {
    if (!(await this.#rebuild(true))) throw new UsageError('Redis changed during the rebuild. Run it again.');
    this.epoch = undefined;
  }

  async close(): Promise<void> {
    this.#closed.abort(new Error('The Redis connection is closed.'));
    const leaving = this.connection.zrem(`${this.prefix}workers`, this.worker);
    await unlessAborted(leaving, AbortSignal.timeout(1000)).catch(() => {});
    this.connection.disconnect();
  }

  #heartbeat(): Promise<string | null> {
    return this.#batches.call(HEARTBEAT, { worker: this.worker, leaseMs: this.leaseMs });
  }

  async #recover(): Promise<string> {
    const { health } = this.#options;
    let report: NodeJS.Timeout | undefined;
    for (let failures = 0; ;) {
      this.#closed.signal.throwIfAborted();
      try {
        const epoch = await this.#heartbeat();
        if (epoch) {
          clearTimeout(report);
          health.clear('redis');
          return (this.epoch = epoch);
        }
        report ??= setTimeout(() => health.report('redis', REBUILDING), QUIET_REBUILD_MS).unref();
        if (!(await this.#rebuild(false))) await sleep(100, this.#closed.signal);
      } catch (error) {
        clearTimeout(report);
        report = undefined;
        await this.#backOff(failures++, error);
      }
    }
  }

  /** Says whether this process completed a rebuild. A second wipe on the way fails its scripts, and it starts over. */
  async #rebuild(force: boolean): Promise<boolean> {
    const { leaseMs } = this;
    const lock = await this.#batches.call(BEGIN_REBUILD, { token: randomBytes(4).toString('hex'), leaseMs, force });
    if (!lock) return false;
    const keepLock = (ms: number) => this.#batches.call(RENEW_REBUILD, { lock, leaseMs: ms }).catch(() => {});
    const renewal = setInterval(() => void keepLock(leaseMs), leaseMs / 5);
    try {
      const runner: ScriptRunner = { run: (script, args) => this.#batches.call(script, args, lock) };
      await this.#options.rebuild(runner, this.#closed.signal);
      return Boolean(await this.#batches.call(FINISH_REBUILD, { lock }));
    } catch (error) {
      await keepLock(1);
      throw error;
    } finally {
      clearInterval(renewal);
    }
  }

  async #backOff(failures: number, error: unknown): Promise<void> {
    this.#closed.signal.throwIfAborted();
    const cause = redisCause(error);
    if (cause === 'STALE') return;
    const mend = cause === 'OOM' ? 'It is full: raise maxmemory.' : 'Check the server and REDIS_URL.';
    const why = error instanceof UsageError ? error.message : `Redis is failing (${cause}). ${mend}`;
    if (failures === this.#options.giveUpAfter) throw new UsageError(why);
    this.#options.health.report('redis', why);
    await sleep(backoffMs(failures, 50, 1000), this.#closed.signal);
  }
}
