import { useRef, useState } from 'preact/hooks';
import type { Queued, QueuedFilter } from '../../../../src/oncall/api.ts';
import { NO_CONTRACT, queuedText, RECALL_STATES, recallText } from '../../../wording/recall.ts';
import { Await, Message, When } from '../parts/basics.tsx';
import { Confirm } from '../parts/confirm.tsx';
import { Dialog, Opens } from '../parts/dialog.tsx';
import { call, type Output } from '../shared/api.ts';
import { visible, whole } from '../shared/format.ts';
import { useApi } from '../shared/hooks.ts';
import { places } from '../shared/places.ts';

const TITLE = 'Recall queued intents';
const AGES = { '15m': 'In the last 15 minutes', '1h': 'In the last hour', '6h': 'In the last 6 hours' };

const Groups = ({ queued: { total, groups } }: { queued: Queued }) => (
  <div class="stack tight" role="status">
    <p>{queuedText(total)}</p>
    {groups.map(({ contract = NO_CONTRACT, tool, count, oldest }) => (
      <p class="small">
        <strong>{whole(count)}</strong> for <code>{visible(tool)}</code>, contract <code>{visible(contract)}</code>, the
        oldest <When time={oldest} />
      </p>
    ))}
  </div>
);

/** What a resumed executor would go on to run. */
export const QueuedIntents = () => (
  <Await loaded={useApi('queued', {}, 0)}>{(queued) => <Groups queued={queued} />}</Await>
);

function Report({ report, onClose }: { report: Output<'recall'>; onClose(): void }) {
  return (
    <Dialog title={TITLE} onClose={onClose}>
      <div class="stack">
        <Message tone={report.recalled === report.total ? 'good' : 'warn'} text={recallText(report)} />
        {report.stalled && <Message tone="warn" text={report.stalled} />}
        {report.intents.map(({ itemId, tool, state }) => (
          <p class="small">
            <code>{visible(tool)}</code> for item <code>{visible(itemId)}</code>: {RECALL_STATES[state]}
          </p>
        ))}
        <div class="row end">
          <a href={places.deadLetters()} onClick={onClose}>
            See the dead letters
          </a>
          <button type="button" autofocus onClick={onClose}>
            Close
          </button>
        </div>
      </div>
    </Dialog>
  );
}

function RecallDialog({ onClose }: { onClose(): void }) {
  const [filter, setFilter] = useState<QueuedFilter>({});
  const [report, setReport] = useState<Output<'recall'>>();
  const hasReport = useRef(false);
  const everything = useApi('queued', {}, 0);
  const isFiltered = Object.values(filter).some(Boolean);
  const filtered = useApi(isFiltered ? 'queued' : undefined, filter, 0);
  const matching = isFiltered ? filtered : everything;
  if (report) return <Report report={report} onClose={onClose} />;

  const valuesOf = (name: 'contract' | 'tool') =>
    Object.fromEntries(everything.data?.groups.flatMap(({ [name]: value }) => (value ? [[value, value]] : [])) ?? []);
  const choice = (name: keyof QueuedFilter, label: string, any: string, options: Record<string, string>) => (
    <label class="field">
      <span>{label}</span>
      <select
        value={filter[name] ?? ''}
        onChange={(event) => setFilter({ ...filter, [name]: event.currentTarget.value || undefined })}
      >
        {Object.entries({ '': any, ...options }).map(([value, text]) => (
          <option value={value}>{visible(text)}</option>
        ))}
      </select>
    </label>
  );
  async function recall(reason: string): Promise<void> {
    // Whatever was decided after the count is left out, as the person has not seen it.
    setReport(await call('recall', { ...filter, until: matching.data?.until, reason }));
    hasReport.current = true;
  }
  return (
    <Confirm
      title={TITLE}
      verb={matching.data ? `Recall ${whole(matching.data.total)}` : 'Recall'}
      danger
      disabled={!matching.data?.total}
      onConfirm={recall}
      onClose={() => hasReport.current || onClose()}
    >
      <p class="muted">Those that have not started become dead letters, which can be replayed or discarded.</p>
      {choice('contract', 'Contract', 'Every contract', valuesOf('contract'))}
      {choice('tool', 'Tool', 'Every tool', valuesOf('tool'))}
      {choice('since', 'Decided', 'At any time', AGES)}
      <Await loaded={matching}>{(queued) => <Groups queued={queued} />}</Await>
    </Confirm>
  );
}

export const RecallButton = () => <Opens label="Recall">{(close) => <RecallDialog onClose={close} />}</Opens>;
