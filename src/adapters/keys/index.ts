import { sign, verify, type KeyObject } from 'node:crypto';
import { promisify } from 'node:util';
import { UsageError } from '../../core/errors.ts';
import { parseJson, stringifyJson } from '../../core/json.ts';
import type { Message } from '../../core/message.ts';
import { privateKeyOf, publicKeyOf, ROLES, SEALS, type Key, type Role, type Seal, type Use } from './format.ts';
import { hmacSha256 } from './hmac.ts';
import { Sealer } from './sealing.ts';

export type Signed = Pick<Message, 'topic' | 'key' | 'value'>;

const verifyInPool = promisify(verify);

/** Hashes, seals and signs, with whichever of the keys this process was given. */
export class Keyring {
  readonly #keys: readonly Key[];
  readonly #hmac: (text: string) => string;
  readonly #sealers: Record<Seal, Sealer>;
  readonly #signers = new Map<Role, { id: string; key: KeyObject }>();
  readonly #verifiers = new Map<string, { role: Role; key: KeyObject }>();

  constructor(keys: readonly Key[]) {
    this.#keys = keys;
    const of = (use: Use) => keys.filter((key) => key.use === use);
    const [idKey, ...others] = of('id');
    if (!idKey || others.length > 0)
      throw new UsageError('INTENTGATE_KEYS needs exactly one id key. It never rotates.');
    this.#hmac = hmacSha256(idKey.material);
    const sealers = SEALS.map((seal) => [seal, new Sealer(`seal-${seal}`, of(`seal-${seal}`))]);
    this.#sealers = Object.fromEntries(sealers) as Record<Seal, Sealer>;
    for (const role of ROLES) {
      const [signer] = of(`sign-${role}`);
      if (signer) this.#signers.set(role, { id: signer.id, key: privateKeyOf(signer.material) });
      for (const { id, material } of of(`verify-${role}`))
        this.#verifiers.set(id, { role, key: publicKeyOf(material) });
    }
  }

  demand(uses: readonly Use[], role: Role): void {
    const missing = uses.find((use) => !this.#keys.some((key) => key.use === use));
    if (!missing) return;
    throw new UsageError(
      `INTENTGATE_KEYS has no ${missing} key. Use the set from \`intentgate keygen --role ${role}\`.`,
    );
  }

  /** Returns 128 bits of HMAC-SHA256, in hex. Without the id key, nobody can test guesses at what was hashed. */
  hash(...parts: (string | number)[]): string {
    return this.#hmac(JSON.stringify(parts)).slice(0, 32);
  }

  sealer(seal: Seal): Sealer {
    return this.#sealers[seal];
  }

  sealJson(seal: Seal, value: unknown, context: string): string {
    return this.#sealers[seal].seal(stringifyJson(value), context);
  }

  openJson(seal: Seal, sealed: string, context: string): unknown {
    return parseJson(this.#sealers[seal].open(sealed, context).toString());
  }

  /** Returns `<key id>.<base64url of the Ed25519 signature>`. */
  sign(role: Role, record: Signed): string {
    this.demand([`sign-${role}`], role);
    const { id, key } = this.#signers.get(role) as { id: string; key: KeyObject };
    return `${id}.${sign(null, signedBytes(record), key).toString('base64url')}`;
  }

  /** Identifies this set of keys by its id key, which never rotates. The value is not secret. */
  get setId(): string {
    return this.#keys.find(({ use }) => use === 'id')?.id ?? '';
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
function signedBytes({ topic, key, value }: Signed): Buffer {
  const head = Buffer.from(`intentgate.v1\n${topic}\n${key?.length ?? -1}\n`);
  return Buffer.concat([head, key ?? Buffer.alloc(0), value ?? Buffer.alloc(0)]);
}
