import { randomBytes } from 'node:crypto';
import { connect, redisCause, type Connection } from '../adapters/redis/connection.ts';
import { UsageError } from '../core/errors.ts';
import type { Health } from '../core/health.ts';
import type { Pipeline } from '../core/pipeline/index.ts';
import { backoffMs, repeat, sleep, unlessAborted } from '../core/waiting.ts';
import { BEGIN_REBUILD, FINISH_REBUILD, HEARTBEAT, RENEW_REBUILD, type Heartbeat } from './epoch.ts';
import { isAboutCopies } from './failover.ts';
import { keyPrefix, script, ScriptBatches, type Script, type ScriptRunner } from './scripts.ts';

const EVICTION_POLICY = script<object, string | null>(
  'evictionPolicy',
  `local info = redis.pcall('INFO', 'memory')
return type(info) == 'string' and string.match(info, 'maxmemory_policy:(%S+)')`,
  { guarded: false },
);

export const rebuilding = (percent: number) =>
  `Redis is new, wiped or failed over. Work waits while it is rebuilt from the topics: ${percent}% done.`;
const RELEASE_RUNS =
  'A process of intentgate 0.1 is still using this Redis. Stop it: this one waits, and then upgrades the state.';
/** A new pipeline's first start is a rebuild too. One that is over this soon is not worth a warning. */
const QUIET_REBUILD_MS = 1000;

export interface Rebuilding {
  signal: AbortSignal;
  /** Reads and verifies every record, whatever the checkpoints and the published digests say. */
  everything: boolean;
  onProgress(share: number): void;
}

export interface StoreOptions {
  connection: Connection;
  pipeline: Pipeline;
  /** How long after its last heartbeat a worker's claims count as abandoned. */
  leaseMs: number;
  health: Health;
  /** Projects into Redis, through the given runner, whatever it lacks of the topics. */
  rebuild(runner: ScriptRunner, rebuilding: Rebuilding): Promise<void>;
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
  /** Ends the waits after failures, when the connection is back or is closed. */
  #waits = new AbortController();
  #recovery: Promise<string> | undefined;
  #percent = 0;
  /** Without the server's run id, a new connection is the only sign that the server may be another one. */
  #isNewConnection: boolean;

  constructor(options: StoreOptions) {
    this.#options = options;
    this.connection = options.connection;
    this.leaseMs = options.leaseMs;
    this.prefix = keyPrefix(options.pipeline.name);
    this.#batches = new ScriptBatches(this.connection, this.prefix, options.pipeline.settings.dedupeWindowMs);
    this.#isNewConnection = options.giveUpAfter === undefined;
    for (const event of ['close', 'node error', '-node']) {
      this.connection.on(event, () => ([this.epoch, this.#isNewConnection] = [undefined, true]));
    }
    this.connection.on('ready', () => this.#endWaits());
  }

  /** Fails at once if Redis does not answer. Later outages are waited out. */
  async open(): Promise<void> {
    await connect(this.connection);
    await this.#heartbeat().catch((error: unknown) => {
      if (isDenied(error)) throw new UsageError(`Redis refuses this user. ${remedyFor('', error)}`);
    });
    repeat(this.leaseMs / 5, this.#closed.signal, async () => {
      const [state, epoch] = await this.#heartbeat().catch(() => []);
      if (state === 'ready' && epoch === this.epoch) return;
      this.epoch = undefined;
      this.ready().catch(() => {});
    });
  }

  /** Undefined if the server hides it. A server that is only failing is waited for. */
  async evictionPolicy(): Promise<string | undefined> {
    return (await this.run(EVICTION_POLICY, {})) ?? undefined;
  }

  async run<Args, Reply>(script: Script<Args, Reply>, args: Args): Promise<Reply> {
    for (let failures = 0; ; failures++) {
      const epoch = script.guarded ? (this.epoch ?? (await this.ready())) : undefined;
      try {
        const reply = await this.#batches.call(script, args, epoch);
        if (failures > 0 && !this.#recovery) this.#options.health.clear('redis');
        return reply;
      } catch (error) {
        if (this.epoch === epoch && redisCause(error) !== 'OOM') this.epoch = undefined;
        await this.#backOff(failures, error);
      }
    }
  }

  /** Resolves with the epoch once Redis answers and has all that the topics say. It rebuilds Redis if need be. */
  ready(): Promise<string> {
    return (this.#recovery ??= this.#recover().finally(() => (this.#recovery = undefined)));
  }

  /** Waits briefly for Redis to be ready. If it is then being rebuilt, gives the percentage that is done. */
  async rebuildProgress(): Promise<number | undefined> {
    const ready = this.epoch ? Promise.resolve() : this.ready();
    while (await Promise.race([ready.then(() => false), sleep(QUIET_REBUILD_MS).then(() => true)])) {
      const [state, , percent] = await this.#heartbeat().catch(() => []);
      if (state === 'rebuilding') return Number(percent);
    }
    return undefined;
  }

  /** Stops every worker, projects all of the topics again, and lets them go on. */
  async rebuild(): Promise<void> {
    await this.#rebuild('stale ready rebuilding', true);
    this.epoch = undefined;
  }

  async close(): Promise<void> {
    this.#closed.abort(new Error('The Redis connection is closed.'));
    this.#endWaits();
    const leaving = this.connection.zrem(`${this.prefix}leases`, this.worker);
    await unlessAborted(leaving, AbortSignal.timeout(1000)).catch(() => {});
    this.connection.disconnect();
  }

  #heartbeat(): Promise<Heartbeat> {
    return this.#batches.call(HEARTBEAT, { worker: this.worker, leaseMs: this.leaseMs });
  }

  async #recover(): Promise<string> {
    const { health } = this.#options;
    let report: NodeJS.Timeout | undefined;
    for (let failures = 0; ;) {
      this.#closed.signal.throwIfAborted();
      try {
        const [state, epoch, percent, seesRunId] = await this.#heartbeat();
        if (seesRunId) this.#isNewConnection = false;
        if (state === 'ready' && !this.#isNewConnection) {
          clearInterval(report);
          health.clear('redis');
          return (this.epoch = epoch);
        }
        this.#percent = Number(percent);
        report ??= setInterval(() => health.report('redis', rebuilding(this.#percent)), QUIET_REBUILD_MS).unref();
        if (await this.#rebuild(this.#isNewConnection ? 'stale ready' : 'stale', false)) this.#isNewConnection = false;
        else await sleep(100, this.#closed.signal);
      } catch (error) {
        clearInterval(report);
        report = undefined;
        await this.#backOff(failures++, error);
      }
    }
  }

  /** Says false if Redis was in none of the states. A second wipe on the way fails its scripts, and it starts over. */
  async #rebuild(states: string, everything: boolean): Promise<boolean> {
    const { leaseMs } = this;
    const [status, lock] = await this.#batches.call(BEGIN_REBUILD, {
      token: randomBytes(4).toString('hex'),
      leaseMs,
      states,
    });
    if (status === 'release') throw new UsageError(RELEASE_RUNS);
    if (!lock) return false;
    const runner: ScriptRunner = { run: (script, args) => this.#batches.call(script, args, lock) };
    const keepLock = (ms: number) => runner.run(RENEW_REBUILD, { leaseMs: ms, percent: this.#percent }).catch(() => {});
    const renewal = setInterval(() => void keepLock(leaseMs), Math.min(1000, leaseMs / 5));
    try {
      // Each new percentage is a line in the log, so it moves in steps of five.
      const onProgress = (share: number) => (this.#percent = 5 * Math.floor(20 * share));
      await this.#options.rebuild(runner, { signal: this.#closed.signal, everything, onProgress });
      await runner.run(FINISH_REBUILD, {});
      return true;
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
    const why = error instanceof UsageError ? error.message : `Redis is failing (${cause}). ${remedyFor(cause, error)}`;
    if (failures === this.#options.giveUpAfter) throw new UsageError(why);
    this.#options.health.report('redis', why);
    if (isAboutCopies(error)) throw error;
    await sleep(backoffMs(failures, 50, 1000), this.#waits.signal).catch(() => {});
    this.#closed.signal.throwIfAborted();
  }

  #endWaits(): void {
    this.#waits.abort();
    this.#waits = new AbortController();
  }
}

const isDenied = (error: unknown) => /NOPERM|ACL|can't (run|access)|no permissions/.test(String(error));

function remedyFor(cause: string, error: unknown): string {
  if (cause === 'OOM') return 'It is full: raise maxmemory.';
  return isDenied(error) ? `Give its user this ACL: ${REDIS_ACL}` : 'Check the server and REDIS_URL.';
}

const REDIS_ACL = '~intentgate:* &intentgate:* +@read +@write +@scripting +@pubsub +@connection +info +time';
