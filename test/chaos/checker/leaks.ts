import { MARKER } from '../workload.ts';
import type { Facts } from './evidence.ts';

/** Encoding hides nothing, so the marker is also sought in hex, and in base64 at each of its three alignments. */
const FORMS = [
  MARKER,
  Buffer.from(MARKER).toString('hex'),
  ...[0, 1, 2].map((skipped) => Buffer.from(MARKER.slice(skipped, skipped + 12)).toString('base64')),
];

export function findMarker(where: string, content: Buffer | string): string[] {
  const bytes = Buffer.from(content);
  const at = FORMS.map((form) => bytes.indexOf(form)).find((index) => index >= 0);
  return at === undefined
    ? []
    : [`${where} has ${JSON.stringify(bytes.toString('latin1', Math.max(0, at - 40), at + 40))}`];
}

/** Promise 6. */
export function leaks({ topics, leaks: elsewhere }: Facts): string[] {
  const inTopics = (['approvals', 'deadLetters', 'verdicts', 'digests'] as const).flatMap((use) =>
    topics[use].flatMap(({ key, value, headers }) =>
      findMarker(`a record of the ${use}`, `${key} ${value} ${headers}`),
    ),
  );
  return [...inTopics, ...elsewhere];
}
