import { UsageError } from '../../../src/core/errors.ts';
import { parseJson, stringifyJson } from '../../../src/core/json.ts';
import type { AuditRequest, ItemStory, StoryRequest } from '../../desk.ts';
import { print, printJson, printTable, remark } from '../../terminal/index.ts';
import { moment, shortId } from '../../wording/holds.ts';
import { dollars, figure, tokensText } from '../../wording/index.ts';
import { CALL_WORDS, entriesCsv, jobsCsv, NO_SUCH_ITEM, STATE_WORDS } from '../../wording/story.ts';
import { atDesk, type DeskOptions } from './session.ts';
import { printFields, printHistory } from './show.ts';

export type ItemOptions = DeskOptions & Omit<StoryRequest, 'itemId'>;
export interface AuditOptions extends DeskOptions, Pick<AuditRequest, 'since' | 'until' | 'action' | 'limit'> {
  by?: string;
  job?: string;
  jobs?: true;
  csv?: true;
}

export async function item(file: string, itemId: string | undefined, options: ItemOptions): Promise<void> {
  const { itemRef, principal, reveal, reason } = options;
  if (reveal && !reason) throw new UsageError('--reveal goes on the record. Say why with --reason.');
  const request = { itemId, itemRef, principal, reveal, reason };
  const items = await atDesk(file, options, (desk, me) => desk.story(me, request));
  if (items.length === 0) throw new UsageError(NO_SUCH_ITEM);
  if (options.json) return printJson({ items });
  for (const [index, story] of items.entries()) {
    if (items.length > 1) print(...(index > 0 ? [''] : []), `Item ${index + 1} of ${items.length} with this id`);
    printStory(story);
  }
}

function printStory(story: ItemStory): void {
  const { origin, usage, cost, decidedAt, stalled } = story;
  printFields([
    ['State', STATE_WORDS[story.state] + (stalled ? `. ${stalled}` : '')],
    ['Item', story.shown !== '{}' && story.shown],
    ['Item ref', story.itemRef],
    ['Origin', origin && `${origin.topic}, partition ${origin.partition}, offset ${origin.offset}`],
    ['Model', story.model],
    ['Contract', story.contract],
    ['Answers', usage && `${story.attempts} (tokens: ${tokensText(usage)})`],
    ['Cost', cost !== undefined && dollars(cost)],
    ['Decided', decidedAt && moment(decidedAt)],
    ['Decision', story.decision],
  ]);
  for (const [index, call] of story.calls.entries()) {
    const { tool, status, code, time, holdId } = call;
    print('');
    printFields([
      [`Call ${index + 1}`, [tool, CALL_WORDS[status], code, time && moment(time)].filter(Boolean).join(' ')],
      ['Intent', call.intentId],
      ['Input', call.input],
      ['Result', call.result],
      ['Handler said', call.message],
      ['First made by', call.duplicateOf],
      ['Dead letter', holdId && shortId(holdId)],
    ]);
  }
  if (story.history.length > 0) printHistory(story.history);
}

export async function contract(file: string, hash: string, options: DeskOptions): Promise<void> {
  const found = await atDesk(file, options, (desk, me) => desk.contract(me, hash));
  if (options.json) return printJson(found);
  printFields([
    ['Contract', `${found.hash} (${found.isCurrent ? 'that of this file' : 'not that of this file'})`],
    ['First seen', found.firstSeen && moment(found.firstSeen)],
    ['Model', found.model],
  ]);
  const laidOut = (json?: string) => json && stringifyJson(parseJson(json), 2);
  const sections = {
    Instructions: found.instructions,
    Schemas: laidOut(found.schemas),
    'Prompts for sample items': laidOut(found.samplePrompts),
  };
  for (const [title, text] of Object.entries(sections)) {
    if (text) print('', `${title}:`, ...text.split('\n').map((line) => `  ${line}`));
  }
}

export async function audit(file: string, options: AuditOptions): Promise<void> {
  const { since, until, action, by: actor, job: jobId, csv, limit = csv && 100_000 } = options;
  const request = { since, until, action, actor, jobId, limit };
  const { entries, total, jobs } = await atDesk(file, options, (desk, me) => desk.audit(me, request));
  if (!options.jobs && total > entries.length) {
    remark(`These are the latest ${figure(entries.length)} of ${figure(total)}. Use --limit or --until for the rest.`);
    // An export that silently lacked rows would pass for the whole record.
    if (csv && options.limit === undefined) process.exitCode = 1;
  }
  if (csv) return void process.stdout.write(options.jobs ? jobsCsv(jobs) : entriesCsv(entries));
  if (options.json) return printJson(options.jobs ? { jobs } : { entries, total });
  if ((options.jobs ? jobs : entries).length === 0) return print('Nothing matches.');
  if (options.jobs) {
    return printTable([
      ['STARTED', 'JOB', 'ACTION', 'VERDICTS', 'ACTOR', 'REASON'],
      ...jobs.map((job) => [moment(job.startedAt), job.jobId, job.action, job.verdicts, job.actor, job.reason]),
    ]);
  }
  printTable([
    ['TIME', 'ACTION', 'ABOUT', 'CODE', 'OUTCOME', 'ACTOR', 'REASON'],
    ...entries.map((each) => {
      const { time, subject, code = '-', outcome = '-' } = each;
      return [moment(time), each.action, shortId(subject), code, outcome, each.actor, each.reason];
    }),
  ]);
}
