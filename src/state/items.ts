import type { Lane, Stage } from '../../schemas/index.ts';
import { canonicalJson } from '../core/json.ts';
import type { Message } from '../core/message.ts';
import { Claim, entryNames } from './claim.ts';
import { digestNames, fromBase36, fromPointer, shortFingerprint } from './facts.ts';
import { itemRefOf } from './ids.ts';
import { Journal } from './journal.ts';
import type { Access } from './access.ts';
import type { Store } from './store.ts';

/** What became of a write: its intent was published, it ended `ok`, or it is in doubt. Each has a fact of the lane. */
export const WRITE_FACTS = { write: 'W', ok: 'O', unknown: 'U' };

/** More records than a partition gets in thirty years at ten thousand a second. */
const OFFSETS_A_GENERATION = 1e13;

/** Names items by keyed hashes, and opens their journals. */
export class Items {
  readonly #access: Access;
  readonly #store: Store;

  constructor(access: Access, store: Store) {
    this.#access = access;
    this.#store = store;
  }

  ref(principalId: string, identity: readonly string[]): string {
    return itemRefOf(this.#access, principalId, identity);
  }

  /** For a record that never became an item. The word that it is hashed with is part of the stored format. */
  refOfRecord(identity: readonly (string | number)[]): string {
    const { keys, pipeline } = this.#access;
    return keys.hash('stray', pipeline.name, ...identity);
  }

  fingerprint(value: unknown): string {
    return this.#access.keys.hash('content', canonicalJson(value));
  }

  /** A record of a re-created topic or a truncated log counts as later than all that came before, whatever its offset. */
  laneOf({ topic, partition, key, offset, generation }: Message): Lane | undefined {
    if (!key) return undefined;
    const ref = this.#access.keys.hash('lane', topic, partition, key.toString('base64'));
    return { ref, offset: generation ? String(generation * OFFSETS_A_GENERATION + Number(offset)) : offset };
  }

  journal(itemRef: string, stage: Stage, fingerprint?: string): Journal {
    const claim = new Claim(this.#store, {
      entry: entryNames.item(itemRef),
      digest: digestNames.item(itemRef),
      fingerprint: fingerprint && shortFingerprint(fingerprint),
    });
    return new Journal(claim, this.#access.keys, stage === 'executor' ? 'executor' : 'journal', this.#outcomeAt);
  }

  /** Whether a later item of the lane has a write that has reached one of these stages. */
  async hasLaterWrite({ ref, offset }: Lane, stages: readonly (keyof typeof WRITE_FACTS)[]): Promise<boolean> {
    const facts = await this.#access.digests.read(digestNames.lane(ref));
    return stages.some((stage) => fromBase36(facts?.[WRITE_FACTS[stage]] ?? '0') > Number(offset));
  }

  readonly #outcomeAt = (pointer: string) => {
    const { payloads, pipeline } = this.#access;
    return payloads.sealedAt(fromPointer(pipeline.topics.intents, pointer));
  };
}
