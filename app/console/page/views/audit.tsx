// Who did what, when and why: the verdicts that closed holds, the jobs that sent them, and reveals, pauses and undos.
import { AUDIT_ACTIONS, type AuditEntry, type AuditRequest, type PastJob } from '../../../../src/oncall/story-api.ts';
import { entriesCsv, jobsCsv } from '../../../wording/story.ts';
import { Await, Badge, Card, Failure, Heading, When } from '../parts/basics.tsx';
import { inOneLine } from '../parts/fields.tsx';
import { SinceSelect } from '../parts/holds.tsx';
import { call } from '../shared/api.ts';
import { capitalized, counted, visible, whole } from '../shared/format.ts';
import { useAction, useApi } from '../shared/hooks.ts';
import { places } from '../shared/places.ts';

type AuditFilter = Pick<AuditRequest, 'since' | 'actor' | 'action' | 'jobId'>;

const MOST_EXPORTED = 100_000;

function Export({ list, filter }: { list: 'entries' | 'jobs'; filter: AuditFilter }) {
  const { busy, error, run } = useAction();
  async function download(): Promise<void> {
    const { entries, total, jobs } = await call('audit', {
      ...filter,
      limit: list === 'jobs' ? 10_000 : MOST_EXPORTED,
    });
    if (list === 'entries' && total > entries.length) {
      throw new Error(`An export has at most ${whole(MOST_EXPORTED)} rows. Narrow the filter.`);
    }
    const csv = new Blob([list === 'jobs' ? jobsCsv(jobs) : entriesCsv(entries)], { type: 'text/csv' });
    const href = URL.createObjectURL(csv);
    Object.assign(document.createElement('a'), { href, download: list === 'jobs' ? 'jobs.csv' : 'audit.csv' }).click();
    URL.revokeObjectURL(href);
  }
  return (
    <>
      <Failure error={error} />
      <button aria-disabled={busy} onClick={() => run(download)}>
        {busy ? 'Working…' : 'Export CSV'}
      </button>
    </>
  );
}

function Who({ of, time, filter }: { of: AuditEntry | PastJob; time: string; filter: AuditFilter }) {
  return (
    <p class="muted small text">
      <a href={places.audit({ ...filter, actor: of.actor })}>{visible(of.actor)}</a>, <When time={time} />:{' '}
      <q>{visible(of.reason)}</q>
    </p>
  );
}

function Entry({ entry, filter }: { entry: AuditEntry; filter: AuditFilter }) {
  const { action, subject, queue, code, shown = '{}', outcome, time } = entry;
  const about = [code, inOneLine(shown)].filter(Boolean).join(' · ') || visible(subject.slice(0, 12));
  return (
    <li>
      <p class="text">
        <strong>{capitalized(action)}</strong> {queue ? <a href={places.hold(queue, subject)}>{about}</a> : about}{' '}
        {outcome === 'ignored' && <Badge tone="plain">another verdict came first</Badge>}
      </p>
      <Who of={entry} time={time} filter={filter} />
    </li>
  );
}

export function AuditView({ filter }: { filter: AuditFilter }) {
  const { since, actor, action = '', jobId } = filter;
  return (
    <>
      <Heading title="Audit" about="Who closed which hold, and every reveal, pause and undo.">
        <select
          aria-label="Action"
          value={action}
          onChange={(event) => (location.hash = places.audit({ ...filter, action: event.currentTarget.value }))}
        >
          <option value="">Every action</option>
          {AUDIT_ACTIONS.map((each) => (
            <option value={each}>{capitalized(each)}</option>
          ))}
        </select>
        <SinceSelect label="Since" since={since} placeOf={(age) => places.audit({ ...filter, since: age })} />
      </Heading>
      {(actor ?? jobId) && (
        <p>
          Only {jobId ? 'one job' : visible(actor ?? '')}. <a href={places.audit({ since, action })}>Show all</a>
        </p>
      )}
      {/* Each load reads the verdicts topic, so it is not polled. */}
      <Await loaded={useApi('audit', filter, 0)}>
        {({ entries, total, jobs }) => (
          <div class="with-aside">
            <Card title="What was done" aside={<Export list="entries" filter={filter} />}>
              <ol class="stack tight">
                {entries.map((entry) => (
                  <Entry entry={entry} filter={filter} />
                ))}
              </ol>
              <p class="muted small">
                {whole(entries.length)} of {whole(total)}, newest first
              </p>
            </Card>
            <Card title="Past jobs" aside={<Export list="jobs" filter={filter} />}>
              <ol class="stack tight">
                {jobs.map((job) => (
                  <li>
                    <a href={places.audit({ jobId: job.jobId })}>
                      {capitalized(job.action)} of {counted(job.verdicts, 'dead letter')}
                    </a>
                    <Who of={job} time={job.startedAt} filter={filter} />
                  </li>
                ))}
              </ol>
            </Card>
          </div>
        )}
      </Await>
    </>
  );
}
