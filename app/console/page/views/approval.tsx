// The page of one approval or review. It is for people who do not program, so what is technical is folded away.
import type { HoldDetail, Proposal } from '../../../../src/oncall/api.ts';
import { capitalized, labelOf, visible } from '../shared/format.ts';
import { useApi, useRole } from '../shared/hooks.ts';
import { places, type Listing } from '../shared/places.ts';
import { Await, Badge, Card, Heading, Message, Notice, When, type Tone } from '../parts/basics.tsx';
import { Fields } from '../parts/fields.tsx';
import { approvalTitle } from '../parts/holds.tsx';
import { Details } from './details.tsx';
import { Closure, History } from './history.tsx';
import { Calls, RejectButton, RulingButtons } from './rulings.tsx';
import { Sealed, useReveal } from './sealed.tsx';

const ENDINGS: Record<string, [string, Tone]> = {
  ok: ['done', 'good'],
  error: ['failed', 'bad'],
  skipped: ['not run', 'plain'],
};

function Why({ hold, proposal: { reasons, calls, objection } }: { hold: HoldDetail; proposal: Proposal }) {
  const usual = hold.remedies.includes('decide') ? 'This could not be decided without a person.' : hold.why;
  return (
    <section class="card why stack tight" aria-label="Why you are asked">
      <h2>Why you are asked</h2>
      {reasons.length === 0 && <p>{usual}</p>}
      {reasons.map(({ call, reason }) => (
        <p class="text">
          {calls.length > 1 && `Step ${call + 1}: `}
          {reason ? visible(capitalized(reason)) : 'A request like this one needs a person’s approval.'}
        </p>
      ))}
      <Message tone="warn" text={objection && `The last answer to this could not be used. ${objection}`} />
    </section>
  );
}

function Earlier({ earlier }: Pick<Proposal, 'earlier'>) {
  if (earlier.length === 0) return null;
  return (
    <Card title="What was done before">
      <ol class="steps">
        {earlier.map(({ tool, input, status, result }) => {
          const [word, tone] = ENDINGS[status] ?? [status, 'warn'];
          return (
            <li class="stack tight">
              <h3 class="row">
                {visible(labelOf(tool))} <Badge tone={tone}>{word}</Badge>
              </h3>
              <Fields json={input} />
              {result && (
                <>
                  <p class="muted small">Result</p>
                  <Fields json={result} />
                </>
              )}
            </li>
          );
        })}
      </ol>
    </Card>
  );
}

function Request({ json, schema }: { json?: string; schema?: string }) {
  return (
    <Card title="What came in">
      {json === undefined && <Message tone="warn" text="The console cannot read this item. Ask an engineer to look." />}
      {json === '{}' && <p class="muted">None of its fields is shown to you.</p>}
      {json && json !== '{}' && <Fields json={json} schema={schema} />}
    </Card>
  );
}

/** Each load is recorded as a reveal, so it is loaded once and not polled. */
function Awaiting({ hold, listing }: { hold: HoldDetail; listing: Listing }) {
  const loaded = useApi('proposal', { id: hold.id }, 0);
  return (
    <>
      <Await loaded={loaded}>
        {(proposal) => (
          <>
            <Why hold={hold} proposal={proposal} />
            <Request json={proposal.item} schema={proposal.itemSchema} />
            {proposal.calls.length > 0 && (
              <Card
                title="What happens if you approve"
                aside={
                  proposal.principal && <span class="muted small">on behalf of {visible(proposal.principal)}</span>
                }
              >
                <Calls proposal={proposal} />
              </Card>
            )}
            <Earlier earlier={proposal.earlier} />
            {proposal.decision && (
              <Card title="What the model decided">
                <Fields json={proposal.decision} schema={proposal.decisionSchema} />
              </Card>
            )}
            <div class="actions">
              <RulingButtons hold={hold} listing={listing} proposal={proposal} />
            </div>
          </>
        )}
      </Await>
      {/* Calls that did not fit in their hold can never be shown, and can only be rejected. */}
      {loaded.error?.status === 409 && (
        <div class="actions">
          <RejectButton hold={hold} listing={listing} />
        </div>
      )}
    </>
  );
}

/** What the person who closed the hold supplied. It is sealed, so this is recorded as a reveal too. */
function Supplied({ id }: { id: string }) {
  return (
    <Await loaded={useApi('ruling', { id }, 0)}>
      {({ decision, changes, message }) => (
        <Card title={decision ? 'What was decided' : message ? 'What the model was told' : 'What was changed'}>
          {decision && <Fields json={decision} />}
          {message && <p class="text">{visible(message)}</p>}
          {changes.map(({ tool, field, from = 'null', to = 'null' }) => (
            <div class="stack tight">
              <h3>{visible(`${labelOf(tool)}: ${labelOf(field)}`)}</h3>
              <Fields json={`{"proposed":${from},"approved":${to}}`} />
            </div>
          ))}
        </Card>
      )}
    </Await>
  );
}

export function Approval({ hold, listing }: { hold: HoldDetail; listing: Listing }) {
  const { id, cause, open, time, expiresAt, history } = hold;
  const mayApprove = useRole('approve');
  const reveal = useReveal(id);
  const wasSupplied = history.some(({ holdId, supplied }) => holdId === id && supplied);
  const about = (
    <>
      Asked <When time={time} />
      {open && expiresAt && (
        <>
          {' '}
          · expires <When time={expiresAt} />
        </>
      )}
    </>
  );
  return (
    <div class="stack approval">
      <a href={places.approvals(listing)}>← Approvals</a>
      <Heading title={approvalTitle(cause)} about={about} />
      <Closure hold={hold} />
      {hold.newerWrite && (
        <Notice tone="warn">
          Something newer may have been done for the same customer or record. Check before you approve.
        </Notice>
      )}
      {open && mayApprove ? (
        <Awaiting hold={hold} listing={listing} />
      ) : (
        <>
          {open && <Notice tone="plain">Seeing the request, and answering it, takes the approve role.</Notice>}
          {wasSupplied && mayApprove && <Supplied id={id} />}
          <Request json={hold.shown} />
        </>
      )}
      <details open={!open}>
        <summary>History and technical details</summary>
        <div class="stack">
          <History hold={hold} />
          <Details hold={hold} />
          <Sealed reveal={reveal} />
        </div>
      </details>
    </div>
  );
}
