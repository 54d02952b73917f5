import { stringifyJson } from '../../../src/core/json.ts';
import { shorten } from '../../../src/core/schema/words.ts';
import type { Tried, TryReport } from '../../try/index.ts';
import { agrees, type Agreement } from '../../try/labels.ts';
import { figure, issuesText } from '../../wording/index.ts';
import { print, printTable } from '../../terminal/index.ts';

const MOST_ITEMS_SHOWN = 20;
const MOST_CONFUSIONS_SHOWN = 10;
const WIDEST_CELL = 110;

type Report = Omit<TryReport, 'items'> & { simulated: boolean; items: (Tried & { line?: number })[] };

export const percent = (share: number) => `${(100 * share).toFixed(1)}%`;
const disputed = ({ compared = {} }: Tried) =>
  Object.values(compared).flatMap(({ label, answer }) => (label === undefined || agrees(label, answer) ? [] : label));
const named = ({ outcome, code }: Pick<Tried, 'outcome' | 'code'>) => (code ? `${outcome}: ${code}` : outcome);

export function printTryReport(report: Report): void {
  const { items, outcomes, refusedAnswers, answers, usage, cost, agreements = {}, simulated } = report;
  // When there are too many items to show, prefer those that went wrong.
  const wrong = items.filter((item) => item.outcome === 'dead_letter' || disputed(item).length > 0);
  const shown = (items.length > MOST_ITEMS_SHOWN && wrong.length > 0 ? wrong : items).slice(0, MOST_ITEMS_SHOWN);
  printTable([['LINE', 'OUTCOME', 'DETAIL'], ...shown.map((item) => [item.line ?? '', named(item), detailOf(item)])]);
  if (shown.length < items.length) print(`That is ${shown.length} of ${figure(items.length)} items. --json gives all.`);

  print('');
  printTable([['OUTCOME', 'ITEMS'], ...outcomes.map((each) => [named(each), each.count])]);
  const refused = Object.entries(refusedAnswers).map(([code, count]) => `${figure(count)} ${code}`);
  const asked = items.filter(({ attempts }) => attempts > 0).length;
  const rate = asked > 0 && cost !== undefined ? `, or $${((1000 * cost) / asked).toFixed(2)} for 1,000 items` : '';
  print(
    '',
    `Answers  ${figure(answers)}${refused.length > 0 ? `, of which the gate refused ${refused.join(', ')}` : ''}`,
    `Tokens   ${figure(usage.inputTokens)} in, ${figure(usage.outputTokens)} out, ` +
      `${figure(usage.cacheReadTokens)} read from the cache, ${figure(usage.cacheWriteTokens)} written to it`,
    `Cost     ${cost === undefined ? 'not known: add the model to the pipeline’s prices' : `$${cost.toFixed(4)}${rate}`}`,
  );
  const scored = Object.entries(agreements);
  for (const [name, agreement] of scored) printAgreement(agreement, scored.length > 1 ? name : undefined);
  print('', 'Nothing was published, and no handler ran.');
  if (outcomes.some(({ outcome }) => outcome === 'unfinished')) print('Give --results to carry conversations on.');
  if (simulated) {
    print(
      'Simulated: nothing was spent. The answers are made up and say nothing of accuracy; tokens and cost are rough.',
    );
  }
}

function detailOf(tried: Tried): string {
  const { detail, issues = [], decision, text, calls, pending = [] } = tried;
  const made = [...calls, ...pending].map(({ tool, input }) => `${tool} ${stringifyJson(input)}`);
  const parts = [
    disputed(tried).length > 0 && `labelled ${disputed(tried).join(', ')}`,
    detail ?? issuesText(issues),
    ...(made.length > 0 ? made : [decision === undefined ? text : stringifyJson(decision)]),
  ];
  return shorten(parts.filter(Boolean).join('; '), WIDEST_CELL);
}

function printAgreement({ compared, agreed, confusions }: Agreement, name: string | undefined): void {
  if (name !== undefined) print('', `Label    ${name}`);
  if (compared === 0) return print('Agreed   no labelled item reached the model');
  print(`Agreed   ${figure(agreed)} of ${figure(compared)} labels (${percent(agreed / compared)})`);
  if (confusions.length === 0) return;
  print('');
  const commonest = confusions.slice(0, MOST_CONFUSIONS_SHOWN);
  printTable([
    ['LABEL', 'ANSWER', 'ITEMS'],
    ...commonest.map(({ label, answer, count }) => [shorten(label, 50), shorten(answer, 50), count]),
  ]);
}
