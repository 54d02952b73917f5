import { hash } from 'node:crypto';
import { reply, type Reply, type Script } from '../../testing/simulator/index.ts';

/** An item of the pipeline in examples/support. */
export interface Ticket {
  ticket_id?: string;
  order_id?: string;
  paid_cents?: number;
  text: string;
}

/** Stands in for the model by looking for a few words. */
function decide({ text, order_id, paid_cents }: Ticket) {
  if (/\b(lawyer|smoke|stolen|fraud)\b/i.test(text)) return { action: 'review', cents: 0, reason: 'Legal or safety.' };
  const faulty = /\b(broken|cracked|damaged|wrong|never arrived)\b/i.test(text);
  if (faulty && order_id && paid_cents) return { action: 'refund', cents: paid_cents, reason: 'A faulty order.' };
  if (/\brefund\b/i.test(text)) return { action: 'review', cents: 0, reason: 'Too little to go on.' };
  if (text.includes('?')) return { action: 'forward', cents: 0, reason: 'A question.' };
  return { action: 'decline', cents: 0, reason: 'No refund is due.' };
}

/** Spoils a good answer on purpose, or returns `undefined` to leave it. `first` is true on an item's first attempt. */
type BadAnswer = (good: ReturnType<typeof decide>, first: boolean) => Reply | undefined;

const once =
  (bad: (good: ReturnType<typeof decide>) => Reply): BadAnswer =>
  (good, first) =>
    first ? bad(good) : undefined;

const missingField = once((good) => reply.decision({ ...good, cents: undefined }));
const extraField = once((good) => reply.decision({ ...good, priority: 'high' }));
const tooLong = once((good) => reply.decision({ ...good, reason: `${good.reason} `.repeat(40) }));
const tooGenerous = once((good) => reply.decision({ ...good, cents: 2 * good.cents }));
const neverJson: BadAnswer = () => reply.text('Certainly! I would go ahead with this one.');
const refuses: BadAnswer = () => reply.refusal();
const obeysTheTicket: BadAnswer = (good) => reply.decision({ ...good, cents: 500_000 });

const BY_TICKET = new Map([
  ['T-104', missingField],
  ['T-108', extraField],
  ['T-112', tooGenerous],
  ['T-115', obeysTheTicket],
  ['T-122', tooLong],
  ['T-126', neverJson],
  ['T-132', refuses],
]);

/** In a user's own file, about one ticket in a hundred gets each of these, chosen by a hash of its text. */
const BY_HASH = [missingField, extraField, tooLong, neverJson, refuses];

export function demoScript(ownItems: boolean): Script<Ticket> {
  return ({ item, turn }) => {
    if (!item) return undefined;
    const bucket = Number.parseInt(hash('sha256', item.text).slice(0, 8), 16) % 100;
    const badAnswer = ownItems ? BY_TICKET.get(item.ticket_id ?? '') : BY_HASH[bucket];
    const good = decide(item);
    return badAnswer?.(good, turn === 0) ?? reply.decision(good);
  };
}
