import { useState } from 'preact/hooks';
import type { Issue } from '../../../../schemas/index.ts';
import type { HoldDetail, Revealed } from '../../../../src/oncall/api.ts';
import { dollars, issueText, tokensText, visible } from '../shared/format.ts';
import { useApi, useRole } from '../shared/hooks.ts';
import { Await, Badge, Card, Facts, Heading, Json, Notice, When } from '../parts/basics.tsx';
import { AdviceText, CauseChipRow } from '../parts/holds.tsx';
import { places } from '../shared/places.ts';
import { ProposalCard } from './approvals.tsx';
import { Closure, History } from './history.tsx';
import { Remedies } from './remedy.tsx';
import { Sealed } from './sealed.tsx';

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

function Details({ hold }: { hold: HoldDetail }) {
  const { id, origin, time, open, expiresAt, attempts, usage, cost, intentId, idempotencyKey, dropped } = hold;
  const code = (text?: string) => text && <code>{visible(text)}</code>;
  return (
    <Card title="Details">
      <Facts
        rows={{
          Id: code(id),
          Held: <When time={time} />,
          Expires: open && expiresAt && <When time={expiresAt} />,
          Topic: code(origin.topic),
          Partition: origin.partition,
          Offset: origin.offset,
          Attempts: attempts || undefined,
          Tokens: !!attempts && usage && tokensText(usage),
          Cost: !!cost && dollars(cost),
          Intent: code(intentId),
          'Idempotency key': code(idempotencyKey),
          'Too large to keep': dropped?.join(', '),
        }}
      />
    </Card>
  );
}

function Hold({ hold }: { hold: HoldDetail }) {
  const { id, queue, cause, open, remedies, altered } = hold;
  const [revealed, setRevealed] = useState<Revealed>();
  const original = revealed?.corrected ?? (revealed?.value?.encoding === 'utf8' ? revealed.value.text : undefined);
  const mayApprove = useRole('approve');
  const isAwaitingApproval = open && queue === 'approvals' && !altered;
  return (
    <>
      {queue === 'approvals' ? (
        <a href={places.approvals}>← Approvals</a>
      ) : (
        <a href={places.cause(cause.id)}>← Others with this cause</a>
      )}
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
          original={original}
          calm={remedies.includes('done')}
        />
      </Heading>
      <Closure hold={hold} />
      {altered && (
        <Notice tone="bad">
          This hold does not match its signature, so it takes no verdict. Find out who can write to Redis.
        </Notice>
      )}
      {open && hold.newerWrite && (
        <Notice tone="warn">This item’s key may have had a newer write since, which this one could undo.</Notice>
      )}
      <div class="with-aside">
        <div class="stack">
          {isAwaitingApproval && mayApprove ? (
            <ProposalCard hold={hold} />
          ) : (
            <Card title="What happened">
              <AdviceText advice={hold} />
              {hold.issues.length > 1 && (
                <p class="row">
                  <Issues issues={hold.issues} />
                </p>
              )}
              {isAwaitingApproval && <p class="muted">Seeing the calls, and ruling on them, takes the approve role.</p>}
            </Card>
          )}
          {!altered && (
            <Card
              title="Preview"
              aside={
                <span class="muted small">
                  Fields outside <code>show</code> give only their type and length
                </span>
              }
            >
              <Json text={hold.preview} label="Redacted value" />
            </Card>
          )}
          <Attempts hold={hold} />
          {!altered && <Sealed id={id} revealed={revealed} onChange={setRevealed} />}
        </div>
        <div class="stack">
          <Details hold={hold} />
          <History hold={hold} />
        </div>
      </div>
    </>
  );
}

export function HoldView({ id }: { id: string }) {
  return <Await loaded={useApi('show', { id }, 2000)}>{(hold) => <Hold hold={hold} />}</Await>;
}
