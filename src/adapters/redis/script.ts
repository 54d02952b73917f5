import type { Connection } from './connection.ts';

export interface LuaScript {
  name: string;
  lua: string;
}

/** Lua that defines `now()`: Redis's clock in milliseconds, on which all workers agree. It is read once in a run. */
export const LUA_NOW = `
local startedAt
local function now()
  if not startedAt then
    local time = redis.call('TIME')
    startedAt = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return startedAt
end`;

type Command = (keyCount: number, keys: string[], args: string[]) => Promise<unknown>;

/** Runs a script on the server that has `key`. The script may use any other key with the same hash tag. */
export function evaluate(connection: Connection, { name, lua }: LuaScript, key: string, args: string[]) {
  if (!(name in connection)) connection.defineCommand(name, { lua });
  // While a cluster moves a slot, it refuses a command that names a key which does not exist. Naming one keeps the
  // script from running on a server that has only some of the slot's keys.
  return (Reflect.get(connection, name) as Command).call(connection, 2, [key, `${key}:absent`], args);
}

/** Turns HGETALL's flat reply into a map. */
export function toFields(flat: readonly string[]): Map<string, string> {
  const fields = new Map<string, string>();
  for (let index = 0; index < flat.length; index += 2) fields.set(flat[index] as string, flat[index + 1] as string);
  return fields;
}
