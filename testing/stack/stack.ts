import { dockerAnswers, startContainers, type ComposeLauncher } from './docker.ts';
import { startKafkaIn } from './kafka.ts';
import { startRedisIn } from './redis.ts';
import { givenServices, type StackEnv } from './settings.ts';
import { Workspace, type StartOptions } from './workspace.ts';

export interface StackOptions extends StartOptions {
  /** Where KAFKA_BROKERS and REDIS_URL are looked up. Default: `process.env`. */
  env?: NodeJS.ProcessEnv;
  /** False starts native processes even if a Docker engine answers. */
  docker?: boolean;
  /** Replaces `docker compose up`. */
  compose?: ComposeLauncher;
}

export interface StackInfo {
  env: StackEnv;
  /** How the servers were started; `external` if both were given. */
  kind: 'external' | 'docker' | 'native';
}

export interface Stack extends StackInfo {
  /** Ends what was started and removes its data. That also happens when this process ends, however it ends. */
  stop(): Promise<void>;
}

/**
 * Provides a running Kafka and Redis. Each is taken from the environment if it is named there, and otherwise started on
 * a free loopback port: in Docker if that is running, or else as a native process.
 */
export async function startStack(options: StackOptions = {}): Promise<Stack> {
  const given = await givenServices(options.env ?? process.env);
  if (isComplete(given)) return { env: given, kind: 'external', stop: async () => {} };
  const workspace = new Workspace();
  return { ...(await startMissing(workspace, given, options)), stop: () => workspace.clear() };
}

export function isComplete(env: Partial<StackEnv>): env is StackEnv {
  return Boolean(env.KAFKA_BROKERS && env.REDIS_URL);
}

export function startMissing(
  workspace: Workspace,
  given: Partial<StackEnv>,
  options: StackOptions,
): Promise<StackInfo> {
  return workspace.clearOnFailure<StackInfo>(async () => {
    if (options.docker !== false && (await dockerAnswers())) {
      return { kind: 'docker', env: await startContainers(workspace, given, options, options.compose) };
    }
    // Both start in parallel. If one fails, the other is aborted and awaited before the error is thrown.
    const failed = new AbortController();
    const signal = AbortSignal.any([failed.signal, ...(options.signal ? [options.signal] : [])]);
    const each = { onProgress: options.onProgress, signal };
    const kafka = async () => given.KAFKA_BROKERS ?? (await startKafkaIn(workspace, each)).brokers.join();
    const redis = async () => given.REDIS_URL ?? (await startRedisIn(workspace, each)).url;
    const starts = [kafka(), redis()] as const;
    try {
      const [KAFKA_BROKERS, REDIS_URL] = await Promise.all(starts);
      return { kind: 'native', env: { KAFKA_BROKERS, REDIS_URL } };
    } catch (error) {
      failed.abort();
      await Promise.allSettled(starts);
      throw error;
    }
  });
}
