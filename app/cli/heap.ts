import type { NodeGCPerformanceDetail, PerformanceEntry } from 'node:perf_hooks';

const MB = 1024 * 1024;
/** A full collection is due when the heap reaches this size, as far as the bounds on its growth allow. */
const HEAP_BYTES = 100 * MB;
const GROWTH_PERCENT = { least: 30, most: 140 };

/** How far a heap with this much live data may grow before its next full collection. */
function growthPercent(liveBytes: number): number {
  const room = Math.round(100 * (HEAP_BYTES / liveBytes - 1));
  return Math.min(GROWTH_PERCENT.most, Math.max(GROWTH_PERCENT.least, room));
}

/**
 * Objects that wait for a model's answer survive into V8's old generation, where garbage may by default grow to four
 * times the live heap. A fixed lower factor would have a small heap collected needlessly often, so the factor is set
 * after each full collection. Call it only after start-up, because changing a flag invalidates Node's cache of
 * compiled code.
 */
export async function limitHeapGrowth(): Promise<void> {
  const [v8, { constants, PerformanceObserver }] = await Promise.all([import('node:v8'), import('node:perf_hooks')]);
  const adjust = () =>
    v8.setFlagsFromString(`--heap-growing-percent=${growthPercent(v8.getHeapStatistics().used_heap_size)}`);
  adjust();
  new PerformanceObserver((collections) => {
    const entries = collections.getEntries() as (PerformanceEntry & { detail: NodeGCPerformanceDetail })[];
    if (entries.some(({ detail }) => detail.kind === constants.NODE_PERFORMANCE_GC_MAJOR)) adjust();
  }).observe({ type: 'gc' });
}
