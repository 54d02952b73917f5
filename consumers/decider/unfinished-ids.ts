import type { Claim } from '../../src/state/entries.ts';

interface Id {
  records: number;
  /** The content that the id stands for. */
  fingerprint?: string;
  lastOpened?: Promise<unknown>;
}

/**
 * Lets the earlier of two records with one id and different content keep the id. Redis alone cannot: calls that are
 * tried again reach it in any order, and a wipe makes it forget an item that is not finished.
 */
export class UnfinishedIds {
  readonly #ids = new Map<string, Id>();

  /** Opens an id's records one after another. Each must `leave`, however it ends. */
  enter(itemRef: string, fingerprint: string, open: () => Promise<Claim['status']>): Promise<Claim['status']> {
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
