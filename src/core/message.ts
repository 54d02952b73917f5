/** A header as it is on the wire. A name may repeat, and a value may be absent. */
export type Header = readonly [name: string, value: Buffer | null];

/** A record read from Kafka. */
export interface Message {
  topic: string;
  partition: number;
  /** Offsets are 64-bit, so they are kept as decimal text. */
  offset: string;
  /**
   * How many times Kafka had begun to use the partition's offsets again when this record was written, as it does when
   * a topic is re-created or a log is truncated. Only a group consumer sets it, and never to 0.
   */
  generation?: number;
  /** Milliseconds since 1970. */
  timestamp: number;
  key: Buffer | null;
  value: Buffer | null;
  headers: readonly Header[];
}

/** A record to write to Kafka. */
export interface OutgoingMessage {
  topic: string;
  key: Buffer | null;
  value: Buffer | null;
  headers: Record<string, string | Buffer | (string | Buffer)[]>;
  /** Records that have no key but share this value go to the same partition. */
  route?: string;
}

/** The last value of a header, as text. */
export function headerText(message: Pick<Message, 'headers'>, name: string): string | undefined {
  return message.headers.findLast(([each]) => each === name)?.[1]?.toString();
}
