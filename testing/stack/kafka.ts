import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { freePort, LOOPBACK } from './ports.ts';
import { findKafka } from './programs.ts';
import { startServer, type Server } from './server.ts';
import { Workspace, type StartOptions } from './workspace.ts';

type Properties = Record<string, string | number | boolean>;
type Protocol = 'PLAINTEXT' | 'SSL' | 'SASL_PLAINTEXT' | 'SASL_SSL';

export interface KafkaOptions extends StartOptions {
  /** Three brokers replicate every topic three times and survive the loss of any one. Default: 1. */
  brokers?: 1 | 3;
  /** Broker settings, which win over the defaults. */
  properties?: Properties;
  /** The protocol of the listener for clients, which is named CLIENT. Brokers use plain text among themselves. */
  protocol?: Protocol;
  /** Gives the address that a broker tells clients to use, such as that of a proxy in front of its own. */
  advertise?: (address: string) => string | Promise<string>;
  /** More arguments for formatting the storage, such as `--add-scram`. */
  formatArgs?: string[];
}

export interface KafkaNode extends Server {
  /** The broker's id in Kafka's metadata, which is also its index in `nodes`. */
  id: number;
  address: string;
}

export interface LocalKafka {
  brokers: string[];
  nodes: KafkaNode[];
  /** Ends every broker and removes the data. */
  stop(): Promise<void>;
}

/** Starts a private Kafka cluster on loopback, in which each node is both broker and controller. */
export function startKafka(options: KafkaOptions = {}): Promise<LocalKafka> {
  const workspace = new Workspace();
  return workspace.clearOnFailure(() => startKafkaIn(workspace, options));
}

export async function startKafkaIn(workspace: Workspace, options: KafkaOptions): Promise<LocalKafka> {
  const { brokers = 1, protocol = 'PLAINTEXT', formatArgs = [], signal } = options;
  const { java, args } = await findKafka(options);
  options.onProgress?.('Starting Kafka');

  const freeAddress = async () => `${LOOPBACK}:${await freePort()}`;
  const controllers = await Promise.all(Array.from({ length: brokers }, freeAddress));
  const clusterId = randomBytes(16).toString('base64url');

  async function startNode(controller: string, id: number): Promise<KafkaNode> {
    const [client, internal] = [await freeAddress(), await freeAddress()];
    const address = (await options.advertise?.(client)) ?? client;
    const file = join(workspace.dir, `kafka-${id}.properties`);
    await writeProperties(file, {
      ...defaults(brokers),
      'node.id': id,
      'log.dirs': join(workspace.dir, `kafka-${id}`),
      'controller.quorum.voters': controllers.map((voter, index) => `${index}@${voter}`).join(),
      listeners: `CLIENT://${client},INTERNAL://${internal},CONTROLLER://${controller}`,
      'advertised.listeners': `CLIENT://${address},INTERNAL://${internal}`,
      'listener.security.protocol.map': `CLIENT:${protocol},INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT`,
      ...options.properties,
    });
    const command = (...main: string[]) => ({
      label: brokers === 1 ? 'Kafka' : `Kafka ${id}`,
      program: java,
      args: [
        ...args,
        '-Xms256m',
        '-Xmx1g',
        // This logger prints the line that `startServer` waits for, so it must log at info level.
        '-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info',
        // Kafka's compression libraries unpack native code into the temp folder, so keep that in the workspace.
        `-Djava.io.tmpdir=${workspace.dir}`,
        ...main,
      ],
    });
    const format = ['format', `--cluster-id=${clusterId}`, '--config', file, ...formatArgs];
    await workspace.run(command('kafka.tools.StorageTool', ...format), signal);
    const server = await startServer(workspace, command('kafka.Kafka', file), 'Kafka Server started', signal);
    return { ...server, id, address };
  }

  const nodes = await Promise.all(controllers.map(startNode));
  return { brokers: nodes.map((node) => node.address), nodes, stop: () => workspace.clear() };
}

/** Runs one of Kafka's command-line tools, such as `org.apache.kafka.tools.ConsoleProducer`, and gives its output. */
export async function runKafkaTool(
  className: string,
  toolArgs: string[],
  input: string | Buffer = '',
): Promise<string> {
  const { java, args } = await findKafka({});
  const tool = promisify(execFile)(java, [...args, className, ...toolArgs], { timeout: 120_000, maxBuffer: 2 ** 26 });
  // If the tool ends without reading its input, its exit status says why.
  tool.child.stdin?.on('error', () => {}).end(input);
  return (await tool).stdout;
}

// Keep docker-compose.yml in step: it repeats those of these settings that clients can observe.
function defaults(replicas: number): Properties {
  const inSync = Math.min(replicas, 2);
  return {
    'process.roles': 'broker,controller',
    'controller.listener.names': 'CONTROLLER',
    'inter.broker.listener.name': 'INTERNAL',
    'auto.create.topics.enable': false,
    'default.replication.factor': replicas,
    'min.insync.replicas': inSync,
    'offsets.topic.replication.factor': replicas,
    'offsets.topic.num.partitions': replicas,
    'transaction.state.log.replication.factor': replicas,
    'transaction.state.log.num.partitions': replicas,
    'transaction.state.log.min.isr': inSync,
    'group.initial.rebalance.delay.ms': 0,
    'group.min.session.timeout.ms': 1000,
    // Sessions are short, because a killed broker's partitions get no new leader until its session ends.
    'broker.session.timeout.ms': 3000,
    'broker.heartbeat.interval.ms': 250,
    'controller.quorum.append.linger.ms': 1,
    // Kafka's default for this buffer would allocate 128 MiB at start.
    'log.cleaner.dedupe.buffer.size': 2 ** 23,
  };
}

export function writeProperties(file: string, properties: Properties): Promise<void> {
  // Java reads the file as Latin-1, with backslash escapes.
  const escape = (text: string) =>
    text.replace(/[^ -~]|\\/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
  const lines = Object.entries(properties).map(([name, value]) => `${name}=${escape(String(value))}\n`);
  return writeFile(file, lines.join(''));
}
