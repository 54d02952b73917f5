import { secret } from '../../../src/adapters/env.ts';
import type { Principal } from '../../../schemas/index.ts';
import { demandChecked } from '../../../src/core/check/index.ts';
import { UsageError } from '../../../src/core/errors.ts';
import type { Pipeline } from '../../../src/core/pipeline/index.ts';
import { declaresPath } from '../../../src/core/schema/preview.ts';
import { readItems, tableOptionsOf, type Row, type TableOptions } from '../../files/index.ts';
import { tryPipeline, type Tried } from '../../try/index.ts';
import { summarize } from '../../try/summary.ts';
import { loadPipeline, loadResults, loadScript } from '../../project/load.ts';
import { startProgress } from '../../terminal/progress.ts';
import { interruption, printJson, remark } from '../../terminal/index.ts';
import { printTryReport } from './try-report.ts';

/** With the real API, only this many items are tried by default, so that a large file cannot run up a bill. */
const DEFAULT_PAID_ITEMS = 100;

export interface TryArguments extends TableOptions {
  limit?: number;
  label?: string;
  field?: string;
  simulate?: string | true;
  results?: string;
  principal?: string;
  scopes?: string;
  json?: true;
}

export async function tryFile(file: string, itemsFile: string, given: TryArguments): Promise<void> {
  const { label, simulate } = given;
  const pipeline = await loadPipeline(file);
  const { decision, client } = pipeline.definition;
  demandChecked(pipeline);
  if (!simulate && !client && !secret(process.env, 'ANTHROPIC_API_KEY')?.trim()) {
    throw new UsageError('ANTHROPIC_API_KEY is not set. Set it, or add --simulate to try without a key.');
  }
  const signal = interruption();
  const rows = await takeRows(pipeline, itemsFile, given, signal);
  const options = {
    env: simulate ? undefined : process.env,
    script: typeof simulate === 'string' ? await loadScript(simulate) : undefined,
    results: given.results === undefined ? undefined : await loadResults(given.results),
    principal: principalOf(pipeline, given),
    labels: label === undefined ? undefined : rows.map((row) => row.labels?.[0]),
    field: given.field ?? (label !== undefined && decision && declaresPath(decision, label) ? label : undefined),
  };

  const ended: Tried[] = [];
  const progress = startProgress('Trying', rows.length);
  try {
    const items = rows.map(({ value }) => value);
    const onItem = (tried: Tried) => progress.update(ended.push(tried));
    await tryPipeline(pipeline, items, { ...options, signal, onItem, onNotice: remark });
  } finally {
    progress.end();
    // Report the finished items even after an interruption or an error, since their answers have been paid for.
    if (ended.length > 0) {
      const summary = summarize(ended, label !== undefined);
      const items = summary.items.map((item) => ({ line: rows[item.index]?.line, ...item }));
      const report = { simulated: Boolean(simulate), ...summary, items };
      if (given.json) printJson(report);
      else printTryReport(report);
      if (ended.length < rows.length) remark(`Stopped after ${ended.length} of ${rows.length} items.`);
    }
  }
}

/** Reads all the rows before the first request, so that a bad row is found before any money is spent. */
async function takeRows(pipeline: Pipeline, file: string, given: TryArguments, signal: AbortSignal): Promise<Row[]> {
  const { label, limit = given.simulate ? Infinity : DEFAULT_PAID_ITEMS } = given;
  const rows: Row[] = [];
  const options = {
    schema: pipeline.definition.item,
    labels: label === undefined ? undefined : [label],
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
  if (label !== undefined && rows.every((row) => row.labels?.[0] === undefined)) {
    throw new UsageError(`No item has a ${label}. Give the column that holds the labels.`);
  }
  return rows;
}

function principalOf({ definition }: Pipeline, { principal: id, scopes }: TryArguments): Principal | undefined {
  const usual = definition.sources[0]?.principal;
  const own = id === undefined ? usual : definition.sources.find(({ principal }) => principal?.id === id)?.principal;
  const name = id ?? usual?.id;
  return name === undefined ? undefined : { id: name, scopes: scopes?.split(',').filter(Boolean) ?? own?.scopes ?? [] };
}
