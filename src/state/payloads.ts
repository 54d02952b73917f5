import { HEADERS } from '../../producers/records.ts';
import { estimatedBytes, type Kafka, type Position } from '../adapters/kafka/index.ts';
import { headerText, type Message } from '../core/message.ts';

const GENERATION_BYTES = 8 * 1024 * 1024;

type Payload = Pick<Message, 'key' | 'value' | 'headers'>;

/** Reads the records that digests point to. It keeps recent ones, since a replay or a conversation asks again soon. */
export class Payloads {
  readonly #kafka: Kafka;
  /** When the newer map is full, the older one is dropped whole, which is cheaper than tracking each record's use. */
  #newer = new Map<string, Payload>();
  #older = new Map<string, Payload>();
  #bytes = 0;

  constructor(kafka: Kafka) {
    this.#kafka = kafka;
  }

  /** Gives `undefined` if Kafka no longer has the record. The caller must check that it is the one that was meant. */
  async at(position: Position, needsValue = true): Promise<Payload | undefined> {
    const name = nameOf(position);
    const known = this.#newer.get(name) ?? this.#older.get(name);
    if (known && (known.value || !needsValue)) return known;
    const message = await this.#kafka.recordAt(position);
    if (message) this.#remember(position, message);
    return message;
  }

  /** The sealed state in a record's journal header. */
  async sealedAt(position: Position): Promise<string | undefined> {
    const payload = await this.at(position, false);
    return payload && headerText(payload, HEADERS.journal);
  }

  rememberSealed(position: Position, sealed: string): void {
    this.#remember(position, { key: null, value: null, headers: [[HEADERS.journal, Buffer.from(sealed, 'latin1')]] });
  }

  #remember(position: Position, payload: Payload): void {
    this.#bytes += estimatedBytes(payload as Message);
    if (this.#bytes > GENERATION_BYTES) [this.#older, this.#newer, this.#bytes] = [this.#newer, new Map(), 0];
    this.#newer.set(nameOf(position), payload);
  }
}

const nameOf = ({ topic, partition, offset }: Position) => `${topic} ${partition} ${offset}`;
