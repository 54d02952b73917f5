import { HEADERS } from '../../producers/records.ts';
import type { Intent } from '../../schemas/index.ts';
import type { Keyring } from '../adapters/keys/index.ts';
import { toFields } from '../adapters/redis/script.ts';
import type { SettledCall, Task } from '../core/execute/task.ts';
import type { Message } from '../core/message.ts';
import type { Access } from './access.ts';
import { Announcements } from './announcements.ts';
import { Claim, entryNames } from './claim.ts';
import { LUA_DIGESTS } from './digests.ts';
import {
  digestNames,
  fromBase36,
  fromPointer,
  NO_CALLS,
  parseFacts,
  short,
  toPointer,
  update,
  type Facts,
} from './facts.ts';
import { CALLS, Journal, journalField } from './journal.ts';
import { script } from './scripts.ts';
import type { Store } from './store.ts';

export const sealCall = (keys: Keyring, call: SettledCall) => keys.sealJson('executor', call, 'call');
const openCall = (keys: Keyring, sealed: string) => keys.openJson('executor', sealed, 'call') as SettledCall;

/** The hash that stands for an undo's compensations, which run like the calls of one turn. */
export const undoTurnHash = (keys: Keyring, noticeId: string) => keys.hash('undo turn', noticeId);

export const callName = ({ turnHash, index }: Pick<Intent, 'turnHash' | 'index'>) =>
  digestNames.call(short(turnHash), index);

/** A hash of sealed copies of an item's calls, for a replay that comes after Kafka has deleted their results. */
export const copiesKey = (itemRef: string) => `calls:${itemRef}`;

/** The call in the result that a pointer names, unless Kafka has deleted it. */
export async function callAt({ payloads, pipeline, keys }: Access, pointer: string): Promise<SettledCall | undefined> {
  const sealed = await payloads.sealedAt(fromPointer(pipeline.topics.results, pointer));
  return sealed === undefined ? undefined : openCall(keys, sealed);
}

const READ_ITEM = script<{ item: string; copies: string }, [digest: string, copies: string[]]>(
  'readCalls',
  `return { readDigest(args.item) or '', redis.call('HGETALL', key(args.copies)) }`,
  { shared: LUA_DIGESTS },
);

/** Two deciders can answer one step if Redis loses data between them. This is where only one answer's calls may run. */
const BEGIN = script<
  Record<'item' | 'entry' | 'committed' | 'hash' | 'updates', string> & { step: number; turn: number }
>(
  'beginTurn',
  `local digest = readDigest(args.item) or ''
local first = string.match(digest, ' t' .. args.turn .. '=([^ ]+)') or redis.call('HGET', key(args.entry), args.committed)
if (first and first ~= args.hash) or string.find(digest, ' h' .. args.step .. '=', 1, true) then return false end
if closedStep(digest) < args.step or not first then mergeLines(args.updates) end
return true`,
  { shared: LUA_DIGESTS },
);

const KEEP_COPIES = script<{ copies: string; fields: Record<string, string> }>(
  'keepCalls',
  `for field, value in pairs(args.fields) do redis.call('HSETNX', key(args.copies), field, value) end
expireAt(key(args.copies), now() + windowMs)`,
);

/** What is known of one item's calls: which answer stands for each turn, and how each call ended. */
export class ItemCalls {
  readonly #access: Access;
  readonly #facts: Facts;
  readonly #copies = new Map<string, { rank: number; sealed: string }>();

  constructor(access: Access, facts: Facts, copies: ReadonlyMap<string, string>) {
    this.#access = access;
    this.#facts = facts;
    for (const [field, value] of copies) {
      const [kind, turnOrHash = '', index, step, status] = field.split(':');
      if (kind === 'turn') facts[`t${turnOrHash}`] ??= short(value);
      if (kind !== 'call') continue;
      // The ending of a replay replaces an earlier one, but nothing replaces a success.
      const [name, rank] = [
        callName({ turnHash: turnOrHash, index: Number(index) }),
        status === 'ok' ? Infinity : Number(step),
      ];
      if (rank > (this.#copies.get(name)?.rank ?? -1)) this.#copies.set(name, { rank, sealed: value });
    }
  }

  ending(turnHash: string, index: number): Promise<SettledCall | undefined> {
    return this.#ending(callName({ turnHash, index }));
  }

  /** The calls that have ended before the given one, in order. Compensations are not among them. */
  async before(turn = Infinity, index = 0): Promise<SettledCall[]> {
    const turns: Promise<SettledCall[]>[] = [];
    for (let each = 0, hash; each <= turn && (hash = this.#facts[`t${each}`]) && hash !== NO_CALLS; each++) {
      turns.push(this.#turn(hash, each < turn ? Infinity : index));
    }
    return (await Promise.all(turns)).flat();
  }

  /** The writes that this item made, in order. Those that another item had already made are left out. */
  async writes(): Promise<SettledCall[]> {
    return (await this.before()).filter(
      ({ intent, status, duplicateOf }) => intent.effect === 'write' && status === 'ok' && !duplicateOf,
    );
  }

  async #turn(shortHash: string, most: number): Promise<SettledCall[]> {
    const calls: SettledCall[] = [];
    for (let call; calls.length < most && (call = await this.#ending(digestNames.call(shortHash, calls.length)));) {
      calls.push(call);
    }
    return calls;
  }

  async #ending(name: string): Promise<SettledCall | undefined> {
    const { k: succeeded, E: other } = (await this.#access.digests.read(name)) ?? {};
    const pointer = succeeded ?? other?.split(':')[1];
    const call = pointer ? await callAt(this.#access, pointer) : undefined;
    if (call && callName(call.intent) === name) return call;
    const sealed = this.#copies.get(name)?.sealed;
    const copy = sealed === undefined ? undefined : openCall(this.#access.keys, sealed);
    if (!copy || callName(copy.intent) !== name) return undefined;
    return succeeded && copy.status !== 'ok' ? { intent: copy.intent, key: copy.key, status: 'ok' } : copy;
  }
}

/** Reads how calls have ended, and waits for them to end. */
export class Calls {
  readonly announcements: Announcements;
  readonly #access: Access;
  readonly #store: Store;

  constructor(access: Access, store: Store) {
    this.announcements = new Announcements(store);
    this.#access = access;
    this.#store = store;
  }

  journal(intent: Intent): Journal {
    const claim = new Claim(this.#store, {
      entry: entryNames.intent(intent.id, intent.turnHash),
      digest: callName(intent),
    });
    return new Journal(claim, this.#access.keys, 'executor');
  }

  async of(itemRef: string): Promise<ItemCalls> {
    const [digest, copies] = await this.#store.run(READ_ITEM, {
      item: digestNames.item(itemRef),
      copies: copiesKey(itemRef),
    });
    return new ItemCalls(this.#access, parseFacts(digest), toFields(copies));
  }

  /** Makes the task's answer the one that stands for its turn, and says false if another answer came first. */
  async begin({ intent, undoes }: Task, { partition, offset, headers }: Message): Promise<boolean> {
    if (undoes) return true;
    const { itemRef, step, turn } = intent;
    const [item, hash] = [digestNames.item(itemRef), short(intent.turnHash)];
    // A decider that answers this step later then finds this outcome, and publishes it in place of its own.
    const carriesOutcome = headers.some(([name]) => name === HEADERS.journal);
    const pointer = carriesOutcome ? toPointer({ partition, offset: Number(offset) }) : undefined;
    const updates = update(item, Date.now(), { [`t${turn}`]: hash, [`j${step}`]: pointer });
    const [entry, committed] = [entryNames.item(itemRef), journalField(step, CALLS)];
    return Boolean(await this.#store.run(BEGIN, { item, entry, committed, hash, updates, step, turn }));
  }

  /** Puts back the calls that a hold has copies of, if they are so old that their results may soon be gone. */
  async keepCopies(itemRef: string, calls: readonly SettledCall[]): Promise<void> {
    const { keys, pipeline } = this.#access;
    if (!calls.some(({ intent }) => Date.parse(intent.time) < Date.now() - pipeline.settings.dedupeWindowMs / 2))
      return;
    const fields = calls.flatMap((call) => {
      const { turn, turnHash, index } = call.intent;
      return [
        [`turn:${turn}`, turnHash],
        [`call:${turnHash}:${index}:0:${call.status}`, sealCall(keys, call)],
      ];
    });
    await this.#store.run(KEEP_COPIES, { copies: copiesKey(itemRef), fields: Object.fromEntries(fields) });
  }

  /** Waits for the endings of a turn's calls. It gives `undefined` if the deadline comes first. */
  waitForTurn(itemRef: string, turnHash: string, count: number, deadline: number, signal: AbortSignal) {
    return this.announcements.until(itemRef, deadline, signal, async () => {
      const calls = await this.of(itemRef);
      const endings = await Promise.all(Array.from({ length: count }, (_, index) => calls.ending(turnHash, index)));
      return endings.every((ending) => ending !== undefined) ? endings : undefined;
    });
  }

  /** Waits for any executor to finish a step of the intent. It gives `undefined` if the deadline comes first. */
  waitForStep(intent: Intent, step: number, deadline: number, signal: AbortSignal) {
    return this.announcements.until(intent.itemRef, deadline, signal, async () => {
      const closed = (await this.#access.digests.read(callName(intent)))?.S;
      return (closed !== undefined && fromBase36(closed) >= step) || undefined;
    });
  }
}
