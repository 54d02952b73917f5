import { buildHold, originOf, toOriginal, type HoldContents } from '../../producers/holds.ts';
import { fitsTopics, journalHeaderBytes } from '../../producers/sizes.ts';
import { buildTurn, hashOfCalls, type Stamp } from '../../producers/turns.ts';
import type { Hold, Lane, Principal } from '../../schemas/index.ts';
import type { Claude } from '../../src/adapters/claude/index.ts';
import { DoesNotFit, type Journal } from '../../src/state/journal.ts';
import { reservationOf } from '../../src/state/limits.ts';
import { OverLimit, type Charge } from '../../src/core/gate/limits.ts';
import { identify } from '../../src/core/decide/asked.ts';
import type { DecideIo, TurnIo } from '../../src/core/decide/io.ts';
import type { Accepted, CallResult, Held, Outcome } from '../../src/core/decide/outcome.ts';
import type { SettledCall } from '../../src/core/execute/task.ts';
import { failure as failureOf } from '../../src/core/errors.ts';
import { queueOf } from '../../src/core/holds.ts';
import type { RunHook } from '../../src/core/hooks.ts';
import type { Flag } from '../../src/core/flag.ts';
import type { Answer, Question, Rejection } from '../../src/core/model.ts';
import { asWritten } from '../../src/core/item.ts';
import { preview, shownFields } from '../../src/core/schema/preview.ts';
import type { Trials } from '../../src/core/trials.ts';
import type { Delivery } from '../consume/index.ts';
import { outgoingHold } from '../holding.ts';
import { runStep, type Outgoing } from '../step.ts';
import { mayLackRecords } from '../../src/state/failover.ts';
import { idRefOf } from '../../src/state/ids.ts';
import type { Runtime } from '../../src/state/runtime.ts';
import { answerOnce } from './answers.ts';
import { trialIo } from './trial-io.ts';

export interface Work {
  delivery: Delivery;
  pause: Flag;
  trace: Record<string, string>;
  journal: Journal;
  hook: RunHook;
  trials: Trials<RunHook>;
  /** Whose part of the model's slots the item uses. */
  share: string;
  itemRef: string;
  fingerprint: string;
  lane: Lane | undefined;
  item: { id: string; value: unknown; written?: unknown; principal: Principal };
  corrected: unknown;
  wasRejected: boolean | undefined;
  /** The hold that is being replayed. */
  resolves: string | undefined;
  /** Whether an earlier verdict may have led to writes that are forgotten. */
  isUnproven?: boolean;
}

/** A step's outcome as it is committed, with the times that its records will have. */
type Stamped = StampedTurn | { hold: Hold };
type StampedTurn = { turn: Accepted; stamp: Stamp };

/** Gives `decide` what it needs from the journal, the model and the topics, for one delivery of one item. */
export class ItemIo implements DecideIo {
  readonly hook: RunHook;
  /** The hold that the item ended in, if it did. */
  hold: Hold | undefined;
  readonly #runtime: Runtime;
  readonly #claude: Claude;
  readonly #work: Work;
  #answers: Answer[] = [];
  #calls: SettledCall[] | undefined;
  /** The turn that this worker has committed, and the epoch in which that reserved its charges. */
  #reserved: { of: StampedTurn; epoch: string | undefined } | undefined;
  #built: { of: StampedTurn; records: ReturnType<typeof buildTurn> } | undefined;

  constructor(runtime: Runtime, claude: Claude, work: Work) {
    this.hook = work.hook;
    this.#runtime = runtime;
    this.#claude = claude;
    this.#work = work;
  }

  async ask(step: number, name: string, question: Question): Promise<Answer | Rejection> {
    const { journal, delivery, trace, share } = this.#work;
    const { order, signal } = delivery;
    const asked = identify(this.#runtime.pipeline, question);
    delivery.waitsFor = 'the model';
    const place = { journal, step, name, asked, mayPostpone: true };
    const answer = await answerOnce(place, signal, ({ confirm, keep }) =>
      this.#claude.ask(question, { order, share, signal, keep }, (send, model) => {
        confirm();
        return this.#runtime.telemetry.modelCall(trace, send, model);
      }),
    );
    delivery.waitsFor = undefined;
    if (!('rejected' in answer)) this.#answers.push(answer);
    return answer;
  }

  async waitForLane(trial?: (io: TurnIo) => Promise<unknown>): Promise<void> {
    const { journal, delivery, pause, trials, share } = this.#work;
    if (delivery.isAtFront && !pause.isSet) return;
    // A duplicate of this item that is earlier in the lane may need the claim, so waiting with it could deadlock.
    await journal.release();
    const { order, signal } = delivery;
    const ioWith = trialIo((question) =>
      trials.mayAsk() ? this.#claude.ask(question, { order, share, signal }) : undefined,
    );
    await (trial ? trials.offer((hook) => trial(ioWith(hook)), delivery.waitForLane()) : delivery.waitForLane());
    if (pause.isSet) await pause.whenClear(delivery.signal);
  }

  async settle(step: number, turns: readonly Accepted[], work: () => Promise<Outcome>): Promise<Outcome> {
    const { journal, trace, delivery, itemRef } = this.#work;
    const { calls } = this.#runtime;
    const past = journal.isPast(step) ? (journal.outcome(step) as Stamped | undefined) : undefined;
    if (past && 'turn' in past) return past.turn;
    let isNew = false;
    const settled = await runStep<Stamped>(this.#runtime, {
      journal,
      number: step,
      work: async () => {
        const outcome = await work();
        isNew = true;
        // A hold keeps the conversation's calls, since it may outlive their results.
        if (outcome.kind === 'held' && turns.length > 0) this.#calls = await (await calls.of(itemRef)).before();
        await this.waitForLane();
        const stamped = this.#stamp(step, turns, outcome);
        if (
          'hold' in stamped ||
          fitsTopics(this.#build(step, turns, stamped), delivery.message.key, this.#runtime.recordBytes)
        )
          return stamped;
        // Once committed, a turn that Kafka refuses would stop its lane for good.
        const tooLarge = failureOf('answer_too_large', 'max.message.bytes');
        return this.#stamp(step, turns, { kind: 'held', failure: tooLarge, tally: outcome.tally });
      },
      commit: async (stamped) => {
        // An outcome from the journal has not waited for its lane in this delivery.
        if (journal.sealedOutcome(step)) await this.waitForLane();
        // An outcome that was committed before may have published intents, so it is too late to refuse it.
        const mustFit = isNew;
        isNew = false;
        return 'turn' in stamped
          ? this.#commitTurn(step, turns, stamped, mustFit)
          : journal.commit(step, stamped, delivery.signal);
      },
      records: (each) => ('turn' in each ? this.#recordsOf(step, turns, each) : [[outgoingHold(each.hold, trace)]]),
    });
    this.#answers = [];
    if ('turn' in settled) return settled.turn;
    this.hold = settled.hold;
    const { code, tool, issues, attempts, failures, usage } = settled.hold as Required<Hold>;
    return { kind: 'held', failure: { code, tool, issues }, tally: { attempts, failures, usage } };
  }

  async results({ turn, calls }: Accepted): Promise<CallResult[] | undefined> {
    const { keys, pipeline } = this.#runtime;
    const { itemRef, delivery, journal } = this.#work;
    // Under another ref, as after a deploy that changes `id`, the calls made so far would be made again.
    delivery.note = itemRef;
    delivery.waitsFor = 'the results of their calls';
    await journal.release();
    const turnHash = hashOfCalls(keys, itemRef, turn, calls);
    const deadline = Date.now() + pipeline.settings.resultTimeoutMs;
    return this.#runtime.calls.waitForTurn(itemRef, turnHash, calls.length, deadline, delivery.signal);
  }

  async #commitTurn(
    step: number,
    earlier: readonly Accepted[],
    stamped: StampedTurn,
    mustFit: boolean,
  ): Promise<Stamped> {
    const { journal, delivery } = this.#work;
    const { intents } = this.#build(step, earlier, stamped);
    const { epoch } = this.#runtime.store;
    const reservation = reservationOf(intents, mustFit, epoch);
    try {
      const standing = await journal.commit(step, stamped, delivery.signal, intents[0]?.turnHash, reservation);
      this.#reserved = reservation && standing === stamped ? { of: stamped, epoch } : undefined;
      return standing;
    } catch (error) {
      if (!(error instanceof DoesNotFit)) throw error;
      const charges = stamped.turn.calls.flatMap(({ charges = [] }, call) =>
        charges.map((charge) => ({ ...charge, call })),
      );
      throw new OverLimit({ ...(charges[error.check] as Charge & { call: number }), used: error.used });
    }
  }

  /** Committing needs the records too, and they take several hashes to build. */
  #build(step: number, earlier: readonly Accepted[], stamped: StampedTurn): ReturnType<typeof buildTurn> {
    const { itemRef, fingerprint } = this.#work;
    if (this.#built?.of !== stamped) {
      this.#built = {
        of: stamped,
        records: buildTurn(this.#runtime.keys, { itemRef, fingerprint, step, ...stamped }, earlier),
      };
    }
    return this.#built.records;
  }

  #stamp(step: number, turns: readonly Accepted[], outcome: Outcome): Stamped {
    if (outcome.kind === 'held') return { hold: this.#buildHold(step, turns, outcome) };
    const { item, delivery, lane, resolves } = this.#work;
    const now = Date.now();
    const time = new Date(now).toISOString();
    const expiresAt = new Date(now + this.#runtime.pipeline.settings.intentTtlMs).toISOString();
    const origin = originOf(delivery.message);
    const { definition } = this.#runtime.pipeline;
    const shown = shownFields(definition.item, asWritten(item), definition.show);
    const mayHaveRun = this.#work.isUnproven || mayLackRecords(this.#runtime, delivery.message.timestamp) || undefined;
    return {
      turn: outcome,
      stamp: { time, expiresAt, itemId: item.id, principal: item.principal, origin, lane, shown, resolves, mayHaveRun },
    };
  }

  #buildHold(step: number, turns: readonly Accepted[], { failure, tally, candidate, pending }: Held): Hold {
    const { pipeline, keys } = this.#runtime;
    const { item, delivery, itemRef, fingerprint, lane, resolves, corrected, wasRejected, journal } = this.#work;
    const awaitsPerson = queueOf(failure) === 'approvals';
    const facts = {
      ...failure,
      stage: 'decider' as const,
      origin: originOf(delivery.message),
      preview: preview(pipeline.definition.item, asWritten(item), pipeline.definition.show ?? []),
      itemRef,
      idRef: item.id ? idRefOf(this.#runtime, item.id) : undefined,
      fingerprint,
      lane,
      step,
      contract: pipeline.contract(),
      ...tally,
      callsHash: pending && hashOfCalls(keys, itemRef, turns.length, pending.calls),
      expiresAt: awaitsPerson ? new Date(Date.now() + pipeline.settings.approvalTtlMs).toISOString() : undefined,
      resolves,
    };
    const original = toOriginal(delivery.message);
    const contents: HoldContents = { original, principal: item.principal, corrected, wasRejected, candidate, pending };
    return buildHold(this.#runtime, journal.claim.entry, facts, {
      ...contents,
      turns: [...turns],
      answers: this.#answers,
      calls: this.#calls,
    });
  }

  #recordsOf(step: number, earlier: readonly Accepted[], stamped: StampedTurn): Outgoing[][] {
    const { journal, trace, delivery } = this.#work;
    const { intents, decision } = this.#build(step, earlier, stamped);
    const { key } = delivery.message;
    const sealed = journal.sealedOutcome(step) ?? '';
    // A larger outcome is not sent with its intent. After a wipe, only the turn's hash then stops a second answer.
    const carried = sealed.length <= journalHeaderBytes(this.#runtime.recordBytes) ? sealed : undefined;
    return [
      intents.map((record): Outgoing => ({
        kind: 'intent',
        record,
        key,
        trace,
        journal: record.index === 0 ? carried : undefined,
        chargedIn: this.#reserved?.of === stamped ? this.#reserved.epoch : undefined,
      })),
      decision ? [{ kind: 'decision', record: decision, key, trace }] : [],
    ];
  }
}
