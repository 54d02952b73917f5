import type { Connection } from '../adapters/redis/connection.ts';
import { evaluate, LUA_NOW, type LuaScript } from '../adapters/redis/script.ts';

export interface Script<Args, Reply> extends LuaScript {
  /** Never set. It lets the compiler check each call. */
  types?(args: Args): Reply;
}

export interface ScriptRunner {
  run<Args, Reply>(script: Script<Args, Reply>, args: Args): Promise<Reply>;
}

/** It has a hash tag, so that on a cluster one script can use any of the pipeline's keys. */
export const keyPrefix = (pipelineName: string) => `intentgate:{${pipelineName}}:`;

/** The key that has the epoch. Every script is sent with it, and finds the pipeline's other keys beside it. */
export const EPOCH_KEY = 'ready';

/**
 * A script that runs whatever state Redis is in. Its body reads its named arguments from `args`, and `key(name)` gives
 * one of the pipeline's keys. It must be safe to run twice, because a call whose reply is lost is sent again.
 */
export function unguardedScript<Args, Reply = unknown>(name: string, body: string, guard = ''): Script<Args, Reply> {
  const lua = `
local epoch, prefix = ARGV[1], string.sub(KEYS[1], 1, -${EPOCH_KEY.length + 1})
local function key(name) return prefix .. name end${LUA_NOW}
${guard}
local function run(args)
${body}
end
local replies = {}
for i = 2, #ARGV do replies[i - 1] = run(cjson.decode(ARGV[i])) or false end
return replies`;
  return { name: `intentgate_${name}`, lua };
}

/** A script that fails if Redis may have lost data since the caller learned the epoch. */
export function script<Args, Reply = unknown>(name: string, body: string): Script<Args, Reply> {
  const guard = `if redis.call('GET', KEYS[1]) ~= epoch then return redis.error_reply('STALE epoch') end`;
  return unguardedScript(name, body, guard);
}

/** Redis serves nobody else while a script runs, so a batch is kept short. */
const MOST_CALLS = 128;

interface Batch {
  /** The epoch, and then each call's arguments as JSON. */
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
  readonly #open = new Map<LuaScript, Batch>();

  constructor(connection: Connection, prefix: string) {
    this.#connection = connection;
    this.#epochKey = prefix + EPOCH_KEY;
  }

  call<Args, Reply>(script: Script<Args, Reply>, args: Args, epoch = ''): Promise<Reply> {
    let batch = this.#open.get(script);
    if (batch?.args[0] !== epoch || batch.calls.length === MOST_CALLS) {
      this.#open.set(script, (batch = { args: [epoch], calls: [] }));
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
