import { useEffect, useState } from 'preact/hooks';
import { recoveredText, shortId } from '../../../wording/holds.ts';
import type { JobReport, SetAside } from '../../../../src/oncall/api.ts';
import type { Job } from '../../jobs.ts';
import { call } from '../shared/api.ts';
import { capitalized, visible, whole } from '../shared/format.ts';
import { refresh, useAction, useApi, useRole } from '../shared/hooks.ts';
import { Message, Meter, Notice, Prose, When, type Tone } from '../parts/basics.tsx';
import { places } from '../shared/places.ts';

const DISMISSED = 'intentgate-dismissed-jobs';
const ENDED_SHOWN = 2;
const MOST_CAUSES = 5;

const COUNTS = [
  ['recovered', undefined, 'good'],
  ['discarded', 'Discarded', 'plain'],
  ['failedAgain', 'Failed again', 'bad'],
  ['awaitingApproval', 'Awaiting approval', 'warn'],
  ['needless', 'Already done', 'info'],
  ['closedByOthers', 'Closed by someone else', 'plain'],
] as const;

const NOUNS = { done: 'Closing as done', not_done: 'Closing as not done', new_key: 'Replay as separate work' };

function titleOf({ endedAt, error, report }: Job): string {
  const { action, resolution, corrected, unsent, pending } = report;
  const noun = resolution ? NOUNS[resolution] : corrected ? 'Correction' : capitalized(action);
  if (!endedAt) return `${noun} under way`;
  if (error) return `${noun} failed`;
  if (unsent > 0) return `${noun} stopped`;
  return `${noun} ${pending > 0 ? 'sent' : 'finished'}`;
}

function whyStopped({ endedAt, stoppedBy, report }: Job): string | undefined {
  if (!endedAt || report.unsent === 0) return undefined;
  if (stoppedBy) return `Stopped by ${stoppedBy}.`;
  return report.interrupted
    ? 'The console stopped before the job had ended. It is safe to start the job again.'
    : undefined;
}

const HoldLink = ({ id }: { id: string }) => (
  <a href={places.hold('deadLetters', id)}>
    <code>{shortId(id)}</code>
  </a>
);

export const SetAsideNotice = ({ aside: { count, why, ids } }: { aside: SetAside }) => (
  <Notice tone="warn">
    <strong>{whole(count)} set aside.</strong> <Prose text={`${capitalized(why)}.`} />
    <p class="row small">
      {ids.map((id) => (
        <HoldLink id={id} />
      ))}
      {count > ids.length && `and ${whole(count - ids.length)} more`}
    </p>
  </Notice>
);

function Causes({ label, causes, holdId }: { label: string; causes: JobReport['causes']; holdId?: string }) {
  if (causes.length === 0) return null;
  return (
    <p class="row small">
      <span class="muted">{label}</span>
      {causes.slice(0, MOST_CAUSES).map(({ id, code, tool, path, count }) => (
        <a href={places.cause(id)}>
          <code>{visible([code, path || tool].filter(Boolean).join(' '))}</code> ({whole(count)})
        </a>
      ))}
      {causes.length > MOST_CAUSES && <span class="muted">and {whole(causes.length - MOST_CAUSES)} more</span>}
      {holdId && <HoldLink id={holdId} />}
    </p>
  );
}

function JobCard({ job, onDismiss }: { job: Job; onDismiss(): void }) {
  const { id, actor, reason, holdId, startedAt, endedAt, error, report } = job;
  const { total, unsent, pending, causes, failures, setAside, stalled } = report;
  const done = total - unsent - pending;
  const legend: { label: string; count: number; tone?: Tone }[] = [
    ...COUNTS.map(([name, label, tone]) => ({
      label: label ?? capitalized(recoveredText(report)),
      count: report[name],
      tone,
    })),
    { label: endedAt ? 'Sent, and will still run' : 'Under way', count: pending },
    { label: endedAt ? 'Not sent by this job' : 'To send', count: unsent },
  ];
  const stopping = useAction();
  const mayStop = useRole('replay');
  return (
    <article class="card stack tight" aria-label={`Job: ${visible(reason)}`}>
      <div class="row apart unbroken">
        <div>
          <div class="row">
            <h2 aria-live="polite">{titleOf(job)}</h2>
            <span>
              {whole(done)} of {whole(total)}
            </span>
          </div>
          <p class="muted small">
            {visible(actor)}, <When time={startedAt} />: {visible(reason)}
          </p>
        </div>
        {endedAt && (
          <button class="quiet" onClick={onDismiss}>
            Dismiss
          </button>
        )}
        {!endedAt && mayStop && (
          <button disabled={stopping.busy} onClick={() => stopping.run(() => call('stop', { id }))}>
            Stop
          </button>
        )}
      </div>
      <Causes label="For" causes={causes} holdId={holdId} />
      <div role="progressbar" aria-label="Progress" aria-valuemax={total} aria-valuenow={done}>
        <Meter parts={COUNTS.map(([name, , tone]) => [tone, report[name]])} total={total} />
      </div>
      <ul class="legend">
        {legend.map(
          ({ label, count, tone }) =>
            count > 0 && (
              <li>
                {tone && <span class={`dot ${tone}`} />}
                {label} <strong>{whole(count)}</strong>
              </li>
            ),
        )}
      </ul>
      <Causes label="Failed again as" causes={failures} />
      {setAside.map((aside) => (
        <SetAsideNotice aside={aside} />
      ))}
      <Message tone="plain" text={whyStopped(job)} />
      <Message tone="warn" text={stalled} />
      <Message tone="bad" text={error || stopping.error?.message} />
    </article>
  );
}

/** Shows every user's running jobs and, with `withEnded`, the ended ones: on a hold's page, only those about it. */
export function Jobs({ withEnded, holdId }: { withEnded: boolean; holdId?: string }) {
  const jobs = useApi('jobs', {}, 1000).data ?? [];
  const [dismissed, setDismissed] = useState(localStorage.getItem(DISMISSED)?.split(' ') ?? []);
  const ended = jobs.filter(({ endedAt }) => endedAt);
  useEffect(() => ended[0] && refresh(), [ended.map(({ id }) => id).join()]);
  function dismiss(job: Job): void {
    const ids = ended.filter(({ id }) => id === job.id || dismissed.includes(id)).map(({ id }) => id);
    localStorage.setItem(DISMISSED, ids.join(' '));
    setDismissed(ids);
  }
  const cards = (list: Job[]) => list.map((job) => <JobCard key={job.id} job={job} onDismiss={() => dismiss(job)} />);
  const kept = ended.filter((job) => withEnded && !dismissed.includes(job.id) && (!holdId || job.holdId === holdId));
  const earlier = kept.slice(ENDED_SHOWN);
  return (
    <>
      {cards([...jobs.filter(({ endedAt }) => !endedAt), ...kept.slice(0, ENDED_SHOWN)])}
      {earlier.length > 0 && (
        <details>
          <summary>Earlier jobs ({earlier.length})</summary>
          <div class="stack">{cards(earlier)}</div>
        </details>
      )}
    </>
  );
}
