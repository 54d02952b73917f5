import type { Intent, Notice } from '../../schemas/index.ts';

export type Recall = Extract<Notice, { action: 'recall' }>;

/** Which intents are meant. Every field that is given must match. */
export type IntentFilter = Partial<Pick<Recall, 'contract' | 'tool' | 'since' | 'until'>>;

/** Ends the waits of a task that a recall names. */
export class Recalled extends Error {
  override name = 'Recalled';
}

export function matchesIntent({ contract, tool, since, until }: IntentFilter, intent: Intent): boolean {
  const time = Date.parse(intent.time);
  return (
    (contract === undefined || intent.contract === contract) &&
    (tool === undefined || intent.tool === tool) &&
    (since === undefined || time >= Date.parse(since)) &&
    (until === undefined || time <= Date.parse(until))
  );
}
