// The one file that reaches into kafkajs, which is why its version is pinned.
//
// kafkajs supplies connections, SASL, version negotiation, throttling and the wire format of requests. Its consumer
// and producer are not used: they have no heartbeat timer, move an out-of-range offset unasked, can leak aborted
// records, and fail a whole request when one partition fails.
import { createRequire } from 'node:module';
import type { Socket } from 'node:net';
import type * as KafkaJs from 'kafkajs';
import type { Log } from '../../core/health.ts';
import type { Api, Reply, Request } from './protocol.ts';
import type { Address } from './settings.ts';

interface Exchange {
  request: { apiVersion: number; encode(): Promise<Encoder> };
  response: { decode(bytes: Buffer): unknown; parse(reply: unknown): unknown };
}
interface Connection {
  requestQueue: { pending: unknown[]; scheduleCheckPendingRequests(): void };
  socket: Socket;
  processData(bytes: Buffer): void;
  send(exchange: Exchange): Promise<unknown>;
}
interface Broker {
  connect(): Promise<void>;
  lookupRequest(key: unknown, versions: unknown): (request: object) => Exchange;
}
interface Encoder {
  writeInt16(value: number): this;
  writeInt32(value: number): this;
  writeString(value: string | null): this;
  writeBytes(value: Buffer): this;
}
interface Decoder {
  readInt16(): number;
  readInt32(): number;
  readInt64(): bigint;
  readString(): string;
  readBytes(): Buffer | null;
  readArray<T>(read: () => T): T[];
  forward(bytes: number): void;
}

const load = createRequire(import.meta.url);
const Broker: new (options: object) => Broker = load('kafkajs/src/broker');
const ConnectionPool: new (options: object) => { pool: [Connection] } = load('kafkajs/src/network/connectionPool');
const Encoder: new () => Encoder = load('kafkajs/src/protocol/encoder');
const Decoder: new (bytes: Buffer) => Decoder = load('kafkajs/src/protocol/decoder');
const apiKeys: Record<keyof Api, unknown> = load('kafkajs/src/protocol/requests/apiKeys');
const requests: Record<keyof Api, unknown> = load('kafkajs/src/protocol/requests').requests;

export const crc32c: (bytes: Buffer) => number = load('kafkajs/src/protocol/recordBatch/crc32C');
export const groupProtocol: typeof KafkaJs.AssignerProtocol = load('kafkajs/src/consumer/assignerProtocol');
export const errorCodes: { code: number; type: string; retriable: boolean }[] =
  load('kafkajs/src/protocol/error').errorCodes;

export type Sasl = KafkaJs.SASLOptions | KafkaJs.Mechanism;

/** Sends one request. Error codes are left in the reply, where each partition has its own. */
export type Send = <Name extends keyof Api>(name: Name, request: Request<Name>) => Promise<Reply<Name>>;

/** Negotiates versions and logs in. Deadlines are the caller's, who enforces them by destroying the socket. */
export async function handshake(options: {
  address: Address;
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
    clientId: 'intentgate',
    connectionTimeout: 60_000,
    // Enforcing it would wake the process ten times a second for each connection.
    enforceRequestTimeout: false,
  });
  const [connection] = connectionPool.pool;

  // Left alone, an empty queue checks itself every millisecond.
  const queue = connection.requestQueue;
  const scheduleCheck = queue.scheduleCheckPendingRequests.bind(queue);
  queue.scheduleCheckPendingRequests = () => {
    if (queue.pending.length > 0) scheduleCheck();
  };

  // Bytes from a server that is not Kafka can make it throw from a socket's listener, which would end the process.
  const processData = connection.processData.bind(connection);
  connection.processData = (bytes) => {
    try {
      processData(bytes);
    } catch (error) {
      connection.socket.destroy(error as Error);
    }
  };

  const broker = new Broker({ connectionPool, logger });
  await broker.connect();

  return async <Name extends keyof Api>(name: Name, fields: Request<Name>) => {
    const { request, response } = broker.lookupRequest(apiKeys[name], requests[name])(fields);
    if (name === 'Fetch' && request.apiVersion < 11) throw new Error('Kafka 2.3 or later is needed');
    if (name === 'Produce') request.encode = async () => encodeProduce(fields as Request<'Produce'>);
    const decode = (bytes: Buffer) => (name === 'Fetch' ? decodeFetch(bytes) : response.decode(bytes));
    return (await connection.send({ request, response: { decode, parse: (reply) => reply } })) as Reply<Name>;
  };
}

/** Versions 3 to 7, around batches that are already encoded. */
function encodeProduce({ timeout, topics }: Request<'Produce'>): Encoder {
  const [transactionalId, allReplicas] = [null, -1];
  const out = new Encoder().writeString(transactionalId).writeInt16(allReplicas).writeInt32(timeout);
  out.writeInt32(topics.length);
  for (const { topic, partitions } of topics) {
    out.writeString(topic).writeInt32(partitions.length);
    for (const { partition, batch } of partitions) out.writeInt32(partition).writeBytes(batch);
  }
  return out;
}

/** Version 11, leaving the batches as bytes until their records are wanted. */
function decodeFetch(bytes: Buffer): Reply<'Fetch'> & { clientSideThrottleTime: number } {
  const from = new Decoder(bytes);
  const readPartition = () => {
    const [partition, errorCode] = [from.readInt32(), from.readInt16()];
    from.forward(8); // high watermark
    const lastStableOffset = Number(from.readInt64());
    from.forward(8); // log start offset
    const aborted = from.readArray(() => ({ producerId: from.readInt64(), firstOffset: Number(from.readInt64()) }));
    from.forward(4); // preferred replica
    return { partition, errorCode, lastStableOffset, aborted, batches: from.readBytes() ?? Buffer.alloc(0) };
  };
  const [clientSideThrottleTime, errorCode] = [from.readInt32(), from.readInt16()];
  from.forward(4); // session
  const responses = from.readArray(() => ({ topic: from.readString(), partitions: from.readArray(readPartition) }));
  return { clientSideThrottleTime, errorCode, responses };
}

/** kafkajs's fields can hold whole payloads, so only these pass. Faults reach operators through `Health`. */
function loggerOver(log: Log): KafkaJs.Logger {
  const pass = (message: string, fields?: { broker?: string; correlationId?: number }) =>
    log.debug({ from: 'kafkajs', broker: fields?.broker, correlationId: fields?.correlationId }, message);
  const logger = { error: pass, warn: pass, info: pass, debug() {}, setLogLevel() {}, namespace: () => logger };
  return logger;
}
