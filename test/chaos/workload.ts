import type { OutgoingMessage } from '../../src/core/message.ts';
import { seeded, type Random } from './random.ts';

/** Planted in every id, key, header, text and answer. */
export const MARKER = 'planted-marker';

/** What happens to an item, and how many in a hundred are of that kind. */
const KINDS = {
  plain: 60,
  no_calls: 8,
  shared_key: 6,
  approval: 5,
  declined: 1,
  bad_shape_once: 4,
  bad_call_once: 4,
  truncated_once: 2,
  bad_call_always: 2,
  refused: 2,
  unauthorized: 2,
  unreadable: 2,
  invalid: 2,
};
export type Kind = keyof typeof KINDS | 'limited';
const DECK = Object.entries(KINDS).flatMap(([kind, share]) => Array<Kind>(share).fill(kind as Kind));

export interface Item {
  id: string;
  kind: Kind;
  text: string;
  /** `ref` names the write at the target, which must see it at most once. */
  calls: { tool: string; ref: string }[];
  /** A limited item asks for this much of its customer's limit. */
  cents?: number;
  customer?: string;
}

export const SHARED = `${MARKER}-shared`;
const KEYS = 300;
/** The limit of deployed/pipeline.js. Each customer's 40 items ask for about 1,360. */
export const CUSTOMER_MAX = 700;
const ITEMS_A_CUSTOMER = 40;

export interface Shape {
  /** Every item asks for a part of a customer's limit. Keys do not follow customers, so deciders race for each. */
  limited?: boolean;
  /** No record repeats an id, because after a change of `id` it would be a new item. */
  sentOnce?: boolean;
}

export interface Extra {
  label: string;
  tool?: string;
  keyOf(index: number): string;
}

const recordFor = (topic: string, key: string | null, value: string | null): OutgoingMessage => ({
  topic,
  key: key === null ? null : Buffer.from(key),
  value: value === null ? null : Buffer.from(value),
  headers: { customer: `${MARKER}-header` },
});

/** Plain items of one write each, which an operation sends beside the workload. */
export function extraItems(topic: string, count: number, { label, tool = 'pay', keyOf }: Extra) {
  return Array.from({ length: count }, (_, index) => {
    const id = `${MARKER}-${label}-${index}`;
    const item: Item = { id, kind: 'plain', text: `${MARKER}-text`, calls: [{ tool, ref: `${id}/0` }] };
    return { ref: `${id}/0`, record: recordFor(topic, keyOf(index), JSON.stringify(item)) };
  });
}

function callsOf(id: string, kind: Kind, index: number, random: Random): Item['calls'] {
  if (kind === 'no_calls') return [];
  if (kind === 'shared_key') {
    // Neighbours share it, so that they race for it from different partitions.
    const tool = random.pick(['grant', 'ship', 'credit']);
    return [{ tool, ref: `${SHARED}-${tool}-${Math.floor(index / 150)}` }];
  }
  // Any flaw is in the last call, so that a sound call comes before it.
  const length = kind === 'limited' ? 1 : kind === 'plain' ? random.pick([1, 1, 1, 1, 2, 3]) : 2;
  return Array.from({ length }, (_, place) => ({
    tool: random.pick(['pay', 'pay', 'ship', 'credit']),
    ref: `${id}/${place}`,
  }));
}

/** For each of `count` distinct items, its record and then any duplicate, reused id or tombstone that follows it. */
export function workload(seed: number, count: number, topic: string, shape: Shape = {}): OutgoingMessage[][] {
  const random = seeded(seed, 'workload');
  const valid: { key: string | null; item: Item }[] = [];
  const record = (key: string | null, value: string | null) => recordFor(topic, key, value);

  return Array.from({ length: count }, (_, index) => {
    const [id, kind] = [`${MARKER}-id-${index}`, shape.limited ? 'limited' : random.pick(DECK)] as const;
    const key = random.next() < 0.1 ? null : `${MARKER}-key-${Math.floor(KEYS * random.next() ** 1.7)}`;
    const item: Item = { id, kind, text: `${MARKER}-text`, calls: callsOf(id, kind, index, random) };
    if (kind === 'limited') {
      // Five customers' items come at a time, so that some are near their limits whenever a fault strikes.
      item.customer = `${MARKER}-customer-${Math.floor(index / ITEMS_A_CUSTOMER / 5) * 5 + (index % 5)}`;
      item.cents = 1 + Math.floor(100 * random.next() ** 2);
    }
    if (kind === 'unreadable') return [record(key, JSON.stringify(item).slice(0, -5))];
    if (kind === 'invalid') return [record(key, JSON.stringify({ ...item, calls: item.text }))];

    valid.push({ key, item });
    const records = [record(key, JSON.stringify(item))];
    if (shape.sentOnce) return records;
    const [earlier, draw] = [random.pick(random.next() < 0.5 ? valid : valid.slice(-5)), random.next()];
    const { text, ...rest } = earlier.item;
    if (draw < 0.05) records.push(record(earlier.key, JSON.stringify({ text, ...rest })));
    else if (draw < 0.06) records.push(record(earlier.key, JSON.stringify({ ...rest, text: `${text} again` })));
    else if (draw < 0.07) records.push(record(key, null));
    return records;
  });
}
