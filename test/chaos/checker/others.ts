import type { Facts } from './evidence.ts';

/** Promise 8. While one tool, key or source is stuck, the writes of items that came after its own are made. */
export function keptWaiting({ stalls, effects }: Facts): string[] {
  return stalls.flatMap(({ what, stuck, others, to }) => {
    const made = new Set(effects.filter(({ at }) => at <= to).map(({ input }) => input.ref));
    return [
      ...others.filter((ref) => !made.has(ref)).map((ref) => `${ref} waited for the stuck ${what}`),
      // Without this, a fault that had stopped working would pass for a promise kept.
      ...(stuck.some((ref) => made.has(ref)) ? [`the ${what} was not stuck`] : []),
    ];
  });
}
