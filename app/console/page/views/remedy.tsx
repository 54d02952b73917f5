import { useState } from 'preact/hooks';
import type { JobReport, Remedy, Selection } from '../../../../src/oncall/api.ts';
import { call } from '../shared/api.ts';
import { capitalized, counted, visible, whole } from '../shared/format.ts';
import { useApi, useRole } from '../shared/hooks.ts';
import { Failure, Loading, Message, Notice, Prose } from '../parts/basics.tsx';
import { Confirm, JsonField, Opens } from '../parts/dialog.tsx';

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
  /** The record's original value, once it has been revealed. A correction starts from this text. */
  original?: string;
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
      {setAside.map(({ count, why }) => (
        <Notice tone="warn">
          <strong>{whole(count)} set aside.</strong> <Prose text={capitalized(why)} />
        </Notice>
      ))}
      <Message tone="warn" text={stalled} />
    </>
  );
}

function CountField({ label, empty, onChange }: { label: string; empty: string; onChange(count?: number): void }) {
  return (
    <label class="field">
      <span>{label}</span>
      <input
        type="number"
        min={1}
        placeholder={empty}
        onInput={(event) => onChange(event.currentTarget.valueAsNumber || undefined)}
      />
    </label>
  );
}

function RemedyDialog({ kind, selection, original = '', onClose }: Target & { kind: Kind; onClose(): void }) {
  const [value, setValue] = useState(kind === 'correct' ? original : '');
  const [includeNewer, setIncludeNewer] = useState<boolean>();
  const [limit, setLimit] = useState<number>();
  const [rate, setRate] = useState<number>();
  const action = kind === 'discard' ? kind : 'replay';
  const resolution = kind === 'done' || kind === 'not_done' || kind === 'new_key' ? kind : undefined;
  const request = { action, ...selection, resolution, includeNewer, limit } as const;
  // A correction has no preview, because the corrected value has not been typed yet.
  const preview = useApi(kind === 'correct' ? undefined : 'preview', request, 0);
  const { report, filter } = preview.data ?? {};
  const { label, about } = REMEDIES[kind];
  const isBulk = !selection.ids;
  const offersNewer =
    kind === 'correct' || includeNewer || report?.setAside.some((aside) => aside.kind === 'newer_write');

  return (
    <Confirm
      title={isBulk && report ? `${label}: ${counted(report.total, 'dead letter')}` : label}
      verb={isBulk && report ? `${label} ${whole(report.total)}` : label}
      danger={kind === 'discard' || kind === 'not_done'}
      disabled={kind !== 'correct' && !report?.total}
      onClose={onClose}
      onConfirm={(reason) =>
        call('start', { ...request, filter, rate, reason, value: value.trim() || undefined }).then(() => scrollTo(0, 0))
      }
    >
      <p class="muted">{about}</p>
      <Failure error={preview.error} retry />
      {report ? <Preview report={report} /> : isBulk && !preview.error && <Loading text="Counting…" />}
      {kind === 'replay' && report?.causes.some(({ code }) => code === 'unknown') && (
        <p class="muted">
          A write in doubt runs again only if its handler is <code>retrySafe</code>. Otherwise <code>reconcile</code>{' '}
          confirms it, or it is held again.
        </p>
      )}
      {kind === 'correct' && <JsonField label="Corrected item" value={value} onChange={setValue} />}
      {kind === 'done' && !isBulk && (
        <JsonField label="The write’s result" optional value={value} onChange={setValue} />
      )}
      {offersNewer && (
        <label class="choice">
          <input
            type="checkbox"
            checked={includeNewer}
            onChange={(event) => setIncludeNewer(event.currentTarget.checked)}
          />
          <span>
            Replay even after a newer write to the same key
            <span class="muted small">The older item may then undo what the newer one did.</span>
          </span>
        </label>
      )}
      {isBulk && (
        <details>
          <summary>Start small, or go slowly</summary>
          <div class="pair">
            <CountField label="Only the oldest" empty="all" onChange={setLimit} />
            <CountField label="At most, a second" empty="no limit" onChange={setRate} />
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
