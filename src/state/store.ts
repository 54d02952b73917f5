import { randomBytes } from 'node:crypto';
import { UsageError } from '../core/errors.ts';
import type { Health } from '../core/health.ts';
import { backoffMs, sleep } from '../core/waiting.ts';
import { Batches } from '../adapters/redis/batches.ts';
import { connect, redisCause, type Connection } from '../adapters/redis/connection.ts';
import { evaluate, LUA_NOW, type Argument, type Script, type ScriptRunner } from '../adapters/redis/script.ts';

// The `ready` key holds the epoch: the run id of the server that the topics were projected into, and a random part.
// A wipe removes it. A restart or a failover, which may have lost recent writes, changes the run id.
const LUA_SERVER = `
local info = redis.pcall('INFO', 'server')
local server = (type(info) == 'string' and string.match(info, 'run_id:(%w+)') or 'hidden') .. ':'`;

/** KEYS: ready, workers. ARGV: worker, lease. Renews the worker's lease, and gives the epoch if it is good. */
const BEAT: Script = {
  name: 'intentgate_beat',
  lua: `${LUA_NOW}${LUA_SERVER}
redis.call('ZREMRANGEBYSCORE', KEYS[2], 0, now())
redis.call('ZADD', KEYS[2], now() + ARGV[2], ARGV[1])
local epoch = redis.call('GET', KEYS[1])
return epoch and string.sub(epoch, 1, #server) == server and epoch`,
};

/** KEYS: ready. ARGV: token, lease, force. Takes or renews the right to rebuild, unless someone has it or it is done. */
const BEGIN_REBUILD: Script = {
  name: 'intentgate_beginRebuild',
  lua: `${LUA_SERVER}
local mine, epoch = 'rebuilding:' .. server .. ARGV[1], redis.call('GET', KEYS[1]) or ''
local taken = string.sub(epoch, 1, #server) == server or string.sub(epoch, 1, 11 + #server) == 'rebuilding:' .. server
if taken and epoch ~= mine and ARGV[3] ~= 'force' then return false end
redis.call('SET', KEYS[1], mine, 'PX', ARGV[2])
return mine`,
};

/** KEYS: ready. ARGV: what BEGIN_REBUILD gave, and the lease to go on or 0 to finish. */
const ADVANCE_REBUILD: Script = {
  name: 'intentgate_advanceRebuild',
  lua: `
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return redis.error_reply('STALE epoch') end
if ARGV[2] ~= '0' then return redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
return redis.call('SET', KEYS[1], string.sub(ARGV[1], 12))`,
};

const REBUILDING = 'Redis is new, wiped or failed over. Work waits while it is rebuilt from the topics.';
const QUIET_REBUILD_MS = 1000;

export interface StoreOptions {
  connection: Connection;
  pipelineName: string;
  /** How long after its last heartbeat a worker's claims are taken for abandoned. */
  leaseMs: number;
  health: Health;
  /** Projects the topics into Redis, through the given runner. */
  rebuild(runner: ScriptRunner, signal: AbortSignal): Promise<void>;
  /** For commands: fail after this many failures in a row, rather than wait for Redis. */
  giveUpAfter?: number;
}

/** Redis as the rest of the product sees it: always there and never behind Kafka, because calls wait until it is. */
export class Store implements ScriptRunner {
  readonly worker = randomBytes(6).toString('hex');
  readonly connection: Connection;
  readonly leaseMs: number;
  /** One hash tag, so that a script may touch any of the pipeline's keys on a cluster. */
  readonly prefix: string;
  readonly #options: StoreOptions;
  readonly #guardKeys: [ready: string, workers: string];
  readonly #batches: Batches;
  readonly #closed = new AbortController();
  #epoch: string | undefined;
  #recovery: Promise<string> | undefined;

  constructor(options: StoreOptions) {
    this.#options = options;
    this.connection = options.connection;
    this.leaseMs = options.leaseMs;
    this.prefix = `intentgate:{${options.pipelineName}}:`;
    this.#guardKeys = [`${this.prefix}ready`, `${this.prefix}workers`];
    this.#batches = new Batches(this.connection, this.#guardKeys);
    for (const event of ['close', 'node error', '-node']) this.connection.on(event, () => (this.#epoch = undefined));
  }

  /** Fails at once if Redis does not answer. From then on, trouble is waited out. */
  async open(): Promise<void> {
    await connect(this.connection);
    void this.#keepBeating();
  }

  /** Undefined while Redis is out of reach or being rebuilt. */
  get epoch(): string | undefined {
    return this.#epoch;
  }

  /** Undefined if the server hides it. */
  async evictionPolicy(): Promise<string | undefined> {
    const info = await this.connection
      .eval("return redis.call('INFO', 'memory')", 1, this.#guardKeys[0])
      .catch(() => '');
    return /maxmemory_policy:(\S+)/.exec(String(info))?.[1];
  }

  async run(script: Script, keys: readonly string[], args: readonly Argument[]): Promise<unknown> {
    for (let failures = 0; ; failures++) {
      const epoch = this.#epoch ?? (await this.ready());
      try {
        const reply = await this.#evaluate(epoch, script, keys, args);
        if (failures > 0) this.#options.health.clear('redis');
        return reply;
      } catch (error) {
        if (this.#epoch === epoch) this.#epoch = undefined;
        await this.#backOff(failures, error);
      }
    }
  }

  /** Resolves with the epoch once Redis answers and holds all that the topics say, rebuilding it if need be. */
  ready(): Promise<string> {
    return (this.#recovery ??= this.#recover().finally(() => (this.#recovery = undefined)));
  }

  /** Stops every worker, projects the topics again, and lets them go on. */
  async rebuild(): Promise<void> {
    await this.#rebuild(true);
    this.#epoch = undefined;
  }

  async close(): Promise<void> {
    this.#closed.abort(new Error('The Redis connection is closed.'));
    const left = this.connection.zrem(this.#guardKeys[1], this.worker).catch(() => {});
    const patience = new AbortController();
    await Promise.race([left, sleep(1000, patience.signal).catch(() => {})]);
    patience.abort();
    this.connection.disconnect();
  }

  #evaluate(epoch: string, script: Script, keys: readonly string[], args: readonly Argument[]): Promise<unknown> {
    const prefixed = keys.map((key) => this.prefix + key);
    return this.#batches.call(epoch, script, prefixed, args);
  }

  async #beat(): Promise<string | null> {
    return (await evaluate(this.connection, BEAT, this.#guardKeys, [this.worker, this.leaseMs])) as string | null;
  }

  async #keepBeating(): Promise<void> {
    const { signal } = this.#closed;
    while (
      await sleep(this.leaseMs / 5, signal).then(
        () => true,
        () => false,
      )
    ) {
      const epoch = await this.#beat().catch(() => null);
      if (epoch === this.#epoch || signal.aborted) continue;
      this.#epoch = undefined;
      this.ready().catch(() => {});
    }
  }

  async #recover(): Promise<string> {
    const { health } = this.#options;
    let report: NodeJS.Timeout | undefined;
    for (let failures = 0; ;) {
      this.#closed.signal.throwIfAborted();
      try {
        const epoch = await this.#beat();
        if (epoch) {
          clearTimeout(report);
          health.clear('redis');
          return (this.#epoch = epoch);
        }
        // A new pipeline's first start is a rebuild too, and over in a moment.
        report ??= setTimeout(() => health.report('redis', REBUILDING), QUIET_REBUILD_MS).unref();
        if (!(await this.#rebuild(false))) await sleep(100, this.#closed.signal);
      } catch (error) {
        clearTimeout(report);
        report = undefined;
        await this.#backOff(failures++, error);
      }
    }
  }

  /** A second wipe or failover on the way makes every later script fail, and the rebuild starts over. */
  async #rebuild(force: boolean): Promise<boolean> {
    const [ready] = this.#guardKeys;
    const begin = [randomBytes(4).toString('hex'), this.leaseMs, force ? 'force' : ''];
    const right = (await evaluate(this.connection, BEGIN_REBUILD, [ready], begin)) as string | null;
    if (!right) return false;
    const advance = (leaseMs: number) => evaluate(this.connection, ADVANCE_REBUILD, [ready], [right, leaseMs]);
    const renewal = setInterval(() => void advance(this.leaseMs).catch(() => {}), this.leaseMs / 5);
    try {
      await this.#options.rebuild({ run: (...call) => this.#evaluate(right, ...call) }, this.#closed.signal);
      await advance(0);
      return true;
    } catch (error) {
      await advance(1).catch(() => {});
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
