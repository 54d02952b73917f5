import { useEffect, useState } from 'preact/hooks';
import type { Job } from '../../jobs.ts';
import { call } from '../shared/api.ts';
import { visible, whole } from '../shared/format.ts';
import { refresh, useAction, useApi, useRole } from '../shared/hooks.ts';
import { Message, Meter, When, type Tone } from '../parts/basics.tsx';
import { places } from '../shared/places.ts';

const DISMISSED = 'intentgate-dismissed-job';

const COUNTS = [
  ['recovered', 'Recovered', 'good'],
  ['discarded', 'Discarded', 'plain'],
  ['failedAgain', 'Failed again', 'bad'],
  ['awaitingApproval', 'Awaiting approval', 'warn'],
  ['needless', 'Already done', 'info'],
  ['closedByOthers', 'Closed by someone else', 'plain'],
] as const;

function titleOf({ endedAt, error, report }: Job): string {
  const noun = report.action === 'replay' ? 'Replay' : 'Discard';
  if (!endedAt) return `${noun}ing`;
  if (error) return `${noun} failed`;
  if (report.interrupted || report.unsent > 0) return `${noun} stopped`;
  return `${noun} ${report.pending > 0 ? 'sent' : 'finished'}`;
}

function JobCard({ job, onDismiss }: { job: Job; onDismiss(): void }) {
  const { id, actor, reason, startedAt, endedAt, error, report } = job;
  const { total, unsent, pending, failures, setAside, stalled } = report;
  const done = total - unsent - pending;
  const legend: { label: string; count: number; tone?: Tone }[] = [
    ...COUNTS.map(([name, label, tone]) => ({ label, count: report[name], tone })),
    { label: endedAt ? 'Sent, and will still run' : 'Under way', count: pending },
    { label: endedAt ? 'Left open' : 'To send', count: unsent },
    { label: 'Set aside', count: setAside.reduce((sum, { count }) => sum + count, 0) },
  ];
  const stopping = useAction();
  const mayStop = useRole('replay');
  return (
    <section class="card stack tight" aria-label="Job">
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
      {failures.length > 0 && (
        <p class="row small">
          <span class="muted">Failed again as</span>
          {failures.slice(0, 5).map((cause) => (
            <a href={places.cause(cause.id)}>
              <code>{cause.code}</code> ({whole(cause.count)})
            </a>
          ))}
        </p>
      )}
      <Message tone="warn" text={stalled} />
      <Message tone="bad" text={error || stopping.error?.message} />
    </section>
  );
}

/** Shows every user's running jobs and, with `withEnded`, the job that ended last. */
export function Jobs({ withEnded }: { withEnded: boolean }) {
  const jobs = useApi('jobs', {}, 1000).data ?? [];
  const [dismissed, setDismissed] = useState(sessionStorage.getItem(DISMISSED));
  const [lastEnded] = jobs
    .filter(({ endedAt }) => endedAt)
    .sort((a, b) => Date.parse(b.endedAt ?? '') - Date.parse(a.endedAt ?? ''));
  useEffect(() => lastEnded && refresh(), [lastEnded?.id]);
  function dismiss(id: string): void {
    sessionStorage.setItem(DISMISSED, id);
    setDismissed(id);
  }
  return (
    <>
      {jobs
        .filter((job) => !job.endedAt || (withEnded && job === lastEnded && job.id !== dismissed))
        .map((job) => (
          <JobCard key={job.id} job={job} onDismiss={() => dismiss(job.id)} />
        ))}
    </>
  );
}
