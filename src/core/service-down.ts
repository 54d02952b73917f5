import { Unavailable } from './errors.ts';

/** An outage whose message was written here and quotes no item, so operators may be shown it. */
export class ServiceDown extends Unavailable {
  readonly isExplained = true;
}

/** The message of a `ServiceDown`, even one from the pipeline file's own copy of this package. */
export function explanationOf(error: unknown): string | undefined {
  return error instanceof Unavailable && 'isExplained' in error ? error.message : undefined;
}
