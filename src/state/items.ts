import type { Lane, Stage } from '../../schemas/index.ts';
import type { Keyring } from '../adapters/keys/index.ts';
import { canonicalJson } from '../core/json.ts';
import type { Message } from '../core/message.ts';
import { Claim } from './claim.ts';
import { entryNames, type Entries } from './entries.ts';
import { Journal } from './journal.ts';
import type { Store } from './store.ts';

/** What became of a write: its intent was published, it ended `ok`, or it is in doubt. */
export type WriteStage = 'write' | 'ok' | 'unknown';

/** Names items by keyed hashes, and opens their journals. */
export class Items {
  readonly #name: string;
  readonly #keys: Keyring;
  readonly #store: Store;
  readonly #entries: Entries;

  constructor(pipelineName: string, keys: Keyring, store: Store, entries: Entries) {
    this.#name = pipelineName;
    this.#keys = keys;
    this.#store = store;
    this.#entries = entries;
  }

  ref(principalId: string, identity: readonly string[]): string {
    return this.#keys.hash('item', this.#name, principalId, ...identity);
  }

  /** For a record that never became an item. The word that it is hashed with is part of the stored format. */
  refOfRecord(identity: readonly (string | number)[]): string {
    return this.#keys.hash('stray', this.#name, ...identity);
  }

  fingerprint(value: unknown): string {
    return this.#keys.hash('content', canonicalJson(value));
  }

  laneOf({ topic, partition, key, offset }: Message): Lane | undefined {
    return key ? { ref: this.#keys.hash('lane', topic, partition, key.toString('base64')), offset } : undefined;
  }

  journal(itemRef: string, stage: Stage, fingerprint?: string): Journal {
    const claim = new Claim(this.#store, this.#entries.windowMs, entryNames.item(itemRef), fingerprint);
    return new Journal(claim, this.#keys, stage === 'executor' ? 'executor' : 'journal');
  }

  /** The fingerprint of the content that the ref stands for, while the item is remembered. */
  async fingerprintOf(itemRef: string): Promise<string | undefined> {
    return (await this.#entries.read(entryNames.item(itemRef))).get('fp');
  }

  /** Whether a later item of the lane has a write that has reached one of these stages. */
  async hasLaterWrite({ ref, offset }: Lane, stages: readonly WriteStage[]): Promise<boolean> {
    const lastOffsets = await this.#entries.read(entryNames.lane(ref));
    return stages.some((stage) => BigInt(lastOffsets.get(stage) ?? -1) > BigInt(offset));
  }
}
