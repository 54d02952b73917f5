import { Random } from '../../testing/simulator/random.ts';

export const [PARTITIONS, KEYS, IN_FLIGHT] = [6, 5000, 512];

const LATENCY = { medianMs: 300, p99Ms: 3000, capMs: 6000 };
const SIGMA = Math.log(LATENCY.p99Ms / LATENCY.medianMs) / 2.326;
const ZIPF_EXPONENT = 0.7;

export interface Work {
  id: string;
  /** With skewed keys, key 0 gets the most items. */
  key: number;
  /** How long the model takes to answer this item. It is the same for every contender. */
  latencyMs: number;
  /** When the item arrives, from the start of the run. It is 0 for an item in a backlog. */
  atMs: number;
  /** By default, a complaint of 300 characters. */
  text?: string;
}

export interface Shape {
  count: number;
  keys: 'even' | 'skewed';
  /** A fixed latency for every item. By default, latencies follow a log-normal distribution. */
  latencyMs?: number;
  /** If set, items arrive at random at this average rate, instead of all waiting in a backlog. */
  perSecond?: number;
}

export function workload(seed: string, { count, keys, latencyMs, perSecond }: Shape): Work[] {
  const random = new Random(seed);
  const uniform = () => random.between(1, 2 ** 32 - 1) / 2 ** 32;
  const normal = () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
  let total = 0;
  const zipf = Array.from({ length: KEYS }, (_, rank) => (total += (rank + 1) ** -ZIPF_EXPONENT));
  let atMs = 0;
  return Array.from({ length: count }, (_, index) => {
    const point = uniform() * total;
    const drawnMs = Math.min(LATENCY.capMs, Math.round(LATENCY.medianMs * Math.exp(SIGMA * normal())));
    if (perSecond) atMs -= (Math.log(uniform()) * 1000) / perSecond;
    const key = keys === 'even' ? index % KEYS : zipf.findIndex((bound) => bound >= point);
    return { id: `${seed}-${index}`, key, latencyMs: latencyMs ?? drawnMs, atMs };
  });
}

const TEXT =
  'The parcel came two days late, and the lid of the kettle inside was cracked from the hinge to the spout. ' +
  'I have photographs of the box and of the damage. I would rather have my money back than a replacement, ' +
  'since I have already bought another one in town. Please tell me whether I need to send this one back.';

/** The item carries its latency, so the simulator needs to know nothing of the workload. */
export function ticketOf({ id, latencyMs, text = TEXT }: Work) {
  return { ticket_id: id, order_id: `order-${id}`, text, answer_ms: latencyMs };
}

export type Ticket = ReturnType<typeof ticketOf>;
