import type { Issue } from '../../../../schemas/index.ts';
import type { HoldDetail } from '../../../../src/oncall/api.ts';
import { issueText, visible } from '../shared/format.ts';
import { useApi } from '../shared/hooks.ts';
import { Await, Badge, Card, Heading, Json, Notice } from '../parts/basics.tsx';
import { Fields } from '../parts/fields.tsx';
import { AdviceText, CauseChipRow } from '../parts/holds.tsx';
import { places, type Listing } from '../shared/places.ts';
import { Approval } from './approval.tsx';
import { Details } from './details.tsx';
import { Closure, History } from './history.tsx';
import { LookUp } from './look-up.tsx';
import { Remedies } from './remedy.tsx';
import { Sealed, useReveal } from './sealed.tsx';

const Issues = ({ issues }: { issues: Issue[] }) => (
  <>
    {issues.map((issue) => (
      <code class="chip">{visible(issueText(issue))}</code>
    ))}
  </>
);

function Attempts({ hold: { failures } }: { hold: HoldDetail }) {
  if (failures.length === 0) return null;
  return (
    <Card title="Refused attempts">
      <ol class="stack tight">
        {failures.map(({ attempt, code, tool, issues }) => (
          <li class="row">
            <span class="muted">Attempt {attempt}</span>
            <code>{code}</code>
            {tool && <code class="chip">{visible(tool)}</code>}
            <Issues issues={issues} />
          </li>
        ))}
      </ol>
    </Card>
  );
}

function Preview({ hold: { cause, preview, corrected } }: { hold: HoldDetail }) {
  const isCall = cause.stage === 'executor';
  const remark = (
    <span class="muted small">
      {isCall ? (
        'Only types and lengths'
      ) : (
        <>
          Fields outside <code>show</code> give only their type and length
        </>
      )}
    </span>
  );
  return (
    <Card title={corrected ? 'As corrected' : isCall ? 'Preview of the call' : 'Preview'} aside={remark}>
      <Json text={corrected ?? preview} label="Redacted value" />
      {corrected && (
        <details>
          <summary>Before the correction</summary>
          <Json text={preview} label="Redacted value before the correction" />
        </details>
      )}
    </Card>
  );
}

function DeadLetter({ hold, listing }: { hold: HoldDetail; listing: Listing }) {
  const { id, cause, open, remedies, shown } = hold;
  const reveal = useReveal(id);
  return (
    <>
      <a href={places.cause(cause.id, listing)}>← Others with this cause</a>
      <Heading
        title={
          <span class="row">
            <code>{cause.code}</code> <Badge tone={open ? 'warn' : 'plain'}>{open ? 'open' : 'closed'}</Badge>
          </span>
        }
        about={<CauseChipRow cause={cause} />}
      >
        <Remedies
          remedies={remedies.toReversed()}
          selection={{ ids: [id] }}
          hold={hold}
          revealed={reveal.revealed}
          calm={remedies.includes('done')}
        />
      </Heading>
      <Closure hold={hold} />
      {hold.newerWrite && (
        <Notice tone="warn">This item’s key may have had a newer write since, which this one could undo.</Notice>
      )}
      <div class="with-aside">
        <div class="stack">
          <Card title="What happened">
            <AdviceText advice={hold} />
            {hold.issues.length > 1 && (
              <p class="row">
                <Issues issues={hold.issues} />
              </p>
            )}
          </Card>
          {cause.stage === 'executor' && shown !== '{}' && !remedies.includes('new_key') && (
            <Card title="The item">
              <Fields json={shown} />
            </Card>
          )}
          <LookUp hold={hold} reveal={reveal} />
          <Preview hold={hold} />
          <Attempts hold={hold} />
          <Sealed reveal={reveal} />
        </div>
        <div class="stack">
          <Details hold={hold} />
          <History hold={hold} />
        </div>
      </div>
    </>
  );
}

export function HoldView({ id, listing }: { id: string; listing: Listing }) {
  return (
    <Await loaded={useApi('show', { id }, 2000)}>
      {(hold) =>
        hold.queue === 'approvals' ? (
          <Approval hold={hold} listing={listing} />
        ) : (
          <DeadLetter hold={hold} listing={listing} />
        )
      }
    </Await>
  );
}
