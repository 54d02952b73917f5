import { Heap } from '../../src/core/heap.ts';
import { IN_FLIGHT, type Work } from './workload.ts';

/**
 * Computes when each item's intent would appear with no overhead at all. A free request slot goes to the oldest item
 * that is ready. With `early` an item is ready on arrival, and with `serial` once its key's previous item is finished.
 */
export function idealSchedule(items: readonly Work[], asking: 'early' | 'serial'): number[] {
  const events = new Heap<{ order: number; index: number; answered: boolean }>();
  const askable = new Heap<{ order: number }>();
  const queues = new Map<number, number[]>();
  const answeredAt: number[] = [];
  for (const [index, { atMs }] of items.entries()) events.push({ order: atMs + index * 1e-9, index, answered: false });

  let free = IN_FLIGHT;
  for (let event; (event = events.pop());) {
    const { order: now, index, answered } = event;
    const { key } = items[index] as Work;
    const queue = queues.get(key) ?? [];
    queues.set(key, queue);
    if (answered) {
      free++;
      answeredAt[index] = now;
      queue.shift();
      if (asking === 'serial' && queue[0] !== undefined) askable.push({ order: queue[0] });
    } else if (queue.push(index) === 1 || asking === 'early') askable.push({ order: index });
    for (let next; free > 0 && (next = askable.pop()); free--) {
      events.push({ order: now + (items[next.order] as Work).latencyMs, index: next.order, answered: true });
    }
  }

  const latest = new Map<number, number>();
  return items.map(({ key }, index) => {
    const at = Math.max(answeredAt[index] as number, latest.get(key) ?? 0);
    latest.set(key, at);
    return at;
  });
}
