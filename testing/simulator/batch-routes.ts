import type { IncomingMessage } from 'node:http';
import { parseJsonBytes, stringifyJson } from '../../src/core/json.ts';
import { ApiError, refuse } from './api-error.ts';
import { Batch, type AnswerInBatch, type BatchOptions } from './batches.ts';

export const BATCHES_PATH = '/v1/messages/batches';
export const MAX_BATCH_BYTES = 256 * 1024 * 1024;
const DEFAULT_PAGE = 20;

/** The body of a 200. It is `undefined` if the reply is to be lost. */
type Served = { text: string; contentType: string } | undefined;

const json = (value: unknown): Served => ({ text: stringifyJson(value), contentType: 'application/json' });

/** Serves the Message Batches endpoints: create, list, retrieve, cancel and results. */
export class BatchRoutes {
  readonly batches: Batch[] = [];
  readonly #options: BatchOptions;
  readonly #answer: AnswerInBatch;
  readonly #closed: AbortSignal;

  constructor(options: BatchOptions, answer: AnswerInBatch, closed: AbortSignal) {
    this.#options = options;
    this.#answer = answer;
    this.#closed = closed;
  }

  serve({ method, url = '', headers }: IncomingMessage, body: Buffer): Served {
    const { origin, pathname, searchParams } = new URL(url, `http://${headers.host}`);
    const [, id, action = ''] = pathname.slice(BATCHES_PATH.length).split('/');
    if (!id && method === 'POST') return this.#create(body, origin);
    if (!id && method === 'GET') return this.#list(searchParams, origin);

    const batch = this.batches.find((each) => each.id === id);
    if (!batch) throw new ApiError(404, { message: 'There is no Message Batch with this id.' });
    switch (`${method} ${action}`) {
      case 'GET ':
        return json(batch.describe(origin));
      case 'POST cancel':
        batch.cancel();
        return json(batch.describe(origin));
      case 'GET results':
        if (batch.status !== 'ended') refuse(`Batch ${batch.id} has not finished processing.`);
        batch.downloads++;
        return { text: batch.results.join(''), contentType: 'application/x-jsonl' };
      default:
        throw new ApiError(404);
    }
  }

  #create(body: Buffer, origin: string): Served {
    const batch = new Batch(parse(body), this.#options, this.#answer);
    const fate = this.#options.onCreate?.(batch.size);
    if (typeof fate === 'number') throw new ApiError(fate);
    this.batches.push(batch);
    batch.start(this.#closed);
    return fate === 'loseReply' ? undefined : json(batch.describe(origin));
  }

  #list(query: URLSearchParams, origin: string): Served {
    const newestFirst = this.batches.toReversed();
    const start = newestFirst.findIndex(({ id }) => id === query.get('after_id')) + 1;
    const end = start + Number(query.get('limit') ?? DEFAULT_PAGE);
    const data = newestFirst.slice(start, end).map((batch) => batch.describe(origin));
    const ends = { first_id: data[0]?.id ?? null, last_id: data.at(-1)?.id ?? null };
    return json({ data, has_more: end < newestFirst.length, ...ends });
  }
}

function parse(body: Buffer): unknown {
  try {
    return parseJsonBytes(body);
  } catch {
    return refuse('The request body is not valid JSON');
  }
}
