import {
  createCipheriv,
  createDecipheriv,
  createHmac,
  createSecretKey,
  randomBytes,
  type KeyObject,
} from 'node:crypto';
import { UsageError } from '../../core/errors.ts';
import type { Key } from './format.ts';

const [SALT_BYTES, NONCE_BYTES, TAG_BYTES] = [16, 12, 16];
const MOST_CACHED_SUBKEYS = 1000;

/**
 * Encrypts with AES-256-GCM, as `<key id>.<base64url of salt, nonce, ciphertext and tag>`. Each process derives its own
 * subkey, HMAC-SHA256(key, salt), and uses a counter as the nonce. With one key and random nonces, a busy pipeline
 * would reach the safe number of messages for that key within weeks.
 */
export class Sealer {
  readonly #use: string;
  readonly #keys: readonly Key[];
  readonly #subkeys = new Map<string, KeyObject>();
  readonly #salt = randomBytes(SALT_BYTES);
  #sealed = 0n;

  constructor(use: string, keys: readonly Key[]) {
    this.#use = use;
    this.#keys = keys;
  }

  /** `open` must be given the same `context`, so that sealed text copied to another place cannot be opened there. */
  seal(plain: Buffer | string, context: string): string {
    const id = this.#keys[0]?.id ?? '';
    const nonce = Buffer.alloc(NONCE_BYTES);
    nonce.writeBigUInt64BE(this.#sealed++, 4);
    const cipher = createCipheriv('aes-256-gcm', this.#subkey(id, this.#salt), nonce).setAAD(Buffer.from(context));
    const parts = [this.#salt, nonce, cipher.update(plain), cipher.final(), cipher.getAuthTag()];
    return `${id}.${Buffer.concat(parts).toString('base64url')}`;
  }

  open(sealed: string, context: string): Buffer {
    const dot = sealed.indexOf('.');
    const bytes = Buffer.from(sealed.slice(dot + 1), 'base64url');
    const subkey = this.#subkey(sealed.slice(0, dot), bytes.subarray(0, SALT_BYTES));
    const nonce = bytes.subarray(SALT_BYTES, SALT_BYTES + NONCE_BYTES);
    const decipher = createDecipheriv('aes-256-gcm', subkey, nonce, { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.from(context)).setAuthTag(bytes.subarray(-TAG_BYTES));
    return Buffer.concat([decipher.update(bytes.subarray(SALT_BYTES + NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
  }

  #subkey(id: string, salt: Buffer): KeyObject {
    const name = id + salt.toString('latin1');
    let subkey = this.#subkeys.get(name);
    if (subkey) return subkey;
    const key = this.#keys.find((each) => each.id === id);
    if (!key) {
      const which = /^[0-9a-f]{8}$/.test(id) ? `key ${this.#use}.${id}` : `${this.#use} key`;
      throw new UsageError(`INTENTGATE_KEYS has no ${which}. Add it: old keys must stay while their records do.`);
    }
    if (this.#subkeys.size === MOST_CACHED_SUBKEYS) this.#subkeys.clear();
    subkey = createSecretKey(createHmac('sha256', key.material).update(salt).digest());
    this.#subkeys.set(name, subkey);
    return subkey;
  }
}
