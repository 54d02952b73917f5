import { basename, dirname } from 'node:path';
import { startStack, type ComposeProject } from '../../testing/stack/index.ts';

async function launchWithTestcontainers({ file, name, services, env }: ComposeProject) {
  // Loaded here because it is slow to load, and of no use without Docker.
  const { DockerComposeEnvironment, Wait } = await import('testcontainers');
  await new DockerComposeEnvironment(dirname(file), basename(file))
    .withProjectName(name)
    .withEnvironment(env)
    .withDefaultWaitStrategy(Wait.forHealthCheck())
    .withStartupTimeout(120_000)
    .up(services);
}

/** Starts one Kafka and one Redis for the whole run. Workers inherit their addresses through the environment. */
export default async function setup() {
  const stack = await startStack({ compose: launchWithTestcontainers, onProgress: (line) => console.error(line) });
  Object.assign(process.env, stack.env);
  return () => stack.stop();
}
