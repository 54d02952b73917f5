import type { Cause, Queue } from '../core/holds.ts';
import { Digests } from './digests.ts';
import { digestNames } from './facts.ts';
import { holdKeys, toOutcome, type HoldOutcome } from './holds.ts';
import { script, type ScriptRunner } from './scripts.ts';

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

const GROUPS = script<Period & { causes: string }, [cause: string, count: number, first: string, last: string][]>(
  'holdGroups',
  `local groups, causes = {}, redis.call('HGETALL', key(args.causes))
for i = 1, #causes, 2 do
  local set = key('${holdKeys.cause('')}' .. causes[i])
  local count = redis.call('ZCOUNT', set, args.from, args.to)
  if count > 0 then
    local first = redis.call('ZRANGEBYSCORE', set, args.from, args.to, 'WITHSCORES', 'LIMIT', 0, 1)[2]
    local last = redis.call('ZREVRANGEBYSCORE', set, args.to, args.from, 'WITHSCORES', 'LIMIT', 0, 1)[2]
    groups[#groups + 1] = { causes[i + 1], count, first, last }
  end
end
return groups`,
);

/** Holds from the very millisecond of `near` may be on the page before, so they are fetched on top of `count`. */
const PLACES = script<{ set: string; command: string; near: number; far: number; count: number }, string[]>(
  'holdPlaces',
  `local count = args.count + redis.call('ZCOUNT', key(args.set), args.near, args.near)
return redis.call(args.command, key(args.set), args.near, args.far, 'WITHSCORES', 'LIMIT', 0, count)`,
);

/** Ids are hex, so every id with this start sorts before the start followed by "g". */
const COMPLETE = script<{ start: string }, string[]>(
  'completeHoldId',
  `return redis.call('ZRANGEBYLEX', key('hold-ids'), '[' .. args.start, '(' .. args.start .. 'g', 'LIMIT', 0, 2)`,
);

const VERDICT = script<{ hold: string }, string | null>(
  'verdictOf',
  `return redis.call('HGET', key(args.hold), 'verdict')`,
);

/** Reads the index of holds. A call's cost grows with the causes and the page, and not with the number of holds. */
export class HoldLists {
  readonly #runner: ScriptRunner;

  constructor(runner: ScriptRunner) {
    this.#runner = runner;
  }

  async groups(queue: Queue, { from, to }: Period): Promise<Group[]> {
    const reply = await this.#runner.run(GROUPS, { causes: holdKeys.causes(queue), from, to });
    return reply.map(([cause, count, first, last]) => ({
      cause: JSON.parse(cause) as Cause,
      count,
      first: Number(first),
      last: Number(last),
    }));
  }

  /** The next open holds of the given causes. */
  async places(causes: readonly Cause[], { from, to }: Period, count: number, after?: Place, newestFirst = false) {
    const range = newestFirst
      ? { command: 'ZREVRANGEBYSCORE', near: Math.min(to, after?.time ?? to), far: from, count }
      : { command: 'ZRANGEBYSCORE', near: Math.max(from, after?.time ?? from), far: to, count };
    const lists = causes.map(({ id }) => this.#runner.run(PLACES, { set: holdKeys.cause(id), ...range }));
    const flat = (await Promise.all(lists)).flat();
    const compare = (a: Place, b: Place) =>
      (a.time - b.time || Number(a.id > b.id) - Number(a.id < b.id)) * (newestFirst ? -1 : 1);
    return flat
      .flatMap((id, index): Place[] => (index % 2 === 0 ? [{ id, time: Number(flat[index + 1]) }] : []))
      .filter((place) => !after || compare(place, after) > 0)
      .sort(compare)
      .slice(0, count);
  }

  /** Up to two ids that begin with the given digits. */
  complete(start: string): Promise<string[]> {
    return this.#runner.run(COMPLETE, { start });
  }

  async verdictIds(holdIds: readonly string[]): Promise<(string | undefined)[]> {
    const texts = await Promise.all(holdIds.map((id) => this.#runner.run(VERDICT, { hold: holdKeys.hold(id) })));
    return texts.map((text) => (text ? (JSON.parse(text) as { id: string }).id : undefined));
  }

  outcomes(holdIds: readonly string[]): Promise<(HoldOutcome | undefined)[]> {
    const digests = new Digests(this.#runner);
    return Promise.all(holdIds.map(async (id) => toOutcome((await digests.read(digestNames.hold(id)))?.o)));
  }
}
