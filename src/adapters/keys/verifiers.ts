import { verify, type KeyObject } from 'node:crypto';
import { promisify } from 'node:util';
import type { Message } from '../../core/message.ts';
import { publicKeyOf, ROLES, type Key, type Role } from './format.ts';

export type Signed = Pick<Message, 'topic' | 'key' | 'value'>;

const verifyInPool = promisify(verify);

/** Checks signatures. It needs only the public keys, which is all that a subscriber has. */
export class Verifiers {
  readonly #verifiers = new Map<string, { role: Role; key: KeyObject }>();

  constructor(keys: readonly Key[]) {
    for (const { use, id, material } of keys) {
      const role = ROLES.find((each) => use === `verify-${each}`);
      if (role) this.#verifiers.set(id, { role, key: publicKeyOf(material) });
    }
  }

  get signerIds(): string[] {
    return [...this.#verifiers.keys()];
  }

  /** Returns the key id in a signature if this set lacks that key, and undefined for a known or malformed id. */
  unknownSigner(signature: string | undefined): string | undefined {
    const id = /^[0-9a-f]{8}(?=\.)/.exec(signature ?? '')?.[0];
    return id && !this.#verifiers.has(id) ? id : undefined;
  }

  /** The role that signed the record, if the signature is good. */
  signerOf(record: Signed, signature: string | undefined): Role | undefined {
    const known = this.#verifierOf(signature);
    return known && verify(null, signedBytes(record), known.key, known.bytes) ? known.role : undefined;
  }

  /** Like `signerOf`, but on Node's thread pool. That is faster for many records at once, and slower for one. */
  async signerInPool(record: Signed, signature: string | undefined): Promise<Role | undefined> {
    const known = this.#verifierOf(signature);
    return known && (await verifyInPool(null, signedBytes(record), known.key, known.bytes)) ? known.role : undefined;
  }

  #verifierOf(signature: string | undefined) {
    const [id = '', bytes = ''] = signature?.split('.') ?? [];
    const verifier = this.#verifiers.get(id);
    return verifier && { role: verifier.role, key: verifier.key, bytes: Buffer.from(bytes, 'base64url') };
  }
}

/** Topic names have no newlines and the key's length is included, so different records never give the same bytes. */
export function signedBytes({ topic, key, value }: Signed): Buffer {
  const head = Buffer.from(`intentgate.v1\n${topic}\n${key?.length ?? -1}\n`);
  return Buffer.concat([head, key ?? Buffer.alloc(0), value ?? Buffer.alloc(0)]);
}
