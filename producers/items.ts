import { hash } from 'node:crypto';
import { UsageError } from '../src/core/errors.ts';
import { idText } from '../src/core/gate/admit.ts';
import { checkItem, type BadItem } from '../src/core/item.ts';
import { canonicalJson, parseJson, stringifyJson } from '../src/core/json.ts';
import { LIMITS } from '../src/core/limits.ts';
import type { OutgoingMessage } from '../src/core/message.ts';
import type { Pipeline } from '../src/core/pipeline/index.ts';
import { SeenItems } from './seen-items.ts';

/** An item that is ready to send. It has an event id if the pipeline has no `id` of its own. */
export type ItemRecord = [json: string, key: string | undefined, eventId: string | undefined];

export interface Destination {
  topic: string;
  headers: Record<string, string>;
  /** The topic's `max.message.bytes`. */
  maxMessageBytes: number;
}

/** Upper bounds on the bytes that Kafka's format adds to a record (with its event id and batch) and to each header. */
const FRAMING_BYTES = { record: 136, header: 8 };

/** Returns the headers for every record. `ce_source` is part of an item's id, so giving one makes the items new. */
export function itemHeaders({ definition }: Pipeline, given: Record<string, string> = {}): Record<string, string> {
  const reserved = Object.keys(given).find((name) => ['ce_id', 'content-type'].includes(name.toLowerCase()));
  if (reserved) throw new UsageError(`The header ${reserved} is set by publish itself. Leave it out.`);
  if (given.ce_source === '') throw new UsageError('The header ce_source is part of each id. Give it a value.');
  const event = { ce_specversion: '1.0', ce_source: '/intentgate/publish', ce_type: 'intentgate.item' };
  return { 'content-type': 'application/json', ...(!definition.id && event), ...given };
}

export function itemMessage({ topic, headers }: Destination, [json, key, eventId]: ItemRecord): OutgoingMessage {
  return {
    topic,
    key: key === undefined ? null : Buffer.from(key),
    value: Buffer.from(json),
    headers: eventId === undefined ? headers : { ...headers, ce_id: eventId },
  };
}

export interface RecorderOptions {
  /** Where the records will go. It is absent when the items are only being checked. */
  destination?: Destination;
  key?: (item: unknown) => unknown;
  /** The word for an item's position in error messages: "line" or "item". */
  unit: string;
  /** Whether the items were parsed from text. If so, they contain no values that JSON lacks, such as a Date. */
  parsed: boolean;
  explain(bad: BadItem): string;
}

/** Makes a file's items into records. An item's id does not depend on the file's format or the order of its rows. */
export class ItemRecorder {
  readonly #pipeline: Pipeline;
  readonly #options: RecorderOptions;
  readonly #seen = new SeenItems();
  readonly #headerBytes: number;
  /** How many items repeated the id and content of an earlier one. */
  repeats = 0;

  constructor(pipeline: Pipeline, options: RecorderOptions) {
    this.#pipeline = pipeline;
    this.#options = options;
    this.#headerBytes = Object.entries(options.destination?.headers ?? {}).reduce(
      (sum, [name, value]) => sum + Buffer.byteLength(name + value) + FRAMING_BYTES.header,
      FRAMING_BYTES.record,
    );
  }

  /** Returns the item's record, or a message that says why it cannot be sent. */
  record(item: unknown, line: number): ItemRecord | string {
    const { key: keyOf, unit, parsed, explain, destination } = this.#options;
    const checked = checkItem(this.#pipeline, item);
    if ('code' in checked) return checked.code === 'item_too_large' ? TOO_DEEP : explain(checked);
    const key = keyOf && idText(keyOf(checked.value));
    if (keyOf && key === undefined) return 'its key is missing, or is neither text nor a whole number';

    // Serialise the original item. The checked copy would give the same text, but its bigints make that much slower.
    const json = stringifyJson(item);
    const bytes = Buffer.byteLength(json);
    if (bytes > LIMITS.itemBytes) return `the item has ${bytes} bytes, and the limit is ${LIMITS.itemBytes}`;
    const extraBytes = this.#headerBytes + Buffer.byteLength(key ?? '');
    if (extraBytes > LIMITS.headerBytes) return `its key and headers are over the limit of ${LIMITS.headerBytes} bytes`;
    if (bytes + extraBytes > (destination?.maxMessageBytes ?? Infinity)) {
      return `the item is too large for topic ${destination?.topic}. Raise its max.message.bytes`;
    }

    // Hash the content as the decider will read it. For example, a Date will have become a string by then.
    const content = hash('sha256', canonicalJson(parsed ? item : parseJson(json)));
    if (checked.id === undefined) {
      // Two customers can write the same words, so each repeat of a row is a separate item with a numbered id.
      const { count } = this.#seen.see(content, content, line);
      return [json, key, content.slice(0, 32) + (count > 1 ? `-${count}` : '')];
    }
    const { count, firstLine, sameContent } = this.#seen.see(hash('sha256', checked.id), content, line);
    if (!sameContent) return `${unit} ${firstLine} has the same id and other content. Remove one, or change its id`;
    if (count > 1) this.repeats++;
    return [json, key, undefined];
  }
}

const TOO_DEEP = `the item nests more than ${LIMITS.nesting} deep`;
