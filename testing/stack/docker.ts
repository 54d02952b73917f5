import { writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { unlessAborted } from '../../src/core/waiting.ts';
import { freePort, LOOPBACK } from './ports.ts';
import { outputOf } from './programs.ts';
import type { StackEnv } from './settings.ts';
import type { StartOptions, Workspace } from './workspace.ts';

export interface ComposeProject {
  file: string;
  name: string;
  services: string[];
  /** Values for the variables in the file. */
  env: Record<string, string>;
}

/** Starts a project's services and resolves once they are healthy. The stack later stops them by project name. */
export type ComposeLauncher = (project: ComposeProject) => Promise<void>;

export async function dockerAnswers(): Promise<boolean> {
  return Boolean((await outputOf('docker', 'compose', 'version')) && (await outputOf('docker', 'info')));
}

/** Starts a container for each service whose address is not in `given`. */
export async function startContainers(
  workspace: Workspace,
  given: Partial<StackEnv>,
  { onProgress, signal = new AbortController().signal }: StartOptions,
  launch: ComposeLauncher = ({ file, name, services, env }) => {
    const args = ['compose', '--file', file, '--project-name', name, 'up', '--detach', '--wait', ...services];
    return workspace.run({ label: 'Docker Compose', program: 'docker', args, env }, signal);
  },
): Promise<StackEnv> {
  // Resolving the package by name finds its root from the source tree, from dist and under node_modules.
  const root = dirname(createRequire(import.meta.url).resolve('intentgate/package.json'));
  const [kafkaPort, redisPort] = [await freePort(), await freePort()];
  const services = [...(given.KAFKA_BROKERS ? [] : ['kafka']), ...(given.REDIS_URL ? [] : ['redis'])];
  onProgress?.(`Starting ${services.join(' and ')} in Docker (the first run pulls the images)`);

  await writeFile(join(workspace.dir, 'compose-project'), '');
  const env = { INTENTGATE_KAFKA_PORT: String(kafkaPort), INTENTGATE_REDIS_PORT: String(redisPort) };
  await unlessAborted(launch({ file: join(root, 'docker-compose.yml'), name: workspace.name, services, env }), signal);
  return { KAFKA_BROKERS: `${LOOPBACK}:${kafkaPort}`, REDIS_URL: `redis://${LOOPBACK}:${redisPort}`, ...given };
}
