// The loop that a careful engineer would write: concurrent across keys, serial within one, at least once.
// It leaves out signing, sealing, a journal, claims, decision records, rate limits, dead letters and rebalances.
import Anthropic from '@anthropic-ai/sdk';
import { Ajv } from 'ajv';
import { Redis } from 'ioredis';
import kafkajs, { type KafkaMessage, type Message } from 'kafkajs';
import { Pool } from 'undici';
import { Heap } from '../../src/core/heap.ts';
import type { Ticket } from '../harness/workload.ts';

/** The buffer fits a whole workload, so that one busy key cannot fill it and block the other keys. */
const MOST_UNFINISHED = 20_000;
const DEDUPE_MS = 14 * 86_400_000;

const { env } = process;
const job = JSON.parse(env.PEER ?? '') as {
  from: string;
  to: string;
  inFlight: number;
  request: Omit<Anthropic.MessageCreateParamsNonStreaming, 'messages'>;
  item: object;
  decision: object;
};
const ajv = new Ajv();
const isTicket = ajv.compile<Ticket>(job.item);
const isDecision = ajv.compile<{ action: string; cents: number }>(job.decision);
const redis = new Redis(env.REDIS_URL ?? '', { enableAutoPipelining: true });

// The SDK is given an undici pool, because the built-in fetch costs nearly twice as much CPU.
const pool = new Pool(env.ANTHROPIC_BASE_URL ?? '', { keepAliveTimeout: 30_000 });
const claude = new Anthropic({
  timeout: 600_000,
  fetch: async (_, init) => {
    const request = { headers: init?.headers as Headers, body: init?.body as string, signal: init?.signal };
    const { statusCode, headers, body } = await pool.request({ path: '/v1/messages', method: 'POST', ...request });
    return new Response(await body.text(), { status: statusCode, headers: headers as Record<string, string> });
  },
});

const kafka = new kafkajs.Kafka({ brokers: env.KAFKA_BROKERS?.split(',') ?? [], logLevel: kafkajs.logLevel.NOTHING });
const producer = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
const consumer = kafka.consumer({ groupId: job.from, maxWaitTimeInMs: 500 });

interface Task {
  order: number;
  partition: number;
  key: string;
  message: KafkaMessage;
  /** The deduplication marker to store in Redis once the item is finished. */
  mark?: string;
}

const askable = new Heap<Task>();
const queues = new Map<string, Task[]>();
const partitions = new Map<number, { unfinished: Set<number>; next: number }>();
let [free, unfinished, sending] = [job.inFlight, 0, false];
let outbox: { task: Task; message: Message }[] = [];
let onRoom = () => {};

function startWhatCan(): void {
  for (let task; free > 0 && (task = askable.pop()); free--) void work(task);
}

async function work(task: Task): Promise<void> {
  const intent = await decide(task);
  // One ordered batch is in flight at a time, so the key's next item need not wait for the acknowledgement.
  if (intent) outbox.push({ task, message: { key: task.message.key, value: JSON.stringify(intent) } });
  else finish(task);
  if (!sending) void send();
  const queue = queues.get(task.key) ?? [];
  queue.shift();
  if (queue[0]) askable.push(queue[0]);
  else queues.delete(task.key);
  free++;
  startWhatCan();
}

async function decide(task: Task): Promise<object | undefined> {
  const text = String(task.message.value);
  const ticket: unknown = JSON.parse(text);
  if (!isTicket(ticket) || (await redis.exists((task.mark = `done:${ticket.ticket_id}`)))) return undefined;
  const messages = [{ role: 'user' as const, content: `<item>\n${text}\n</item>` }];
  const { content } = await claude.messages.create({ messages, ...job.request });
  const decision: unknown = JSON.parse(content.find((block) => block.type === 'text')?.text ?? 'null');
  if (!isDecision(decision) || decision.action !== 'refund') return undefined;
  return {
    itemId: ticket.ticket_id,
    tool: 'refund_order',
    input: { order_id: ticket.order_id, cents: decision.cents },
  };
}

async function send(): Promise<void> {
  for (sending = true; outbox.length > 0;) {
    await new Promise(setImmediate);
    const batch = outbox;
    outbox = [];
    await producer.send({ topic: job.to, messages: batch.map(({ message }) => message) });
    for (const { task } of batch) finish(task);
  }
  sending = false;
}

function finish({ partition, message, mark }: Task): void {
  if (mark) void redis.set(mark, 1, 'PX', DEDUPE_MS);
  partitions.get(partition)?.unfinished.delete(Number(message.offset));
  if (--unfinished < MOST_UNFINISHED) onRoom();
}

await Promise.all([producer.connect(), consumer.connect()]);
await consumer.subscribe({ topic: job.from, fromBeginning: true });
await consumer.run({
  autoCommit: false,
  eachBatch: async ({ batch: { partition, messages } }) => {
    const state = partitions.get(partition) ?? { unfinished: new Set(), next: 0 };
    partitions.set(partition, state);
    for (const message of messages) {
      const task = { order: Number(message.offset), partition, key: String(message.key), message };
      state.unfinished.add(task.order);
      state.next = task.order + 1;
      const queue = queues.get(task.key);
      if (queue) queue.push(task);
      else {
        queues.set(task.key, [task]);
        askable.push(task);
      }
    }
    unfinished += messages.length;
    startWhatCan();
    if (unfinished > MOST_UNFINISHED) await new Promise<void>((resolve) => (onRoom = resolve));
  },
});

setInterval(() => {
  const offsets = Array.from(partitions, ([partition, state]) => {
    const [lowest = state.next] = state.unfinished;
    return { topic: job.from, partition, offset: String(lowest) };
  });
  if (offsets.length > 0) void consumer.commitOffsets(offsets);
}, 1000);
