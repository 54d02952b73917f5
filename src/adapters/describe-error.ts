import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { networkCode } from '../core/errors.ts';

const FRAME = /^ +at (?:.*? \(|async )?((?:file:|\/|[A-Z]:\\).*)(:\d{1,6}:\d{1,6})\)?$/gm;

/** What may be logged of an error whose message could quote an item: its class, and where it was thrown. */
export function describeError(error: unknown): { error: string; at?: string } {
  if (!(error instanceof Error)) return { error: typeof error };
  return { error: networkCode(error) ?? error.constructor.name, at: placeOf(error) };
}

/**
 * A stack begins with the message as it once was, and code may have changed `message` since. An item's text in there
 * can look just like a frame, as when a ticket quotes a stack trace. So a frame counts only if its file exists.
 */
function placeOf({ stack, message }: Error): string | undefined {
  for (const [, place = '', position] of String(stack).replace(message, '').matchAll(FRAME)) {
    try {
      const file = place.startsWith('file:') ? fileURLToPath(place) : place;
      if (existsSync(file)) return file + position;
    } catch {
      // This is not a file's URL, so the line is not a frame.
    }
  }
  return undefined;
}
