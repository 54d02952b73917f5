import type { Connection } from './connection.ts';

export interface Script {
  name: string;
  lua: string;
}

export type Argument = string | number;

/** Runs scripts on the pipeline's keys, which it is given without their prefix. */
export interface ScriptRunner {
  run(script: Script, keys: readonly string[], args: readonly Argument[]): Promise<unknown>;
}

export const LUA_NOW = `
local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end`;

/**
 * A script that runs only while Redis still holds everything that the caller believes it does.
 * It sees its own keys as K and its own arguments as A. Each must be safe to run twice.
 * One command carries many calls: after the epoch, ARGV has each one's counts of keys and arguments, then those arguments.
 */
export function guardedScript(name: string, body: string): Script {
  const lua = `
local epoch, workers = ARGV[1], KEYS[2]
if redis.call('GET', KEYS[1]) ~= epoch then return redis.error_reply('STALE epoch') end${LUA_NOW}
local function run(K, A)
${body}
end
local replies, k, a = {}, 3, 2
while a <= #ARGV do
  local nextK, nextA = k + ARGV[a], a + 2 + ARGV[a + 1]
  replies[#replies + 1] = run({ unpack(KEYS, k, nextK - 1) }, { unpack(ARGV, a + 2, nextA - 1) }) or false
  k, a = nextK, nextA
end
return replies`;
  return { name: `intentgate_${name}`, lua };
}

type Command = (keyCount: number, ...keysAndArgs: Argument[]) => Promise<unknown>;

export function evaluate(connection: Connection, { name, lua }: Script, keys: string[], args: Argument[]) {
  if (!(name in connection)) connection.defineCommand(name, { lua });
  return (Reflect.get(connection, name) as Command).call(connection, keys.length, ...keys, ...args);
}

/** HGETALL's reply. */
export function toFields(flat: unknown): Map<string, string> {
  const list = flat as string[];
  const fields = new Map<string, string>();
  for (let index = 0; index < list.length; index += 2) fields.set(list[index] as string, list[index + 1] as string);
  return fields;
}
