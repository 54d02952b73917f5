import type { Partition, Position } from '../adapters/kafka/index.ts';
import { toFields } from '../adapters/redis/script.ts';
import { script, type ScriptRunner } from './scripts.ts';

// A partition's checkpoint is the offset below which every record has been projected. It is stored with the data, so
// whatever state Redis comes back with, the checkpoints say which records that state lacks. Workers project their
// records out of order, so offsets that are projected ahead of the checkpoint wait in a sorted set.

export const partitionName = ({ topic, partition }: Partition) => `${topic}:${partition}`;

/** Lua that defines `markProjected(partition, offset)` and `advance(partition, offset)`. */
export const LUA_CHECKPOINTS = `
local checkpoints = {}
local function checkpointOf(partition)
  checkpoints[partition] = checkpoints[partition] or tonumber(redis.call('HGET', key('checkpoints'), partition) or 0)
  return checkpoints[partition]
end
local function advance(partition, offset) checkpoints[partition] = math.max(checkpointOf(partition), offset) end
local function markProjected(partition, offset)
  if offset == checkpointOf(partition) then advance(partition, offset + 1)
  elseif offset > checkpointOf(partition) then redis.call('ZADD', key('ahead:' .. partition), offset, offset) end
end
atEnd[#atEnd + 1] = function()
  for partition, offset in pairs(checkpoints) do
    local ahead = key('ahead:' .. partition)
    if redis.call('EXISTS', ahead) == 1 then
      while redis.call('ZSCORE', ahead, offset) do offset = offset + 1 end
      redis.call('ZREMRANGEBYSCORE', ahead, '-inf', offset)
    end
    redis.call('HSET', key('checkpoints'), partition, offset)
  end
end`;

const READ = script<object, string[]>('readCheckpoints', `return redis.call('HGETALL', key('checkpoints'))`);

const AHEAD = script<{ partition: string; from: number; to: number }, string[]>(
  'projectedAhead',
  `return redis.call('ZRANGEBYSCORE', key('ahead:' .. args.partition), args.from, args.to)`,
);

const ADVANCE = script<{ partition: string; offset: number }>(
  'advanceCheckpoint',
  `advance(args.partition, args.offset)`,
  {
    shared: LUA_CHECKPOINTS,
  },
);

const RESET = script<{ partition: string }>(
  'resetCheckpoint',
  `redis.call('HDEL', key('checkpoints'), args.partition)
redis.call('DEL', key('ahead:' .. args.partition))`,
);

export class Checkpoints {
  readonly #runner: ScriptRunner;

  constructor(runner: ScriptRunner) {
    this.#runner = runner;
  }

  /** Gives a function that finds a partition's checkpoint, as it was at this call. */
  async read(): Promise<(partition: Partition) => number> {
    const offsets = toFields(await this.#runner.run(READ, {}));
    return (partition) => Number(offsets.get(partitionName(partition)) ?? 0);
  }

  /** The offsets in a range, both ends included, that have been projected ahead of the checkpoint. */
  async ahead(partition: Partition, from: number, to: number): Promise<Set<number>> {
    return new Set((await this.#runner.run(AHEAD, { partition: partitionName(partition), from, to })).map(Number));
  }

  /** Says that every record below this position has been projected. */
  async advance(position: Position): Promise<void> {
    await this.#runner.run(ADVANCE, { partition: partitionName(position), offset: position.offset });
  }

  async reset(partition: Partition): Promise<void> {
    await this.#runner.run(RESET, { partition: partitionName(partition) });
  }
}
