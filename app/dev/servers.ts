import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { UsageError } from '../../src/core/errors.ts';
import { startStack } from '../../testing/stack/index.ts';
import { Workspace } from '../../testing/stack/workspace.ts';
import { remark } from '../terminal/index.ts';
import { testKeys } from '../testing.ts';
import { quoted } from '../wording/holds.ts';
import { SERVER_SETTING, type DevOptions } from './protocol.ts';

export interface Servers {
  settings: Record<string, string>;
  /** A shell command that points another terminal's commands at these servers. */
  join?: string;
  stop(): Promise<unknown>;
}

/**
 * Starts a Kafka and a Redis with new keys. Those in the settings are used only on request, because they may have real
 * items, which the simulator would then decide.
 */
export async function startServers({ external, docker }: DevOptions, signal: AbortSignal): Promise<Servers> {
  if (external) {
    if (process.env.KAFKA_BROKERS) return { settings: {}, stop: async () => {} };
    throw new UsageError('--external uses the Kafka, Redis and keys of the settings, but KAFKA_BROKERS is not set.');
  }
  const others = Object.keys(process.env).filter((name) => SERVER_SETTING.test(name) && process.env[name]);
  if (others.length > 0) remark(`Not using ${others.join(', ')}. --external would.`);
  const stack = await startStack({ env: {}, docker, signal, onProgress: remark });
  const settings = { ...stack.env, INTENTGATE_KEYS: testKeys() };

  // A variable that is set, even to nothing, wins over .env.
  const exported = Object.entries({ ...Object.fromEntries(others.map((name) => [name, ''])), ...settings });
  const lines = exported
    .filter(([name]) => /^\w+$/.test(name))
    .map(([name, value]) => `export ${name}=${quoted(value)}\n`);
  const workspace = new Workspace();
  const file = join(workspace.dir, 'env');
  writeFileSync(file, lines.join(''), { mode: 0o600 });
  return {
    settings,
    join: `. ${quoted(file)}`,
    stop: () => Promise.all([stack.stop(), workspace.clear()]),
  };
}
