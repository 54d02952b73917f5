import type { Connection } from '../adapters/redis/connection.ts';
import { evaluate, LUA_NOW, type LuaScript } from '../adapters/redis/script.ts';

export interface Script<Args, Reply> extends LuaScript {
  /** Whether it waits for a rebuild. */
  guarded: boolean;
  /** Never set. It lets the compiler check each call. */
  types?(args: Args): Reply;
}

export interface ScriptRunner {
  run<Args, Reply>(script: Script<Args, Reply>, args: Args): Promise<Reply>;
}

/** It has a hash tag, so that on a cluster one script can use any of the pipeline's keys. */
export const keyPrefix = (pipelineName: string) => `intentgate:{${pipelineName}}:`;

/** The key that has the epoch. Every script is sent with it, and finds the pipeline's other keys beside it. */
export const EPOCH_KEY = 'epoch';

/** Redis before 7.2.5 writes a round Lua number as 1e+8, and then refuses it. So the time is passed as text. */
const LUA_EXPIRE_AT = `local function expireAt(name, ms) redis.call('PEXPIREAT', name, string.format('%d', ms)) end`;

export interface ScriptOptions {
  /** Lua that runs once for a batch of calls. It may add functions to `atEnd`, which run after the last call. */
  shared?: string;
  /** False runs the script even if Redis may have lost data since the caller learned the epoch. */
  guarded?: boolean;
  /** Makes the script fail while Redis is full. Only the start of new work does, so that what is under way can end. */
  needsRoom?: boolean;
}

/**
 * The body reads its named arguments from `args`. It may use `key(name)` for one of the pipeline's keys, `epoch`,
 * `windowMs`, `now()` and `expireAt(key, ms)`. It must be safe to run twice, because a call whose reply is lost is sent again.
 */
export function script<Args, Reply = unknown>(
  name: string,
  body: string,
  options: ScriptOptions = {},
): Script<Args, Reply> {
  const { shared = '', guarded = true, needsRoom = false } = options;
  // A full Redis lets a script go on writing once it has made a write that needs no memory, such as this DEL.
  const lua = `
local epoch, windowMs, prefix, atEnd = ARGV[1], tonumber(ARGV[2]), string.sub(KEYS[1], 1, -${EPOCH_KEY.length + 1}), {}
local function key(name) return prefix .. name end${LUA_NOW}
${LUA_EXPIRE_AT}
${guarded ? `if redis.call('GET', KEYS[1]) ~= epoch then return redis.error_reply('STALE epoch') end` : ''}
${needsRoom ? '' : `redis.call('DEL', KEYS[2])`}
${shared}
local function run(args)
${body}
end
local replies = {}
for i = 3, #ARGV do replies[i - 2] = run(cjson.decode(ARGV[i])) or false end
for _, finish in ipairs(atEnd) do finish() end
return replies`;
  return { name: `intentgate_${name}`, lua, guarded };
}

/** Redis serves nobody else while a script runs, so a batch is kept short. */
const MOST_CALLS = 128;

interface Batch {
  /** The epoch, the dedupe window, and then each call's arguments as JSON. */
  args: string[];
  calls: { resolve(reply: never): void; reject(error: unknown): void }[];
}

/**
 * Collects the calls of a script until the event loop's next tick, and sends them as one command, because a command
 * costs more than the work in it. If the command fails, all its calls fail.
 */
export class ScriptBatches {
  readonly #connection: Connection;
  readonly #epochKey: string;
  readonly #windowMs: string;
  readonly #open = new Map<LuaScript, Batch>();

  constructor(connection: Connection, prefix: string, windowMs: number) {
    this.#windowMs = String(windowMs);
    this.#connection = connection;
    this.#epochKey = prefix + EPOCH_KEY;
  }

  call<Args, Reply>(script: Script<Args, Reply>, args: Args, epoch = ''): Promise<Reply> {
    let batch = this.#open.get(script);
    if (batch?.args[0] !== epoch || batch.calls.length === MOST_CALLS) {
      this.#open.set(script, (batch = { args: [epoch, this.#windowMs], calls: [] }));
      setImmediate(this.#send, script, batch);
    }
    batch.args.push(JSON.stringify(args));
    const { calls } = batch;
    return new Promise((resolve, reject) => calls.push({ resolve, reject }));
  }

  readonly #send = (script: LuaScript, batch: Batch): void => {
    if (this.#open.get(script) === batch) this.#open.delete(script);
    evaluate(this.#connection, script, this.#epochKey, batch.args).then(
      (replies) => batch.calls.forEach(({ resolve }, index) => resolve((replies as unknown[])[index] as never)),
      (error: unknown) => batch.calls.forEach(({ reject }) => reject(error)),
    );
  };
}
