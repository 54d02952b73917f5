import { formatKeys, generateKeys } from '../../src/adapters/keys/format.ts';

export {
  reply,
  startSimulator,
  type Reply,
  type Script,
  type SimulatedRequest,
  type Simulator,
} from './simulator/index.ts';
export { startStack, type Stack } from './stack/index.ts';

/** A new, random value for INTENTGATE_KEYS. */
export function testKeys(): string {
  return formatKeys(generateKeys());
}
