import { stringifyJson } from '../../../src/core/json.ts';
import type { Pipeline } from '../../../src/core/pipeline/index.ts';
import { shorten } from '../../../src/core/schema/words.ts';
import type { Comparison, Share } from '../../backtest/compare.ts';
import { print, printTable } from '../../terminal/index.ts';
import { counted, dollars, figure } from '../../wording/index.ts';
import { percent } from './try-report.ts';

const MOST_CHANGES_SHOWN = 10;
const MOST_IDS_SHOWN = 3;
const MOST_ITEMS_SHOWN = 5;

type Row = (string | number)[];

const SHARE_HEADINGS = ['AGREED', 'OF', 'SHARE', '95% INTERVAL'];
const shareCells = ({ agreed, compared, interval }: Share): Row => [
  agreed,
  compared,
  percent(agreed / compared),
  interval.map(percent).join(' to '),
];
const someOf = (ids: readonly string[]) =>
  [...ids.slice(0, MOST_IDS_SHOWN).map((id) => shorten(id, 40)), ...(ids.length > MOST_IDS_SHOWN ? ['…'] : [])].join(
    ', ',
  );
const shift = (name: string, { before, now }: { before: number; now: number }): Row => [
  name,
  before,
  now,
  now === before ? '' : `${now > before ? '+' : ''}${figure(now - before)}`,
];

function section(headings: string[], rows: Row[]): void {
  if (rows.length === 0) return;
  print('');
  printTable([headings, ...rows]);
}

export function printComparison(comparison: Comparison, notes: readonly string[]): void {
  const { unchanged, measures, changes, changed, holds, limits, cost, people, unapproved } = comparison;
  section(
    ['WITH THE RECORD', ...SHARE_HEADINGS, ''],
    [
      ...measures.map((each) => [each.name, ...shareCells(each), each.counts ? '' : 'not counted']),
      ['unchanged items', ...shareCells(unchanged)],
    ],
  );
  section(
    ['MEASURE', 'CHANGE', 'ITEMS', 'SUCH AS'],
    changes
      .slice(0, MOST_CHANGES_SHOWN)
      .map(({ measure, change, ids }) => [measure, shorten(change, 80), ids.length, someOf(ids)]),
  );
  if (changes.length > MOST_CHANGES_SHOWN)
    print(`That is ${MOST_CHANGES_SHOWN} of ${figure(changes.length)} changes. --json gives all.`);
  section(
    ['CHANGED ITEM', 'SHOWN'],
    changed
      .filter(({ shown }) => shown !== undefined)
      .slice(0, MOST_ITEMS_SHOWN)
      .map(({ id, shown }) => [shorten(id, 40), shorten(stringifyJson(shown), 100)]),
  );
  section(
    ['HOLDS', 'RECORDED', 'NOW', 'CHANGE'],
    holds.map((each) => shift(each.code, each)),
  );
  section(
    ['LIMIT’S TOTAL', 'RECORDED', 'NOW', 'CHANGE'],
    limits.map((each) => shift(each.name, each)),
  );
  const [before, now] = [cost.before, cost.now].map((each) => (each === undefined ? 'not known' : dollars(each)));
  print('', `Cost for 1,000 items: ${before} recorded, ${now} now.`);

  section(
    ['WITH PEOPLE WHO', ...SHARE_HEADINGS, 'DISAGREEING'],
    people.map((each) => [each.ruling, ...shareCells(each), someOf(each.disagreeing)]),
  );
  if (unapproved.length > 0) {
    print(
      `Calls that a person rejected or edited would now run unapproved for ${counted(unapproved.length, 'item')}: ${someOf(unapproved)}`,
    );
  }
  print('', ...notes);
}

/** What a reader must know so as not to take the figures for more than they are. */
export function notesOn({ definition }: Pipeline, { departed, limits }: Comparison, simulated: boolean): string[] {
  return [
    definition.context && '`context` is today’s, not what the items had then, so a change may come from the data.',
    departed > 0 &&
      `${counted(departed, 'conversation')} left the record and stopped there. Later holds and amounts are missing, and the cost leaves them out.`,
    limits.length > 0 && 'Limits saw only these items, so the whole traffic may reach them sooner.',
    'Nothing was published, and no handler ran.',
    simulated && 'Simulated: nothing was spent. The answers are made up and say nothing of accuracy.',
  ].filter((note) => typeof note === 'string');
}
