import { CODES } from '../../schemas/index.ts';
import { isGenuine, type IndexedHold } from '../state/holds.ts';
import type { Group, Period, Place } from '../state/hold-lists.ts';
import { causeOf, queueOf, shownBy, type Cause, type Queue } from '../core/holds.ts';
import { stringifyJson } from '../core/json.ts';
import { adviceFor, remediesFor } from './advice.ts';
import type { CauseGroup, Filter, HoldPage, HoldSummary, PageRequest } from './api.ts';
import type { HoldReader } from './hold-reader.ts';
import { demandCount, invalid } from './refusals.ts';

const PAGE = { usual: 50, most: 1000 };
const MOST_IN_A_MILLISECOND = 100_000;
const STAGES = ['decider', 'executor', 'indexer'];
const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

export function timeOf(name: string, text: string): number {
  const [, count, unit = ''] = /^(\d{1,9})([smhd])$/.exec(text) ?? [];
  if (count) return Date.now() - Number(count) * (UNIT_MS[unit] as number);
  // Date.parse alone reads "5" as a day in 2001.
  const time = /^\d{4}-\d\d-\d\d/.test(text) ? Date.parse(text) : NaN;
  if (!Number.isNaN(time)) return time;
  throw invalid(`Give ${name} as an age, such as 90m, 2h or 3d, or as a time, such as 2027-01-31T22:00Z.`);
}

/** The groups that a filter matches, counted within its period. */
export async function matching(
  reader: HoldReader,
  queue: Queue,
  filter: Filter,
): Promise<{ groups: Group[]; period: Period }> {
  const { cause: start, code, stage, since, until } = filter;
  // An empty shell variable must not widen a replay to everything.
  if (start === '') throw invalid('The cause is empty. Copy its id from the list.');
  if (code !== undefined && !CODES.some((each) => each === code)) {
    throw invalid('There is no such code. Copy one from the list of causes.');
  }
  if (stage !== undefined && !STAGES.includes(stage)) throw invalid(`The stage must be one of ${STAGES.join(', ')}.`);
  const period = {
    from: since === undefined ? 0 : timeOf('since', since),
    to: until === undefined ? Number.MAX_SAFE_INTEGER : timeOf('until', until),
  };
  const groups = (await reader.lists.groups(queue, period)).filter(
    ({ cause }) =>
      cause.id.startsWith(start ?? '') &&
      (['code', 'stage', 'tool', 'contract'] as const).every((name) => [undefined, cause[name]].includes(filter[name])),
  );
  if (start && groups.length > 1) throw invalid('Several causes begin that way. Give more of the id.');
  return { groups, period };
}

export async function listCauses(reader: HoldReader, queue: Queue, filter: Filter): Promise<CauseGroup[]> {
  const { groups } = await matching(reader, queue, filter);
  return groups
    .sort((a, b) => b.count - a.count || a.first - b.first)
    .map(({ cause, count, first, last }) => ({
      ...cause,
      count,
      remedies: remediesFor(cause).filter((remedy) => remedy !== 'correct'),
      firstSeen: new Date(first).toISOString(),
      lastSeen: new Date(last).toISOString(),
      ...adviceFor(cause.code),
    }));
}

const cursorOf = (place: Place | undefined) => place && `${place.time}-${place.id}`;
const totalOf = (groups: Group[]) => groups.reduce((sum, { count }) => sum + count, 0);

function placeOf(cursor: string): Place {
  const [, time, id] = /^(\d{1,15})-([0-9a-f]{32})$/.exec(cursor) ?? [];
  if (id) return { id, time: Number(time) };
  throw invalid('That is not a place in the list. Copy it from the end of the page before.');
}

export async function listHolds(reader: HoldReader, queue: Queue, request: PageRequest): Promise<HoldPage> {
  const { limit = PAGE.usual, after, newestFirst } = request;
  demandCount('limit', limit, PAGE.most);
  const { groups, period } = await matching(reader, queue, request);
  const causes = groups.map(({ cause }) => cause);
  const places = await reader.lists.places(causes, period, limit + 1, after ? placeOf(after) : undefined, newestFirst);
  const found = await Promise.all(places.slice(0, limit).map(({ id }) => reader.runtime.holds.get(id)));
  const [first] = places;
  const total = totalOf(groups);
  const earlier = after ? await reader.lists.places(causes, period, limit + 1, first, !newestFirst) : [];
  return {
    holds: found.flatMap((indexed) => (indexed ? [summaryOf(reader, indexed)] : [])),
    total,
    offset: !after ? 0 : first ? await countBefore(reader, causes, period, first, newestFirst) : total,
    next: cursorOf(places.length > limit ? places[limit - 1] : undefined),
    previous: cursorOf(earlier[limit]),
  };
}

/** How many holds of a list come before a place. Those of its own millisecond are listed, and the rest only counted. */
async function countBefore({ lists }: HoldReader, causes: Cause[], period: Period, place: Place, newestFirst = false) {
  const [queue, { time }] = [queueOf(causes[0] as Cause), place];
  const groups = await lists.groups(queue, newestFirst ? { ...period, from: time + 1 } : { ...period, to: time - 1 });
  const ties = await lists.places(causes, { from: time, to: time }, MOST_IN_A_MILLISECOND, place, !newestFirst);
  return totalOf(groups.filter(({ cause }) => causes.some(({ id }) => id === cause.id))) + ties.length;
}

export function summaryOf({ runtime }: HoldReader, indexed: IndexedHold): HoldSummary {
  const { hold } = indexed;
  const { id, time, origin, attempts, expiresAt } = hold;
  const summary = { id, queue: queueOf(hold), time, cause: causeOf(hold), origin };
  if (!isGenuine(runtime, indexed)) return { ...summary, preview: 'null', shown: '{}', altered: true };
  const shown = stringifyJson(shownBy(hold, runtime.pipeline.definition.show));
  return { ...summary, preview: stringifyJson(hold.preview), shown, attempts, expiresAt };
}
