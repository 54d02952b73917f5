import { counterOf } from '../../producers/turns.ts';
import type { Intent, Result } from '../../schemas/index.ts';
import type { Pipeline } from '../core/pipeline/index.ts';
import type { Access } from './access.ts';
import { callName } from './calls.ts';
import { LUA_DIGESTS } from './digests.ts';
import { short, toBase36, update } from './facts.ts';
import { script } from './scripts.ts';

/** The stages of a charge within one step of its call. A success ends them all, whatever its step. */
const STAGES = { reserved: 0, running: 1, returned: 2, inDoubt: 3, made: 36 ** 5 };

/** A made write counts for up to this share of its window longer, so that a sum has few parts. */
const STEPS_A_WINDOW = 100;

type Charged = Pick<Intent, 'turnHash' | 'index' | 'charges'>;

/** One charge, as the scripts check it. */
type Check = { call: string; counter: string; amount: number; max: number };

/** The update that reserves a turn's charges, and those of them that must fit. */
export interface Reservation {
  updates: string;
  checks: Check[];
}

const counterName = (counter: string) => short(counter, 12);
const rankOf = (stage: keyof typeof STAGES, step: number) => toBase36(4 * step + STAGES[stage]);
const markOf = (epoch: string) => `e${epoch.slice(-6)}`;
const roundUp = (time: number, stepMs: number) => Math.ceil(Math.ceil(time / stepMs) * stepMs);

/**
 * A write counts until a window after it is made, and not after it was decided. Otherwise an executor that had been
 * paused would make several windows' worth of writes at once. `latest` is the latest time at which it may be made.
 */
function chargeFacts(
  call: Charged,
  stage: keyof typeof STAGES,
  step: number,
  time: number,
  latest: number,
  { fraction = '', checked = stage === 'reserved' ? '0' : '1' } = {},
): string {
  let facts = '';
  for (const { counter, amount, windowMs, approved } of call.charges ?? []) {
    const until = roundUp(latest + windowMs, Math.max(windowMs / STEPS_A_WINDOW, (latest - time) / 10));
    const counted = stage === 'returned' ? 0 : amount;
    facts += ` L${counterName(counter)}=${rankOf(stage, step)}${fraction}:${counted}:${until}:${approved ? 0 : checked}`;
  }
  return facts;
}

/** With `checkedIn`, the charges are marked as found to fit in that epoch. */
function reservedFacts(intent: Intent, time: number, checkedIn?: string): string {
  const [decidedAt, latest] = [Date.parse(intent.time), Math.max(time, Date.parse(intent.expiresAt))];
  return chargeFacts(intent, 'reserved', 0, decidedAt, latest, { checked: checkedIn && markOf(checkedIn) });
}

export function reservedUpdate(intent: Intent, time: number, checkedIn?: string): string {
  return update(callName(intent), Date.parse(intent.time), {}, reservedFacts(intent, time, checkedIn));
}

/** Whether the call's digest has this very intent's reservation, as it was found to fit in the given epoch. */
export function isChecked(intent: Intent, digest: string, epoch: string): boolean {
  return `${digest} `.includes(`${reservedFacts(intent, 0, epoch)} `);
}

/**
 * Until when a checked write may start without renewing its charges. A reservation ends with its digest, or a window
 * after its intent expires, and the write needs time to end before either.
 */
export function renewalDueAt({ time, expiresAt }: Intent, { settings }: Pipeline): number {
  const decidedAt = Date.parse(time);
  return decidedAt + Math.min(Date.parse(expiresAt) - decidedAt, settings.dedupeWindowMs) / 2;
}

/** What a result makes of its call's charges. */
export function resultCharges(result: Result, time: number, { settings }: Pipeline): string {
  const { status, duplicateOf, step } = result;
  if (status === 'started') return chargeFacts(result, 'running', step, time, time + settings.intentTtlMs);
  const stage = status === 'unknown' ? 'inDoubt' : status === 'ok' && !duplicateOf ? 'made' : 'returned';
  // One step can fail more than once, so a share that is given back says when, as a fraction of its stage.
  const fraction = stage === 'returned' ? `.${Date.parse(result.time)}` : '';
  return chargeFacts(result, stage, step, time, time, { fraction });
}

function checksOf(call: Charged): Check[] {
  const charges = (call.charges ?? []).filter(({ approved }) => !approved);
  const name = callName(call);
  return charges.map(({ counter, amount, max }) => ({ call: name, counter: counterName(counter), amount, max }));
}

/** What a decider commits with a turn's outcome. Without `mustFit`, it reserves whatever the limits say. */
export function reservationOf(
  intents: readonly Intent[],
  mustFit: boolean,
  epoch: string | undefined,
): Reservation | undefined {
  const charged = intents.filter(({ charges }) => charges);
  if (charged.length === 0) return undefined;
  const updates = charged.map((intent) => reservedUpdate(intent, 0, mustFit ? epoch : undefined)).join('');
  return { updates, checks: mustFit ? charged.flatMap(checksOf) : [] };
}

/**
 * A write that failed runs again in the same step if Redis loses its outcome. Its charge then takes a fraction just above
 * that failure's, so that only a later failure gives the share back. A charge that has lapsed is renewed as in doubt.
 */
const RUN = script<Reservation & Record<'returned' | 'inDoubt', string>, number | null>(
  'runWithinLimits',
  `local number = excessOf(args.checks, readDigest, true)
if number then return number end
mergeLines(args.updates)
for _, charge in ipairs(args.checks) do
  local standing = chargeIn(readDigest(charge.call), charge.counter) or ''
  if charge.amount > 0 and parseCharge(standing) == 0 then
    local failure = string.match(standing, '^' .. args.returned .. '%.%d+')
    mergeLines((string.gsub(args.updates, '=%w+:', '=' .. (failure and failure .. '1' or args.inDoubt) .. ':')))
  end
end`,
  { shared: LUA_DIGESTS },
);

const USED = script<{ counter: string }, string>('limitUsed', `return tostring(counterOf(args.counter).all.total)`, {
  shared: LUA_DIGESTS,
  guarded: false,
});

export interface LimitUse {
  name: string;
  /** What is queued, running or in doubt, and what was written within the window. Approved writes can take it past `max`. */
  used: number;
  max: number;
  windowMs: number;
}

/**
 * Counts a write as running, or gives the name of the limit that it would pass. One that does not fit is a replay
 * whose share was given back, one whose reservation Redis lost, or one behind a `max` that only deciders have raised.
 */
export async function runWithinLimits(
  { runner, pipeline }: Access,
  intent: Intent,
  step: number,
): Promise<string | undefined> {
  const declared = pipeline.tools.get(intent.tool)?.definition.limits ?? [];
  // Raising a limit lets a replay through, and lowering one does not apply to what was reserved under the old.
  const charges = (intent.charges ?? []).map((charge) => {
    return { ...charge, max: Math.max(charge.max, declared.find(({ name }) => name === charge.limit)?.max ?? 0) };
  });
  const [call, now] = [{ ...intent, charges }, Date.now()];
  const running = chargeFacts(call, 'running', step, now, now + pipeline.settings.intentTtlMs);
  const updates = update(callName(call), now, {}, running);
  const [returned, inDoubt] = [rankOf('returned', step), rankOf('inDoubt', step)];
  const number = await runner.run(RUN, { updates, returned, inDoubt, checks: checksOf(call) });
  return number ? charges.filter(({ approved }) => !approved)[number - 1]?.limit : undefined;
}

/** The use of each limit that has no `per`. */
export function readLimitUse({ runner, pipeline, keys }: Access): Promise<LimitUse[]> {
  const limits = [...pipeline.tools.values()].flatMap(({ definition }) => definition.limits ?? []);
  const wide = new Map(limits.filter(({ per }) => !per).map((limit) => [limit.name, limit]));
  return Promise.all(
    [...wide.values()].map(async ({ name, max, windowMs }) => {
      const used = Number(await runner.run(USED, { counter: counterName(counterOf(keys, name)) }));
      return { name, used, max, windowMs };
    }),
  );
}
