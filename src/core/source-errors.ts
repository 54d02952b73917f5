import { brandedError, Unavailable } from './errors.ts';

/** Thrown by a built-in decoder to reject a record. Its message is the dead letter's issue code, so it quotes no data. */
export class Unreadable extends brandedError('Unreadable') {}

/** An outage whose message was written here and quotes no item, so operators may be shown it. */
export class ServiceDown extends Unavailable {
  readonly isExplained = true;
}

/** The message of a `ServiceDown`, even one from the pipeline file's own copy of this package. */
export function explanationOf(error: unknown): string | undefined {
  return error instanceof Unavailable && 'isExplained' in error ? error.message : undefined;
}
