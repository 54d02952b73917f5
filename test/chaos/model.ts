import {
  reply,
  startSimulator,
  type LoggedRequest,
  type Reply,
  type SimulatedRequest,
  type Simulator,
} from '../../testing/simulator/index.ts';
import type { Call, Paid } from './checker/evidence.ts';
import { seeded, type Random } from './random.ts';
import { DECLINED_CENTS } from './target.ts';
import { MARKER, type Item } from './workload.ts';

export type Mode = 'decide' | 'call' | 'converse';

/** Gives the reply that takes the place of an answer, if any does. */
export type ApiFault = (random: Random) => Reply | undefined;

const FIRST_BUDGET = 2000;

const isBadDeploy = ({ body }: SimulatedRequest) => JSON.stringify(body.system).includes('Deploy: bad');

/** A conversation's turns whose calls were run. */
function turnsRun({ body }: SimulatedRequest): number {
  const results = body.messages
    .map(({ content }) => JSON.stringify(content))
    .filter((text) => /tool_result/.test(text));
  return results.filter((text) => !text.includes("None of this turn's calls was run")).length;
}

/** The simulated model. No two of its answers are the same, so a second answer to one question shows. */
export class Model {
  readonly faults = new Set<ApiFault>();
  readonly #mode: Mode;
  readonly #random: Random;
  readonly #simulators = new Map<string, Simulator<Item>>();
  readonly #cut = new WeakSet<object>();
  #answers = 0;

  constructor(seed: number, mode: Mode) {
    this.#mode = mode;
    this.#random = seeded(seed, 'model');
  }

  /** Each process has a port of its own, so that the log says who asked. */
  async serve(worker: string): Promise<Simulator['env']> {
    const latency = () => this.#random.between(20, 200);
    const simulator = await startSimulator<Item>({ script: (request) => this.#reply(request), latency });
    this.#simulators.set(worker, simulator);
    return simulator.env;
  }

  /** The requests that the real API would bill, probes aside. */
  paid(): Paid[] {
    return [...this.#simulators].flatMap(([worker, { requests }]) =>
      requests
        .filter((request) => request.item && request.repliedAt && (request.answer || this.#cut.has(request)))
        .map((request) => ({
          worker,
          itemId: (request.item as Item).id,
          question: `${request.turn}/${request.body.max_tokens}`,
          from: request.receivedAt,
          to: request.repliedAt as number,
          cut: !request.answer,
          badDeploy: isBadDeploy(request),
          calls: this.#callsIn(request),
        })),
    );
  }

  async close(): Promise<void> {
    await Promise.all([...this.#simulators.values()].map((simulator) => simulator.close()));
  }

  #callsIn({ answer }: LoggedRequest): Call[] {
    if (!answer || !['end_turn', 'tool_use'].includes(answer.stop_reason ?? '')) return [];
    return answer.content.flatMap((block) => {
      if (block.type === 'tool_use') return [{ tool: block.name, input: block.input }];
      return block.type === 'text' && this.#mode === 'decide' ? JSON.parse(block.text).calls : [];
    });
  }

  #reply(request: SimulatedRequest<Item>): Reply | undefined {
    for (const fault of this.faults) {
      const instead = fault(this.#random);
      if (instead?.kind === 'cutBody') this.#cut.add(request);
      if (instead) return instead;
    }
    return request.item && this.#answer(request, request.item);
  }

  #answer(request: SimulatedRequest, { id, kind, cents, calls: planned }: Item): Reply {
    const note = `${MARKER}-answer-${this.#answers++}`;
    const say = (calls: Call[]) => {
      if (this.#mode === 'decide') return reply.decision({ calls });
      return calls.length > 0 ? reply.calls(...calls) : reply.text(note);
    };
    if (isBadDeploy(request)) return say([{ tool: 'pay', input: { ref: id, cents: 0, note } }]);
    const turns = turnsRun(request);
    if (this.#mode === 'converse' && turns === 0) return say([{ tool: 'look_up', input: { ref: id, cents: 1, note } }]);
    if (turns > 1) return say([]);
    if (kind === 'refused') return reply.refusal();
    const isFirstTry = request.turn === turns && request.body.max_tokens === FIRST_BUDGET;
    if (kind === 'truncated_once' && isFirstTry) return reply.truncated(note);

    const flaws: Partial<Record<Item['kind'], object | false>> = {
      limited: { cents },
      shared_key: { cents: 500, note: MARKER },
      approval: { cents: this.#random.between(10_001, 90_000) },
      declined: { cents: DECLINED_CENTS },
      unauthorized: { cents: 2_000_000 },
      bad_shape_once: isFirstTry && { cents: 0 },
      bad_call_once: isFirstTry && { ref: `${MARKER}-stranger` },
      bad_call_always: { ref: `${MARKER}-stranger` },
    };
    return say(
      planned.map(({ tool, ref }, index) => ({
        tool,
        input: { ref, cents: this.#random.between(100, 9000), note, ...(index === planned.length - 1 && flaws[kind]) },
      })),
    );
  }
}
