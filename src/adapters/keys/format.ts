import { createPrivateKey, createPublicKey, randomBytes, type KeyObject } from 'node:crypto';
import { UsageError } from '../../core/errors.ts';

export const ROLES = ['decider', 'executor', 'oncall'] as const;
export type Role = (typeof ROLES)[number];

/** The journal has its own key, because the decider signs what it finds there, so no other role may write to it. */
export const SEALS = ['journal', 'decider', 'executor'] as const;
export type Seal = (typeof SEALS)[number];

export type Use = 'id' | `seal-${Seal}` | `sign-${Role}` | `verify-${Role}`;

/** When several keys have the same use, the first one signs or seals, and any of them can verify or open. */
export interface Key {
  use: Use;
  id: string;
  material: Buffer;
}

export const VERIFY_ALL = ROLES.map((role) => `verify-${role}` as const);

export const USES_BY_ROLE: Record<Role, Use[]> = {
  decider: ['id', 'seal-journal', 'seal-decider', 'seal-executor', 'sign-decider', ...VERIFY_ALL],
  executor: ['id', 'seal-executor', 'sign-executor', ...VERIFY_ALL],
  oncall: ['id', 'seal-decider', 'seal-executor', 'sign-oncall', ...VERIFY_ALL],
};
const USES = new Set<string>(Object.values(USES_BY_ROLE).flat());

const KEY = /^([a-z-]+)\.([0-9a-f]{8})\.([\w-]{43})$/;

export function parseKeys(text: string | undefined, setting = 'INTENTGATE_KEYS'): Key[] {
  if (!text?.trim()) {
    throw new UsageError('INTENTGATE_KEYS is not set. Make keys once with `intentgate keygen`, and keep them secret.');
  }
  return text.split(',').map((part, index) => {
    const [, use = '', id = '', material = ''] = KEY.exec(part.trim()) ?? [];
    if (!USES.has(use)) {
      throw new UsageError(`Key ${index + 1} of ${setting} is damaged. Copy the whole line that keygen printed.`);
    }
    return { use: use as Use, id, material: Buffer.from(material, 'base64url') };
  });
}

export function formatKeys(keys: readonly Key[]): string {
  return keys.map(({ use, id, material }) => `${use}.${id}.${material.toString('base64url')}`).join(',');
}

const ED25519_PKCS8_PREFIX = Buffer.from('302e020100300506032b657004220420', 'hex');

export function privateKeyOf(seed: Buffer): KeyObject {
  return createPrivateKey({ key: Buffer.concat([ED25519_PKCS8_PREFIX, seed]), format: 'der', type: 'pkcs8' });
}

export function publicKeyOf(bytes: Buffer): KeyObject {
  return createPublicKey({ key: { kty: 'OKP', crv: 'Ed25519', x: bytes.toString('base64url') }, format: 'jwk' });
}

function randomKey(use: Use): Key {
  return { use, id: randomBytes(4).toString('hex'), material: randomBytes(32) };
}

function rotatingKeys(): Key[] {
  const pairs = ROLES.flatMap((role): Key[] => {
    const key = randomKey(`sign-${role}`);
    const { x = '' } = createPublicKey(privateKeyOf(key.material)).export({ format: 'jwk' });
    return [key, { use: `verify-${role}`, id: key.id, material: Buffer.from(x, 'base64url') }];
  });
  return [...SEALS.map((seal) => randomKey(`seal-${seal}`)), ...pairs];
}

/** The id key comes last as a marker: any keys after it were added by a rotation and are not yet active. */
export function generateKeys(): Key[] {
  return [...rotatingKeys(), randomKey('id')];
}

/** Starts a rotation by adding new keys. They can open and verify, but do not yet seal or sign. */
export function withNextKeys(keys: readonly Key[]): Key[] {
  const missing = [...USES].find((use) => !keys.some((key) => key.use === use));
  if (missing) throw new UsageError(`INTENTGATE_KEYS has no ${missing} key. Rotate the full set, not one role's.`);
  return [...keys, ...rotatingKeys()];
}

/** Finishes a rotation, once every process has the new keys: they now seal and sign. Old keys still open and verify. */
export function withNextKeysActive(keys: readonly Key[]): Key[] {
  const firstWaiting = keys.findIndex(({ use }) => use === 'id') + 1;
  if (firstWaiting === keys.length) {
    throw new UsageError('INTENTGATE_KEYS has no keys waiting. Add them with `intentgate keygen --rotate` first.');
  }
  return [...keys.slice(firstWaiting), ...keys.slice(0, firstWaiting)];
}

/** Picks the keys that a role needs. A subscriber gets only public keys, which need not be kept secret. */
export function keysOfRole(keys: readonly Key[], role: Role | 'subscriber'): Key[] {
  const uses: Use[] = role === 'subscriber' ? VERIFY_ALL : USES_BY_ROLE[role];
  return keys.filter(({ use }) => uses.includes(use));
}
