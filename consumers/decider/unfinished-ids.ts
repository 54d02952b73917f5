import type { ClaimStatus } from '../../src/state/claim.ts';

interface Id {
  records: number;
  /** The content that the id stands for. */
  fingerprint?: string;
  lastOpened?: Promise<unknown>;
}

/**
 * When two records have the same id and different content, this makes sure that the earlier one keeps the id. Redis
 * cannot do that alone: retried calls reach it in any order, and a wipe makes it forget unfinished items.
 */
export class UnfinishedIds {
  readonly #ids = new Map<string, Id>();

  /** Opens the journal for one record of the id at a time. Every call must be followed by `leave`. */
  enter(itemRef: string, fingerprint: string, open: () => Promise<ClaimStatus>): Promise<ClaimStatus> {
    const id = this.#ids.get(itemRef) ?? { records: 0 };
    this.#ids.set(itemRef, id);
    id.records++;
    const opened = Promise.resolve(id.lastOpened).then(async () => {
      const status = (id.fingerprint ?? fingerprint) === fingerprint ? await open() : 'conflict';
      if (status !== 'conflict') id.fingerprint = fingerprint;
      return status;
    });
    id.lastOpened = opened.catch(() => {});
    return opened;
  }

  leave(itemRef: string): void {
    const id = this.#ids.get(itemRef);
    if (id && --id.records === 0) this.#ids.delete(itemRef);
  }
}
