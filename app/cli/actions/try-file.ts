import { secret } from '../../../src/adapters/env.ts';
import type { Principal } from '../../../schemas/index.ts';
import { demandChecked } from '../../../src/core/check/index.ts';
import { UsageError } from '../../../src/core/errors.ts';
import type { Pipeline } from '../../../src/core/pipeline/index.ts';
import { readItems, tableOptionsOf, type Row, type TableOptions } from '../../files/index.ts';
import { tryPipeline, type Tried } from '../../try/index.ts';
import { summarize, type TryReport } from '../../try/summary.ts';
import { loadPipeline, loadResults, loadScript } from '../../project/load.ts';
import { startProgress } from '../../terminal/progress.ts';
import { interruption, printJson, remark } from '../../terminal/index.ts';
import { figure } from '../../wording/index.ts';
import { printTryReport } from './try-report.ts';

/** With the real API, only this many items are tried by default, so that a large file cannot run up a bill. */
export const DEFAULT_PAID_ITEMS = 100;

export interface TryArguments extends TableOptions {
  limit?: number;
  /** Each is a column's name, or `column=field`. */
  label?: string[];
  /** A percentage. */
  failUnder?: number;
  field?: string;
  simulate?: string | true;
  results?: string;
  principal?: string;
  scopes?: string;
  json?: true;
}

export async function tryFile(file: string, itemsFile: string, given: TryArguments): Promise<void> {
  const { simulate, failUnder } = given;
  const { names, field } = labelsOf(given);
  const pipeline = await loadPipeline(file);
  demandChecked(pipeline);
  if (!simulate) demandApiKey(pipeline);
  const signal = interruption();
  const rows = await takeRows(pipeline, itemsFile, names, given, signal);
  const options = {
    env: simulate ? undefined : process.env,
    script: typeof simulate === 'string' ? await loadScript(simulate) : undefined,
    results: given.results === undefined ? undefined : await loadResults(given.results),
    principal: principalOf(pipeline, given),
    labels: names && Object.fromEntries(names.map((name, at) => [name, rows.map(({ labels }) => labels?.[at])])),
    field,
  };

  const ended: Tried[] = [];
  let report: TryReport;
  const progress = startProgress('Trying', rows.length);
  try {
    const items = rows.map(({ value }) => value);
    const onItem = (tried: Tried) => progress.update(ended.push(tried));
    report = await tryPipeline(pipeline, items, { ...options, signal, onItem, onNotice: remark });
  } finally {
    progress.end();
    // Report the finished items even after an interruption or an error, since their answers have been paid for.
    if (ended.length > 0) {
      const summary = summarize(ended, names);
      const items = summary.items.map((item) => ({ line: rows[item.index]?.line, ...item }));
      const shown = { simulated: Boolean(simulate), ...summary, items };
      if (given.json) printJson(shown);
      else printTryReport(shown);
      if (ended.length < rows.length) remark(`Stopped after ${ended.length} of ${rows.length} items.`);
    }
  }
  if (failUnder !== undefined) demandAgreement(report, failUnder);
}

export function demandApiKey({ definition }: Pipeline): void {
  if (definition.client || secret(process.env, 'ANTHROPIC_API_KEY')?.trim()) return;
  throw new UsageError('ANTHROPIC_API_KEY is not set. Set it, or add --simulate to try without a key.');
}

function labelsOf({ label, field, failUnder }: TryArguments) {
  if (!label && failUnder !== undefined) throw new UsageError('--fail-under is a share of labels, so give --label.');
  const pairs = label?.map((text) => text.split(/=(.*)/s, 2) as [string, string?]);
  const names = pairs?.map(([name]) => name);
  if (names && new Set(names).size < names.length) throw new UsageError('Give each column to --label only once.');
  const fields = pairs?.filter((pair): pair is [string, string] => pair[1] !== undefined) ?? [];
  if (fields.length > 0 && field !== undefined) throw new UsageError('Give --field or --label column=field, not both.');
  return { names, field: fields.length > 0 ? Object.fromEntries(fields) : field };
}

/** A labelled item that never reached the model counts against the score, or else a broken schema could pass. */
function demandAgreement({ items, agreements = {} }: TryReport, percent: number): void {
  const shortfalls = Object.entries(agreements).flatMap(([name, { agreed }]) => {
    const { length } = items.filter(
      (item) => item.compared?.[name]?.label !== undefined && item.outcome !== 'duplicate',
    );
    if (length > 0 && (100 * agreed) / length >= percent) return [];
    return `${name} agreed for ${figure(agreed)} of ${figure(length)} labelled items, which is under ${percent}%.`;
  });
  if (shortfalls.length > 0) throw new UsageError(shortfalls.join('\n'));
}

/** Reads all the rows before the first request, so that a bad row is found before any money is spent. */
async function takeRows(
  pipeline: Pipeline,
  file: string,
  labels: string[] | undefined,
  given: TryArguments,
  signal: AbortSignal,
): Promise<Row[]> {
  const { limit = given.simulate ? Infinity : DEFAULT_PAID_ITEMS } = given;
  const rows: Row[] = [];
  const options = {
    schema: pipeline.definition.item,
    labels,
    ...tableOptionsOf(given),
    signal,
    onNote: remark,
  };
  for await (const row of readItems(file, options)) {
    if (rows.length === limit) {
      remark(`Trying the first ${limit} items. --limit takes more.`);
      break;
    }
    if (rows.push(row) === given.limit) break;
  }
  if (rows.length === 0) throw new UsageError(`${file} holds no items. Give a file of JSON Lines or CSV.`);
  const absent = labels?.find((_, at) => rows.every((row) => row.labels?.[at] === undefined));
  if (absent !== undefined) throw new UsageError(`No item has a ${absent}. Give the column that holds the labels.`);
  return rows;
}

function principalOf({ definition }: Pipeline, { principal: id, scopes }: TryArguments): Principal | undefined {
  const usual = definition.sources[0]?.principal;
  const own = id === undefined ? usual : definition.sources.find(({ principal }) => principal?.id === id)?.principal;
  const name = id ?? usual?.id;
  return name === undefined ? undefined : { id: name, scopes: scopes?.split(',').filter(Boolean) ?? own?.scopes ?? [] };
}
