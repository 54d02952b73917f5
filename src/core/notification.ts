import type { Code, Hold } from '../../schemas/index.ts';
import { queueOf, shownBy, type Queue } from './holds.ts';
import { isObject } from './json.ts';
import type { Pipeline } from './pipeline/index.ts';

const MOST_HOLDS = 10;
const MOST_CAUSES_IN_TEXT = 5;
const MOST_WORDS_IN_TEXT = 3;
/** Chat services read mentions, links and markup in a text, so only a value like this one is written into it. */
const PLAIN_WORD = /^[A-Za-z0-9][\w-]{0,39}$/;

const QUEUES = {
  approvals: { noun: 'approval request', page: 'approvals' },
  deadLetters: { noun: 'dead letter', page: 'dead-letters' },
};

/** What a notification says of one hold. None of it is sealed. */
export interface NewHold extends Pick<Hold, 'id' | 'time' | 'code' | 'tool' | 'expiresAt'> {
  queue: Queue;
  /** The item's `show` fields. */
  shown: unknown;
}

export function newHoldOf({ definition: { show } }: Pipeline, hold: Hold): NewHold {
  const { id, time, code, tool, expiresAt } = hold;
  return { id, queue: queueOf(hold), time, code, tool, expiresAt, shown: shownBy(hold, show) };
}

/** The body of one notification, for any number of new holds. `open` counts all the open holds, old and new. */
export function notificationOf(pipeline: Pipeline, holds: readonly NewHold[], open: Record<Queue, number>) {
  const consoleUrl = pipeline.definition.notify?.consoleUrl;
  const link = (place: string) => consoleUrl && new URL(`#/${place}`, consoleUrl).href;
  const linkTo = ({ queue, id }: NewHold) => link(`${QUEUES[queue].page}/holds/${id}`);

  function lineOf(queue: Queue): string[] {
    const own = holds.filter((hold) => hold.queue === queue);
    const [first] = own;
    if (!first) return [];
    const { noun, page } = QUEUES[queue];
    const causes = causesOf(own)
      .slice(0, MOST_CAUSES_IN_TEXT)
      .map(({ code, tool, count }) => [own.length > 1 && count, code, tool && `in ${tool}`].filter(Boolean).join(' '));
    const words = own.length === 1 ? plainWords(first.shown) : [];
    const sentences = [
      `${pipeline.name}: ${own.length} new ${noun}${own.length > 1 ? 's' : ''} (${[...causes, ...words].join(', ')}).`,
      open[queue] > own.length && `${open[queue]} are open in all.`,
      own.length === 1 ? linkTo(first) : link(page),
    ];
    return [sentences.filter(Boolean).join(' ')];
  }

  const count = (queue: Queue) => holds.filter((hold) => hold.queue === queue).length;
  return {
    type: 'holds.opened',
    pipeline: pipeline.name,
    text: [...lineOf('approvals'), ...lineOf('deadLetters')].join('\n'),
    opened: { approvals: count('approvals'), deadLetters: count('deadLetters') },
    open,
    causes: causesOf(holds),
    holds: holds.slice(0, MOST_HOLDS).map((hold) => ({ ...hold, url: linkTo(hold) })),
    url: link(''),
  };
}

function causesOf(holds: readonly NewHold[]) {
  const causes = new Map<string, { code: Code; tool?: string; count: number }>();
  for (const { code, tool } of holds) {
    const key = `${code} ${tool}`;
    causes.set(key, { code, tool, count: (causes.get(key)?.count ?? 0) + 1 });
  }
  return [...causes.values()].sort((a, b) => b.count - a.count);
}

function plainWords(shown: unknown): string[] {
  return Object.entries(isObject(shown) ? shown : {})
    .flatMap(([name, value]) => {
      const text = typeof value === 'object' ? '' : `${value as string}`;
      return PLAIN_WORD.test(text) ? [`${name} ${text}`] : [];
    })
    .slice(0, MOST_WORDS_IN_TEXT);
}
