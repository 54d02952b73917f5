import type { Decision, Hold, Intent, Result } from '../../schemas/index.ts';
import { stringifyJson } from '../../src/core/json.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import { shorten } from '../../src/core/schema/words.ts';
import { shortId } from '../wording/holds.ts';
import { counted, issuesText } from '../wording/index.ts';

const WIDEST_VALUE = 110;

export interface Line {
  time: string;
  outcome: string;
  text: string;
}

const brief = (value: unknown) => (value === undefined ? '' : shorten(stringifyJson(value), WIDEST_VALUE));
const line = (time: string, outcome: string, ...parts: unknown[]): Line => ({
  time,
  outcome,
  text: parts.filter(Boolean).join('  '),
});

const RESULT_WORDS = { ok: 'done', error: 'failed', skipped: 'skipped', unknown: 'in doubt' };

/** For each topic that has outcomes, in the order in which they happen, the function that words one of its records. */
export function wordingByTopic({ topics, definition }: Pipeline): Map<string, (record: never) => Line | undefined> {
  function held(outcome: string, { time, id, code, tool, issues, preview }: Hold): Line {
    const fields = Object.entries(preview ?? {}).filter(([name]) => definition.show?.includes(name as never));
    const about = fields.length > 0 && brief(Object.fromEntries(fields));
    return line(time, outcome, about, tool, code, issuesText(issues), `(${shortId(id)})`);
  }
  return new Map<string, (record: never) => Line | undefined>([
    [topics.intents, ({ time, itemId, tool, input }: Intent) => line(time, 'call', itemId, tool, brief(input))],
    [
      topics.decisions,
      ({ time, itemId, decision, text, failures }: Decision) => {
        const corrected = failures.length > 0 && `after ${counted(failures.length, 'refused answer')}`;
        return line(time, 'decided', itemId, brief(decision ?? text), corrected);
      },
    ],
    [
      topics.results,
      ({ time, itemId, tool, status, result, code, message, duplicateOf, undoes }: Result) => {
        if (status === 'started') return undefined;
        const outcome = undoes && status === 'ok' ? 'undone' : RESULT_WORDS[status];
        return line(time, outcome, itemId, tool, brief(result), code, brief(message), duplicateOf && 'made before');
      },
    ],
    [topics.approvals, (hold: Hold) => held('to approve', hold)],
    [topics.deadLetters, (hold: Hold) => held('dead letter', hold)],
  ]);
}

export function lineText({ time, outcome, text }: Line): string {
  return `${new Date(time).toTimeString().slice(0, 8)}  ${outcome.padEnd(11)}  ${text}`;
}
