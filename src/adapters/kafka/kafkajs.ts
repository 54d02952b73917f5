// This is the only file that uses kafkajs. It loads internal modules, which is why the version is pinned. We use its
// connections, SASL and request encoding, but not its consumer or producer: docs/architecture.md gives the reasons.
import { createRequire } from 'node:module';
import type { Socket } from 'node:net';
import type * as KafkaJs from 'kafkajs';
import type { Log } from '../../core/health.ts';
import type { Api, Reply, Request } from './protocol.ts';
import type { Address } from './settings.ts';
import * as wire from './wire.ts';

interface Exchange {
  request: { apiKey: number; apiName: string; apiVersion: number; encode(): Promise<wire.Encoder> };
  response: { decode(bytes: Buffer): unknown; parse?(reply: unknown): unknown };
}
type Decode = (from: wire.Decoder) => unknown;
interface Connection {
  requestQueue: { pending: unknown[]; scheduleCheckPendingRequests(): void };
  socket: Socket;
  /** In milliseconds, or 0 if the broker never ends the session. */
  sessionLifetime: { toNumber(): number };
  processData(bytes: Buffer): void;
  send(exchange: Exchange): Promise<unknown>;
}
interface Broker {
  versions: Record<number, { maxVersion: number }>;
  connect(): Promise<void>;
  lookupRequest(key: unknown, versions: unknown): (request: object) => Exchange;
}

const load = createRequire(import.meta.url);
const Broker: new (options: object) => Broker = load('kafkajs/src/broker');
const ConnectionPool: new (options: object) => { pool: [Connection] } = load('kafkajs/src/network/connectionPool');
const Encoder: new () => wire.Encoder = load('kafkajs/src/protocol/encoder');
const Decoder: new (bytes: Buffer) => wire.Decoder = load('kafkajs/src/protocol/decoder');
const apiKeys: Record<keyof Api, number> = load('kafkajs/src/protocol/requests/apiKeys');
const requests: Record<keyof Api, unknown> = load('kafkajs/src/protocol/requests').requests;

export const crc32c: (bytes: Buffer) => number = load('kafkajs/src/protocol/recordBatch/crc32C');
export const groupProtocol: typeof KafkaJs.AssignerProtocol = load('kafkajs/src/consumer/assignerProtocol');
export const errorCodes: { code: number; type: string; retriable: boolean }[] =
  load('kafkajs/src/protocol/error').errorCodes;

export type Sasl = KafkaJs.SASLOptions | KafkaJs.Mechanism;

/** Sends one request. It does not throw on an error code, because one partition can fail while the others succeed. */
export type Send = <Name extends keyof Api>(name: Name, request: Request<Name>) => Promise<Reply<Name>>;

/** Connects, negotiates API versions and logs in. The caller enforces timeouts, by destroying the socket. */
export async function handshake(options: {
  address: Address;
  clientId: string;
  sasl: Sasl | undefined;
  log: Log;
  socketFactory: (options: { onConnect: () => void }) => Socket;
}): Promise<Send> {
  const logger = loggerOver(options.log);
  const connectionPool = new ConnectionPool({
    ...options.address,
    sasl: options.sasl,
    socketFactory: options.socketFactory,
    logger,
    clientId: options.clientId,
    connectionTimeout: 60_000,
    // kafkajs would check for timeouts ten times a second on each connection, even an idle one.
    enforceRequestTimeout: false,
  });
  const [connection] = connectionPool.pool;

  // kafkajs polls its request queue every millisecond even when it is empty, which wastes CPU.
  const queue = connection.requestQueue;
  const scheduleCheck = queue.scheduleCheckPendingRequests.bind(queue);
  queue.scheduleCheckPendingRequests = () => {
    if (queue.pending.length > 0) scheduleCheck();
  };

  // A reply from a server that is not Kafka can make kafkajs throw in a socket listener, which would crash the process.
  const processData = connection.processData.bind(connection);
  connection.processData = (bytes) => {
    try {
      processData(bytes);
    } catch (error) {
      connection.socket.destroy(error as Error);
    }
  };

  Object.defineProperty(connection, 'reauthenticationThreshold', { get: () => renewalMarginMs(connection) });

  const broker = new Broker({ connectionPool, logger });
  await broker.connect();

  function exchangeOf(name: keyof Api, fields: object): Exchange {
    const apiKey = apiKeys[name];
    const own = (apiVersion: number, encode: (out: wire.Encoder) => wire.Encoder, decode: Decode): Exchange => ({
      request: { apiKey, apiName: name, apiVersion, encode: async () => encode(new Encoder()) },
      response: { decode: (bytes) => decode(new Decoder(bytes)) },
    });
    if (name === 'Metadata') {
      const { withEpochs, withTopicIds } = wire.METADATA;
      const version = (broker.versions[apiKey]?.maxVersion ?? 0) >= withTopicIds ? withTopicIds : withEpochs;
      const encode = (out: wire.Encoder) => wire.encodeMetadata(out, fields as Request<'Metadata'>, version);
      return own(version, encode, (from) => wire.decodeMetadata(from, version));
    }
    if (name === 'OffsetForLeaderEpoch') {
      const encode = (out: wire.Encoder) => wire.encodeEpochEnd(out, fields as Request<'OffsetForLeaderEpoch'>);
      return own(wire.OFFSET_FOR_LEADER_EPOCH_VERSION, encode, wire.decodeEpochEnd);
    }
    const { request, response } = broker.lookupRequest(apiKey, requests[name])(fields);
    if (name === 'Produce')
      request.encode = async () => wire.encodeProduce(new Encoder(), fields as Request<'Produce'>);
    if (name !== 'Fetch') return { request, response };
    return { request, response: { decode: (bytes) => wire.decodeFetch(new Decoder(bytes)) } };
  }

  if ((broker.versions[apiKeys.Fetch]?.maxVersion ?? 0) < 11) throw new Error('Kafka 2.3 or later is needed');
  return async <Name extends keyof Api>(name: Name, fields: Request<Name>) => {
    // Some managed services leave this request out, which is their way of hiding every setting.
    if (name === 'DescribeConfigs' && !broker.versions[apiKeys[name]])
      return { resources: [] } as unknown as Reply<Name>;
    const { request, response } = exchangeOf(name, fields);
    return (await connection.send({ request, response: { ...response, parse: (reply) => reply } })) as Reply<Name>;
  };
}

/**
 * How long before a session's end kafkajs logs in again. With its fixed ten seconds, a token that is about to expire
 * would make it do so before every request, and a broker refuses a second login within a second. A very short session
 * is left for the broker to end, and we then reconnect.
 */
function renewalMarginMs({ sessionLifetime }: Connection): number {
  const lifetimeMs = sessionLifetime.toNumber();
  return lifetimeMs < 1500 ? -1500 : Math.min(10_000, Math.floor(0.15 * lifetimeMs));
}

/** Passes kafkajs's logs on at debug level with only two of their fields, since the others can contain records. */
function loggerOver(log: Log): KafkaJs.Logger {
  const pass = (message: string, fields?: { broker?: string; correlationId?: number }) =>
    log.debug({ from: 'kafkajs', broker: fields?.broker, correlationId: fields?.correlationId }, message);
  const logger = { error: pass, warn: pass, info: pass, debug() {}, setLogLevel() {}, namespace: () => logger };
  return logger;
}
