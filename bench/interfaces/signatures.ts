import assert from 'node:assert/strict';
import { generateKeyPairSync, randomBytes, sign, verify } from 'node:crypto';

const SAMPLES = 2000;

function secondsEach(work: () => unknown): number {
  const began = performance.now();
  for (let done = 0; done < SAMPLES; done++) assert(work());
  return (performance.now() - began) / 1000 / SAMPLES;
}

/** Measures the time to sign and to verify a typical record with Ed25519 on one core. */
export function signatureSeconds(): { signing: number; verifying: number } {
  const [{ privateKey, publicKey }, record] = [generateKeyPairSync('ed25519'), randomBytes(800)];
  const signature = sign(null, record, privateKey);
  return {
    signing: secondsEach(() => sign(null, record, privateKey)),
    verifying: secondsEach(() => verify(null, record, publicKey, signature)),
  };
}
