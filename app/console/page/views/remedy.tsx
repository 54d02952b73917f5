import { useState } from 'preact/hooks';
import type { HoldDetail, JobReport, Remedy, Revealed, Selection } from '../../../../src/oncall/api.ts';
import { call } from '../shared/api.ts';
import { counted, visible, whole } from '../shared/format.ts';
import { useAction, useApi, useRole } from '../shared/hooks.ts';
import { Failure, Loading, Message } from '../parts/basics.tsx';
import { Confirm } from '../parts/confirm.tsx';
import { Opens } from '../parts/dialog.tsx';
import { Editor } from '../parts/editor.tsx';
import { NewerWriteChoice } from '../parts/holds.tsx';
import { SetAsideNotice } from './jobs.tsx';

const REMEDIES = {
  replay: { label: 'Replay', about: 'Each goes through the gate again, with fresh attempts. Mend the cause first.' },
  correct: {
    label: 'Correct and replay',
    about: 'Your value takes the place of the record’s, and is checked like any item.',
  },
  done: {
    label: 'Close as done',
    about: 'Choose this if the target shows that the write happened. It is not run again.',
  },
  not_done: {
    label: 'Close as not done',
    about: 'Choose this only if the target shows that the write did not happen. It runs again.',
  },
  new_key: {
    label: 'Replay as separate work',
    about: 'This runs as new work, besides the earlier work with the same id or key.',
  },
  discard: { label: 'Discard', about: 'A discarded dead letter is closed for good, and cannot be replayed.' },
};

type Kind = keyof typeof REMEDIES;

interface Target {
  selection: Pick<Selection, 'filter'> & { ids?: string[] };
  /** The hold, if the selection is one hold. */
  hold?: HoldDetail;
  /** Its sealed content, once that has been revealed. A correction starts from it. */
  revealed?: Revealed;
}

const MOST_CAUSES = 5;

function Preview({ report: { causes, setAside, stalled } }: { report: JobReport }) {
  const others = causes.slice(MOST_CAUSES);
  return (
    <>
      {causes.length > 0 && (
        <dl class="card tally" aria-label="Preview">
          {causes.slice(0, MOST_CAUSES).map(({ count, code, path, tool }) => (
            <>
              <dt>{whole(count)}</dt>
              <dd>
                <code>{code}</code> <code class="muted">{visible(path || tool || '')}</code>
              </dd>
            </>
          ))}
          {others.length > 0 && (
            <>
              <dt>{whole(others.reduce((sum, { count }) => sum + count, 0))}</dt>
              <dd class="muted">from {counted(others.length, 'more cause')}</dd>
            </>
          )}
        </dl>
      )}
      {setAside.map((aside) => (
        <SetAsideNotice aside={aside} />
      ))}
      <Message tone="warn" text={stalled} />
    </>
  );
}

const isCount = (text: string) => /^\s*([1-9]\d{0,8})?\s*$/.test(text);
const countOf = (text: string) => (isCount(text) && Number(text)) || undefined;

function CountField({
  label,
  empty,
  value,
  onChange,
}: {
  label: string;
  empty: string;
  value: string;
  onChange(text: string): void;
}) {
  return (
    <div class="stack tight">
      <label class="field">
        <span>{label}</span>
        <input
          inputMode="numeric"
          placeholder={empty}
          value={value}
          aria-invalid={!isCount(value)}
          onInput={(event) => onChange(event.currentTarget.value)}
        />
      </label>
      {!isCount(value) && <Message tone="bad" text="Give a whole number, 1 or more, or leave it empty." />}
    </div>
  );
}

/** The item to start a correction from. A record that cannot be decoded is given as it is, if it is text. */
const originalOf = ({ item, value }: Revealed) => item ?? (value?.encoding === 'utf8' ? value.text : '');

function Correction({ hold, value, onChange }: { hold: HoldDetail; value: string; onChange(value: string): void }) {
  const [loads, setLoads] = useState(0);
  const { busy, error, run } = useAction();
  async function load(): Promise<void> {
    onChange(originalOf(await call('reveal', { id: hold.id, reason: 'To correct it.' })));
    setLoads(loads + 1);
  }
  return (
    <>
      {useRole('reveal') && !value && (
        <div class="row">
          <button type="button" disabled={busy} onClick={() => run(load)}>
            Start from the original
          </button>
          <span class="muted small">This is recorded as a reveal.</span>
        </div>
      )}
      <Failure error={error} />
      <Editor key={loads} label="Corrected item" schema={hold.valueSchema} value={value} onChange={onChange} />
    </>
  );
}

function RemedyDialog({ kind, selection, hold, revealed, onClose }: Target & { kind: Kind; onClose(): void }) {
  // The dialog keeps one id, so that pressing its button again after a lost answer starts no second job.
  const [jobId] = useState(() => crypto.getRandomValues(new BigUint64Array(2)).join('-'));
  const [value, setValue] = useState(kind === 'correct' && revealed ? originalOf(revealed) : '');
  const [includeNewer, setIncludeNewer] = useState<boolean>();
  const [limit, setLimit] = useState('');
  const [rate, setRate] = useState('');
  const action = kind === 'discard' ? kind : 'replay';
  const resolution = kind === 'done' || kind === 'not_done' || kind === 'new_key' ? kind : undefined;
  const request = { action, ...selection, resolution, includeNewer, limit: countOf(limit) } as const;
  // A correction has no preview, because the corrected value has not been typed yet.
  const preview = useApi(kind === 'correct' ? undefined : 'preview', request, 0);
  const { report, filter } = preview.data ?? {};
  const { label, about } = REMEDIES[kind];
  const offersNewer =
    kind === 'correct' || includeNewer || report?.setAside.some((aside) => aside.kind === 'newer_write');
  // A blank correction is sent too, for the server to refuse. Leaving it out would replay the original.
  const supplied = kind === 'correct' ? value : /^[\s{}]*$/.test(value) ? undefined : value;

  return (
    <Confirm
      title={!hold && report ? `${label}: ${counted(report.total, 'dead letter')}` : label}
      verb={!hold && report ? `${label} ${whole(report.total)}` : label}
      danger={kind === 'discard' || kind === 'not_done'}
      disabled={(kind !== 'correct' && !report?.total) || !isCount(limit) || !isCount(rate)}
      holdId={hold?.id}
      onClose={onClose}
      onConfirm={(reason) =>
        call('start', { ...request, jobId, filter, rate: countOf(rate), reason, value: supplied }).then(() =>
          scrollTo(0, 0),
        )
      }
    >
      <p class="muted">{about}</p>
      <Failure error={preview.error} retry />
      {report ? <Preview report={report} /> : !hold && !preview.error && <Loading text="Counting…" />}
      {kind === 'replay' && report?.causes.some(({ code }) => code === 'unknown') && (
        <p class="muted">
          A write in doubt runs again only if its handler is <code>retrySafe</code>. Otherwise <code>reconcile</code>{' '}
          confirms it, or it is held again.
        </p>
      )}
      {offersNewer && <NewerWriteChoice verb="Replay" checked={includeNewer} onChange={setIncludeNewer} />}
      {kind === 'correct' && hold && <Correction hold={hold} value={value} onChange={setValue} />}
      {kind === 'done' && hold && (
        <Editor
          label="The write’s result, if you have it"
          schema={hold.valueSchema}
          value={value}
          onChange={setValue}
        />
      )}
      {!hold && (
        <details>
          <summary>Start small, or go slowly</summary>
          <div class="pair">
            <CountField label="Only the oldest" empty="all" value={limit} onChange={setLimit} />
            <CountField label="At most, a second" empty="no limit" value={rate} onChange={setRate} />
          </div>
        </details>
      )}
    </Confirm>
  );
}

const isKind = (remedy: Remedy): remedy is Kind => remedy in REMEDIES;

interface RemediesProps extends Target {
  remedies: Remedy[];
  suffix?: string;
  /** Shows Replay as an ordinary button, where replaying is not the obvious choice. */
  calm?: boolean;
}

/** A button for each remedy, for those who may use it. */
export function Remedies({ remedies, suffix = '', calm, ...target }: RemediesProps) {
  if (!useRole('replay')) return null;
  return (
    <>
      {remedies.filter(isKind).map((kind) => (
        <Opens
          key={kind}
          label={REMEDIES[kind].label + suffix}
          look={kind === 'discard' ? 'quiet' : kind === 'replay' && !calm ? 'primary' : undefined}
        >
          {(close) => <RemedyDialog kind={kind} {...target} onClose={close} />}
        </Opens>
      ))}
    </>
  );
}
