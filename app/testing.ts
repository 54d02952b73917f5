import { formatKeys, generateKeys } from '../src/adapters/keys/format.ts';

export { checkPipeline, type CheckReport } from '../src/core/check/index.ts';
export {
  tryPipeline,
  type Executed,
  type ScriptedResults,
  type Tried,
  type TryOptions,
  type TryReport,
} from './try/index.ts';
export {
  reply,
  startSimulator,
  type Reply,
  type Script,
  type SimulatedRequest,
  type Simulator,
} from '../testing/simulator/index.ts';
export { startStack, type Stack } from '../testing/stack/index.ts';

/** A new, random value for INTENTGATE_KEYS. */
export function testKeys(): string {
  return formatKeys(generateKeys());
}
