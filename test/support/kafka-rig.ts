import { randomUUID } from 'node:crypto';
import { Kafka as KafkaJs, logLevel, Partitioners } from 'kafkajs';
import { onTestFinished } from 'vitest';
import { consume, type ConsumeOptions, type Delivery } from '../../consumers/consume/index.ts';
import { Publisher, Kafka, kafkaSettings } from '../../src/adapters/kafka/index.ts';
import { Health } from '../../src/core/health.ts';
import type { Message } from '../../src/core/message.ts';
import { unlessAborted } from '../../src/core/waiting.ts';

export const unique = (prefix: string) => `${prefix}-${randomUUID()}`;
export const texts = (count: number, prefix = '') => Array.from({ length: count }, (_, index) => `${prefix}${index}`);
export const valuesOf = (messages: Message[]) => messages.map(({ value }) => value?.toString());

export function record(topic: string, value: string | Buffer, key?: string) {
  return { topic, key: key === undefined ? null : Buffer.from(key), value: Buffer.from(value), headers: {} };
}

/** A handler that never finishes its record. It rejects when the delivery's signal aborts. */
export const stuck = ({ signal }: Delivery) => unlessAborted(new Promise<void>(() => {}), signal);

/** Builds a Kafka client and test helpers. Their connections are closed when the test ends. */
export function rig(env: Record<string, string | undefined> = process.env) {
  const logged: string[] = [];
  const write = (fields: object, message: string) => void logged.push(`${message} ${JSON.stringify(fields)}`);
  const log = { debug: write, info: write, warn: write, error: write };
  const health = new Health(log);
  const kafka = new Kafka(kafkaSettings(env), log);
  const publisher = new Publisher(kafka, health);
  onTestFinished(() => kafka.close());

  /** A plain kafkajs client, for things that the product never does, such as writing transactions. */
  const other = new KafkaJs({
    brokers: env.KAFKA_BROKERS?.split(',') ?? [],
    logLevel: logLevel.NOTHING,
    retry: { retries: 20, initialRetryTime: 100, maxRetryTime: 1000 },
  });
  async function connected<Client extends { connect(): Promise<void>; disconnect(): Promise<void> }>(client: Client) {
    onTestFinished(() => client.disconnect());
    await client.connect();
    return client;
  }

  return {
    kafka,
    publisher,
    health,
    logged,
    troubles: () => Object.values(health.troubles).join('\n'),
    otherAdmin: () => connected(other.admin()),
    otherConsumer: (groupId: string) => connected(other.consumer({ groupId, maxWaitTimeInMs: 100 })),
    otherProducer: (transactionalId?: string) =>
      connected(other.producer({ transactionalId, createPartitioner: Partitioners.DefaultPartitioner })),

    topic: async (partitions = 1, config: Record<string, string> = {}) => {
      const name = unique('topic');
      await kafka.createTopics([{ name, partitions, config }]);
      return name;
    },

    put: (topic: string, values: string[]) => publisher.send(values.map((value) => record(topic, value))),

    readAll: async (topic: string, options?: Parameters<Kafka['read']>[1]) => {
      const messages: Message[] = [];
      for await (const some of kafka.read(topic, options)) messages.push(...some);
      return messages;
    },

    /** Starts a consumer that records each delivery. Without a `handle` option, it finishes each one at once. */
    join: async (topic: string, options: Partial<ConsumeOptions> = {}) => {
      const { group = unique('group'), handle } = options;
      const deliveries: Delivery[] = [];
      const noting = async (delivery: Delivery) => {
        deliveries.push(delivery);
        await handle?.(delivery);
      };
      const consumer = await consume({ kafka, topics: [{ topic }], log, health, ...options, group, handle: noting });
      return {
        consumer,
        group,
        deliveries,
        values: () => valuesOf(deliveries.map(({ message }) => message)),
        groupLag: () => kafka.lag(group, [topic]),
      };
    },
  };
}
