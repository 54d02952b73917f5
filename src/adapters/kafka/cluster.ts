import type { Log } from '../../core/health.ts';
import { check, KafkaFault, refusal } from './faults.ts';
import { addressText, Link } from './link.ts';
import { byTopic, flatten, groupBy, nameOf, type Partition, type Position } from './partitions.ts';
import { READ_COMMITTED, type Api, type Reply, type Request } from './protocol.ts';
import type { Address, KafkaSettings } from './settings.ts';

const UNKNOWN_TOPIC = 3;
const NO_LEADER = 5;
const TOPIC_RESOURCE = 2;

/** Where some topics' partitions were when the cluster was last asked. Addresses are the same object for each broker. */
export class Layout {
  readonly brokers: Address[];
  readonly #controller: Address | undefined;
  readonly #topics = new Map<string, { errorCode: number; leaders: (Address | undefined)[] }>();

  constructor({ brokers, controllerId, topicMetadata }: Reply<'Metadata'>) {
    const byId = new Map(brokers.map(({ nodeId, host, port }) => [nodeId, { host, port }]));
    this.brokers = [...byId.values()];
    this.#controller = byId.get(controllerId) ?? this.brokers[0];
    for (const { topic, topicErrorCode, partitionMetadata } of topicMetadata) {
      const inOrder = partitionMetadata.toSorted((a, b) => a.partitionId - b.partitionId);
      this.#topics.set(topic, { errorCode: topicErrorCode, leaders: inOrder.map(({ leader }) => byId.get(leader)) });
    }
  }

  get controller(): Address {
    if (!this.#controller) throw new KafkaFault('CONNECTION', 'Kafka lists no live broker. Bring one back.', true);
    return this.#controller;
  }

  /** 0 for a topic that is missing or hidden. */
  count(topic: string): number {
    return this.#topics.get(topic)?.leaders.length ?? 0;
  }

  /** Throws if the answer is withheld. */
  exists(topic: string): boolean {
    return this.#topics.get(topic)?.errorCode !== UNKNOWN_TOPIC && this.partitions(topic).length > 0;
  }

  /** Throws if the topic is missing or hidden. */
  require(topic: string): void {
    this.#leaders(topic);
  }

  partitions(topic: string): Partition[] {
    return this.#leaders(topic).map((_, partition) => ({ topic, partition }));
  }

  leader(of: Partition): Address {
    const leader = this.#leaders(of.topic)[of.partition];
    if (!leader) throw refusal(NO_LEADER, `find ${nameOf(of)}`);
    return leader;
  }

  #leaders(topic: string): (Address | undefined)[] {
    const { errorCode = UNKNOWN_TOPIC, leaders = [] } = this.#topics.get(topic) ?? {};
    if (leaders.length === 0) throw refusal(errorCode || NO_LEADER, `describe topic ${topic}`);
    return leaders;
  }
}

/** One client's connections. Nothing here retries: each caller has its own patience. */
export class Cluster {
  readonly #closed = new AbortController();
  readonly #links = new Map<string, Link>();
  readonly #settings: KafkaSettings;
  readonly #log: Log;
  #known: Address[] = [];

  constructor(settings: KafkaSettings, log: Log) {
    this.#settings = settings;
    this.#log = log;
  }

  get closed(): AbortSignal {
    return this.#closed.signal;
  }

  /** A broker answers a connection's requests in turn, so those that it may hold each go on a `line` of their own. */
  link(address: Address, line = 'quick'): Link {
    this.closed.throwIfAborted();
    const key = `${line} ${addressText(address)}`;
    let link = this.#links.get(key);
    if (!link || link.ended) this.#links.set(key, (link = new Link(address, this.#settings, this.#log)));
    return link;
  }

  /** Asks a broker that is known to answer, or else all of them at once. */
  async ask<Name extends keyof Api>(name: Name, request: Request<Name>): Promise<Reply<Name>> {
    for (const [key, link] of this.#links) {
      if (link.working && key.startsWith('quick ')) return link.send(name, request);
    }
    const links = new Set([...this.#settings.brokers, ...this.#known].map((address) => this.link(address)));
    try {
      return await Promise.any(Array.from(links, (link) => link.send(name, request)));
    } catch (error) {
      const faults: KafkaFault[] = (error as AggregateError).errors;
      throw faults.find((fault) => !fault.transient) ?? faults[0];
    }
  }

  async layout(topics: Iterable<string>): Promise<Layout> {
    const layout = new Layout(
      await this.ask('Metadata', { topics: [...new Set(topics)], allowAutoTopicCreation: false }),
    );
    this.#known = layout.brokers;
    return layout;
  }

  /** The end is that of committed records: it stops short of an open transaction. */
  async offsets(layout: Layout, partitions: Partition[], edge: 'start' | 'end'): Promise<Position[]> {
    const timestamp = edge === 'start' ? -2 : -1;
    const replies = await Promise.all(
      Array.from(
        groupBy(partitions, (each) => layout.leader(each)),
        async ([leader, led]) => {
          const topics = byTopic(led.map(({ topic, partition }) => ({ topic, partition, timestamp })));
          return this.link(leader).send('ListOffsets', { isolationLevel: READ_COMMITTED, topics });
        },
      ),
    );
    return flatten(replies.flatMap((reply) => reply.responses)).map(({ topic, partition, offset, errorCode }) => {
      check(errorCode, `find the ${edge} of ${nameOf({ topic, partition })}`);
      return { topic, partition, offset: Number(offset) };
    });
  }

  async config(topic: string, configNames: string[]): Promise<Record<string, string>> {
    const resources = [{ type: TOPIC_RESOURCE, name: topic, configNames }];
    const entries = (await this.ask('DescribeConfigs', { resources })).resources.flatMap((resource) => {
      check(resource.errorCode, `describe the configs of topic ${topic}`);
      return resource.configEntries;
    });
    return Object.fromEntries(entries.map((entry) => [entry.configName, entry.configValue]));
  }

  /** Fails every request in flight. Later ones connect again. */
  hangUp(): void {
    for (const link of this.#links.values()) link.end();
    this.#links.clear();
  }

  close(): void {
    this.#closed.abort(new KafkaFault('CONNECTION', 'The Kafka client has been closed.'));
    this.hangUp();
  }
}
