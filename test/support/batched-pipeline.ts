import { support } from './support-pipeline.ts';

/** The support pipeline with its source batched, and a second source that is live. A small batch waits 600 ms. */
export function batched(name, batch: object | boolean = { maxWaitMs: 60_000 }) {
  const definition = support(name);
  const [source] = definition.sources;
  return {
    ...definition,
    sources: [
      { ...source, batch },
      { ...source, topic: `${name}.live` },
    ],
  };
}
