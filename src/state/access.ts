import type { Keyring } from '../adapters/keys/index.ts';
import type { Pipeline } from '../core/pipeline/index.ts';
import type { Digests } from './digests.ts';
import type { Payloads } from './payloads.ts';
import type { ScriptRunner } from './scripts.ts';

/** What the parts of the state are read and written through. A rebuild has its own, as it must not wait for itself. */
export interface Access {
  pipeline: Pipeline;
  keys: Keyring;
  runner: ScriptRunner;
  digests: Digests;
  payloads: Payloads;
}
