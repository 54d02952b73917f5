import type { Hold, Lane, Tally } from '../../schemas/index.ts';
import type { Claude } from '../../src/adapters/claude/index.ts';
import { Claimant } from '../../src/state/claim.ts';
import { AlreadyFinished, Journal } from '../../src/state/journal.ts';
import { entries } from '../../src/state/entries.ts';
import type { OutcomeEvent } from '../../src/adapters/telemetry/index.ts';
import { Breaker } from '../../src/core/breaker.ts';
import { decide } from '../../src/core/decide/index.ts';
import type { Outcome, Resumption } from '../../src/core/decide/outcome.ts';
import { failure, isFailure, isWorthAnotherAnswer, redacted, type Failure } from '../../src/core/gate/failure.ts';
import { HookFailed, Hooks, type RunHook } from '../../src/core/hooks.ts';
import { readItem, type Amendments, type BadItem, type Item } from '../../src/core/item.ts';
import { canonicalJson } from '../../src/core/json.ts';
import { Flag } from '../../src/core/flag.ts';
import type { Message } from '../../src/core/message.ts';
import { preview } from '../../src/core/schema/preview.ts';
import type { Delivery } from '../consume/index.ts';
import { holdEvent, holdStray } from '../holding.ts';
import type { Runtime } from '../runtime.ts';
import type { Reopened } from '../verdicts.ts';
import { ItemIo } from './item-io.ts';
import { UnfinishedIds } from './unfinished-ids.ts';

const DUPLICATE: OutcomeEvent = { stage: 'decider', outcome: 'duplicate' };

/** One delivery of a source record, fresh from its topic or out of a hold. */
interface Arrival {
  delivery: Delivery;
  trace: Record<string, string>;
  hook: RunHook;
  amendments: Amendments;
  reopened: Reopened | undefined;
}

/** Takes each source record to its outcome. */
export class Items {
  readonly #runtime: Runtime;
  readonly #claude: Claude;
  readonly #hooks: Hooks;
  readonly #breaker: Breaker;
  readonly #pause = new Flag();
  readonly #ids = new UnfinishedIds();

  constructor(runtime: Runtime, claude: Claude) {
    const { pipeline, health } = runtime;
    this.#runtime = runtime;
    this.#claude = claude;
    this.#hooks = new Hooks(pipeline.settings.hookTimeoutMs, runtime);
    this.#breaker = new Breaker((tripped) => {
      claude.trickle(tripped);
      if (!tripped) return health.clear('answers');
      health.report(
        'answers',
        'Most items spend all their attempts, so the pipeline runs at a trickle. See `intentgate dlq list`.',
      );
    });
  }

  /** Nothing is asked or published while paused. Answers that are on their way are journaled. */
  pause(paused: boolean): void {
    this.#claude.pause(paused);
    this.#pause.set(paused);
  }

  handle(delivery: Delivery, reopened?: Reopened): Promise<OutcomeEvent> {
    const { contents, verdict, supplied } = reopened ?? {};
    const corrected = verdict?.action === 'replay' && verdict.sealed ? supplied : contents?.corrected;
    const amendments = { principal: contents?.principal, corrected };
    const hook = this.#hooks.runner(delivery.signal);
    return this.#runtime.telemetry.trace(delivery.message, (trace) =>
      this.#take({ delivery, trace, hook, amendments, reopened }),
    );
  }

  async #take(arrival: Arrival): Promise<OutcomeEvent> {
    const { pipeline, keys } = this.#runtime;
    const { delivery, hook, amendments, reopened } = arrival;
    const read = await readItem(pipeline, delivery.message, hook, amendments).catch((error: unknown): BadItem => {
      if (error instanceof HookFailed) return error.failure;
      throw error;
    });
    if (!read) return { stage: 'decider', outcome: 'skipped' };

    // An item that was held keeps the identity that it had, whatever a deploy has changed since.
    if (reopened?.hold.fingerprint) return this.#work(arrival, read, reopened.hold.itemRef, reopened.hold.fingerprint);
    if (isFailure(read)) return this.#holdStray(arrival, read);
    const separate = reopened?.verdict.resolution === 'new_key' ? [reopened.hold.id] : [];
    const itemRef = keys.hash('item', pipeline.name, read.principal.id, ...read.identity, ...separate);
    return this.#work(arrival, read, itemRef, keys.hash('content', canonicalJson(read.value)));
  }

  async #work(arrival: Arrival, read: Item | BadItem, itemRef: string, fingerprint: string): Promise<OutcomeEvent> {
    const { delivery, trace, hook, amendments, reopened } = arrival;
    const resumption = reopened?.hold.fingerprint ? resumptionOf(reopened) : undefined;
    const claimant = new Claimant(this.#runtime, entries.item(itemRef), fingerprint);
    const journal = new Journal(claimant, this.#runtime.keys, 'journal');
    const open = () => journal.open(resumption?.step ?? 0);
    const holdAsReused = () => this.#holdStray(arrival, { ...read, ...failure('id_reused') }, [itemRef, fingerprint]);
    try {
      const status = await this.#ids.enter(itemRef, fingerprint, open);
      if (status === 'done') return DUPLICATE;
      if (status === 'conflict') return await holdAsReused();

      const item = { id: '', ...read, principal: read.principal ?? amendments.principal } as Item;
      const lane = this.#laneOf(delivery.message);
      const work = { delivery, pause: this.#pause, trace, journal, hook, itemRef, fingerprint, lane, item };
      const io = new ItemIo(this.#runtime, this.#claude, {
        corrected: amendments.corrected,
        resolves: reopened?.hold.id,
        ...work,
      });
      const obstacle = reopened && hasExpired(reopened) ? failure('approval_expired') : isFailure(read) && read;
      const outcome = await (resumption && obstacle
        ? holdAgain(io, resumption, obstacle)
        : decide(this.#runtime.pipeline, item, io, resumption));
      return this.#account(outcome, io.hold, resumption);
    } catch (error) {
      if (!(error instanceof AlreadyFinished)) throw error;
      // After a wipe of Redis, another worker's record may have taken the id.
      return (await open()) === 'conflict' ? await holdAsReused() : DUPLICATE;
    } finally {
      this.#ids.leave(itemRef);
      if (claimant.holds) await claimant.release();
    }
  }

  #account(outcome: Outcome, hold: Hold | undefined, resumption: Resumption | undefined): OutcomeEvent {
    // Refused and unauthorized items count neither way: they cost one answer, and anyone can send them.
    if (!hold || hold.callsHash) this.#breaker.record(true);
    else if (isWorthAnotherAnswer(hold.code) && !resumption?.approval) this.#breaker.record(false);
    if (hold) return holdEvent(this.#runtime, hold);
    return { stage: 'decider', outcome: outcome.tally.failures.length > 0 ? 'corrected' : 'accepted' };
  }

  #holdStray(
    { delivery, trace, amendments, reopened }: Arrival,
    bad: BadItem,
    identity?: string[],
  ): Promise<OutcomeEvent> {
    const { message } = delivery;
    const { item, show = [] } = this.#runtime.pipeline.definition;
    return holdStray(this.#runtime, {
      ...redacted(bad),
      stage: 'decider',
      preview: 'value' in bad ? preview(item, bad.value, show) : `bytes(${message.value?.length})`,
      lane: this.#laneOf(message),
      delivery,
      trace,
      identity,
      contents: { principal: bad.principal, corrected: amendments.corrected },
      replayed: reopened?.hold,
    });
  }

  #laneOf({ topic, partition, key, offset }: Message): Lane | undefined {
    return key ? { ref: this.#runtime.keys.hash('lane', topic, partition, key.toString('base64')), offset } : undefined;
  }
}

function resumptionOf({ hold, verdict, contents, supplied }: Reopened): Resumption {
  const { attempts, failures, usage, cost } = hold as Hold & Tally;
  const approved = verdict.action === 'approve';
  // An answer to the item as it was says nothing of the item as corrected.
  const candidate = !approved && verdict.sealed ? undefined : contents.candidate;
  return {
    step: hold.step + 1,
    turns: contents.turns ?? [],
    held: { tally: { attempts, failures, usage, cost }, candidate, pending: contents.pending },
    approval: approved ? { holdId: hold.id, actor: verdict.actor } : undefined,
    decision: approved ? supplied : undefined,
  };
}

/** An approval given after its time is an expiry too, however late the sweep is. */
function hasExpired({ hold, verdict }: Reopened): boolean {
  return verdict.action === 'expire' || Date.parse(verdict.time) > Date.parse(hold.expiresAt ?? '');
}

function holdAgain(io: ItemIo, { step, turns, held }: Resumption, obstacle: Failure): Promise<Outcome> {
  const { tally, candidate } = held;
  return io.settle(step, turns, () => Promise.resolve({ kind: 'held', failure: redacted(obstacle), tally, candidate }));
}
