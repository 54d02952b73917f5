import type { Cause, Queue } from '../core/holds.ts';
import { holdKeys, type HoldOutcome } from './holds.ts';
import { guardedScript, type ScriptRunner } from '../adapters/redis/script.ts';

/** Milliseconds since 1970, both ends included. */
export interface Period {
  from: number;
  to: number;
}

export interface Group {
  cause: Cause;
  count: number;
  first: number;
  last: number;
}

/** A hold's place in a list. Holds of the same millisecond are in the order of their ids. */
export interface Place {
  id: string;
  time: number;
}

/** K: causes, and what each cause's key begins with. A: from, to. */
const GROUPS = guardedScript(
  'holdGroups',
  `local groups, causes = {}, redis.call('HGETALL', K[1])
for i = 1, #causes, 2 do
  local key = K[2] .. causes[i]
  local count = redis.call('ZCOUNT', key, A[1], A[2])
  if count > 0 then
    local first = redis.call('ZRANGEBYSCORE', key, A[1], A[2], 'WITHSCORES', 'LIMIT', 0, 1)[2]
    local last = redis.call('ZREVRANGEBYSCORE', key, A[2], A[1], 'WITHSCORES', 'LIMIT', 0, 1)[2]
    groups[#groups + 1] = { causes[i + 1], count, first, last }
  end
end
return groups`,
);

/** K: sorted sets. A: command, near end, far end, count. Holds at the near end may have been listed, so they are extra. */
const PLACES = guardedScript(
  'holdPlaces',
  `local places = {}
for i, key in ipairs(K) do
  local count = A[4] + redis.call('ZCOUNT', key, A[2], A[2])
  places[i] = redis.call(A[1], key, A[2], A[3], 'WITHSCORES', 'LIMIT', 0, count)
end
return places`,
);

/** K: ids. A: the start of an id, which is hex. */
const COMPLETE = guardedScript(
  'completeHoldId',
  `return redis.call('ZRANGEBYLEX', K[1], '[' .. A[1], '(' .. A[1] .. 'g', 'LIMIT', 0, 2)`,
);

/** K: holds. A: field. */
const FIELD_OF_EACH = guardedScript(
  'fieldOfHolds',
  `local values = {}
for i, key in ipairs(K) do values[i] = redis.call('HGET', key, A[1]) or '' end
return values`,
);
const KEYS_A_SCRIPT = 1000;

/** Reads the index of holds. What a call costs depends on the causes and the page, and not on the number of holds. */
export class HoldLists {
  readonly #runner: ScriptRunner;

  constructor(runner: ScriptRunner) {
    this.#runner = runner;
  }

  async groups(queue: Queue, { from, to }: Period): Promise<Group[]> {
    const reply = await this.#runner.run(GROUPS, [holdKeys.causes(queue), holdKeys.cause('')], [from, to]);
    return (reply as [string, number, string, string][]).map(([cause, count, first, last]) => ({
      cause: JSON.parse(cause) as Cause,
      count,
      first: Number(first),
      last: Number(last),
    }));
  }

  /** The next open holds of the given causes. */
  async places(causes: readonly Cause[], { from, to }: Period, count: number, after?: Place, newestFirst = false) {
    const args = newestFirst
      ? ['ZREVRANGEBYSCORE', Math.min(to, after?.time ?? to), from]
      : ['ZRANGEBYSCORE', Math.max(from, after?.time ?? from), to];
    const keys = causes.map(({ id }) => holdKeys.cause(id));
    const flat = ((await this.#runner.run(PLACES, keys, [...args, count])) as string[][]).flat();
    const compare = (a: Place, b: Place) =>
      (a.time - b.time || Number(a.id > b.id) - Number(a.id < b.id)) * (newestFirst ? -1 : 1);
    return flat
      .flatMap((id, index): Place[] => (index % 2 === 0 ? [{ id, time: Number(flat[index + 1]) }] : []))
      .filter((place) => !after || compare(place, after) > 0)
      .sort(compare)
      .slice(0, count);
  }

  /** Up to two ids that begin so. */
  async complete(start: string): Promise<string[]> {
    return (await this.#runner.run(COMPLETE, [holdKeys.ids], [start])) as string[];
  }

  async verdictIds(holdIds: readonly string[]): Promise<(string | undefined)[]> {
    return (await this.#fieldOfEach<{ id: string }>(holdIds, 'verdict')).map((verdict) => verdict?.id);
  }

  outcomes(holdIds: readonly string[]): Promise<(HoldOutcome | undefined)[]> {
    return this.#fieldOfEach(holdIds, 'outcome');
  }

  async #fieldOfEach<Value>(holdIds: readonly string[], field: string): Promise<(Value | undefined)[]> {
    const texts: string[] = [];
    for (let start = 0; start < holdIds.length; start += KEYS_A_SCRIPT) {
      const keys = holdIds.slice(start, start + KEYS_A_SCRIPT).map(holdKeys.hold);
      texts.push(...((await this.#runner.run(FIELD_OF_EACH, keys, [field])) as string[]));
    }
    return texts.map((text) => (text ? (JSON.parse(text) as Value) : undefined));
  }
}
