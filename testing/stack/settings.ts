import { UsageError } from '../../src/core/errors.ts';
import { acceptsConnections } from './ports.ts';

export type StackEnv = { KAFKA_BROKERS: string; REDIS_URL: string };

const SETTINGS = {
  KAFKA_BROKERS: {
    form: 'host:port,host:port',
    defaultPort: 9092,
    urls: (value: string) => value.split(',').map((broker) => `kafka://${broker.trim()}`),
  },
  REDIS_URL: { form: 'redis://host:port', defaultPort: 6379, urls: (value: string) => [value] },
};
const NAMES = ['KAFKA_BROKERS', 'REDIS_URL'] as const;

/** Returns the service addresses that are set in the environment, and throws if one does not accept connections. */
export async function givenServices(env: NodeJS.ProcessEnv): Promise<Partial<StackEnv>> {
  const given: Partial<StackEnv> = {};
  for (const name of NAMES) if (env[name]) given[name] = env[name];
  const silent = await silentService(given);
  if (silent)
    throw new UsageError(`Nothing answers at ${silent}. Start that server, or unset ${silent} to get a local one.`);
  return given;
}

/** Returns the name of the first setting whose addresses all fail to accept a connection, if there is one. */
export async function silentService(env: Partial<StackEnv>): Promise<keyof StackEnv | undefined> {
  for (const name of NAMES) {
    const value = env[name];
    if (value === undefined) continue;
    const { form, defaultPort, urls } = SETTINGS[name];
    const addresses = urls(value).map((text) => {
      const url = URL.parse(text);
      // The error does not quote the value, because it may contain a password.
      if (!url?.hostname) throw new UsageError(`${name} must have the form ${form}.`);
      return { host: url.hostname.replace(/^\[|\]$/g, ''), port: Number(url.port || defaultPort) };
    });
    const answers = await Promise.all(addresses.map(({ host, port }) => acceptsConnections(host, port)));
    if (!answers.includes(true)) return name;
  }
  return undefined;
}
