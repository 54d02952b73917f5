import { useState } from 'preact/hooks';
import type { HoldDetail, Proposal } from '../../../../src/oncall/api.ts';
import { call } from '../shared/api.ts';
import { counted, layOut, visible } from '../shared/format.ts';
import { useApi } from '../shared/hooks.ts';
import { Await, Card, Empty, Heading, Json } from '../parts/basics.tsx';
import { Confirm, ConfirmButton, JsonField, Opens } from '../parts/dialog.tsx';
import { HoldList } from '../parts/holds.tsx';

export function Approvals() {
  return (
    <>
      <Heading title="Approvals" about="Nothing here runs until a person says so." />
      <HoldList
        queue="approvals"
        empty={
          <Empty title="Nothing awaits approval">
            Calls that need approval, and decisions that need review, appear here.
          </Empty>
        }
      />
    </>
  );
}

const Calls = ({ calls }: Pick<Proposal, 'calls'>) => (
  <ol class="stack tight">
    {calls.map(({ tool, input }, index) => (
      <li class="stack tight">
        <code class="code">
          {calls.length > 1 && `${index + 1}. `}
          {visible(tool)}
        </code>
        <Json text={input} label={`Input of ${tool}`} />
      </li>
    ))}
  </ol>
);

function Decide({ proposal, onClose }: { proposal: Proposal; onClose(): void }) {
  const { holdId: id, callsHash, decisionSchema } = proposal;
  const [decision, setDecision] = useState(visible(layOut(proposal.decision ?? '')));
  return (
    <Confirm
      title="Close the review"
      verb="Submit decision"
      onClose={onClose}
      onConfirm={(reason) => call('approve', { id, reason, callsHash, decision })}
    >
      <p class="muted">Your decision replaces the model’s, and passes through the same gate.</p>
      <JsonField label="Decision" value={decision} onChange={setDecision} />
      {decisionSchema && (
        <details>
          <summary>What it must fit</summary>
          <Json text={decisionSchema} label="Decision schema" />
        </details>
      )}
    </Confirm>
  );
}

/** Shows what is to be approved. Each load is recorded as a reveal, so it is loaded once and not polled. */
export function ProposalCard({ hold: { id, remedies } }: { hold: HoldDetail }) {
  const loaded = useApi('proposal', { id }, 0);
  const proposal = loaded.data;
  const isReview = remedies.includes('decide');
  return (
    <Card
      title={isReview ? 'The model’s decision' : 'The exact calls'}
      aside={proposal?.principal && <span class="muted small">on behalf of {visible(proposal.principal)}</span>}
    >
      <Await loaded={loaded}>
        {({ calls, decision }) => (
          <>
            {calls.length > 0 && <Calls calls={calls} />}
            {decision &&
              (isReview ? (
                <Json text={decision} label="Decision" />
              ) : (
                <details>
                  <summary>The decision behind them</summary>
                  <Json text={decision} label="Decision" />
                </details>
              ))}
          </>
        )}
      </Await>
      <div class="row end">
        {remedies.includes('reject') && (
          <ConfirmButton label="Reject" title="Reject" danger onConfirm={(reason) => call('reject', { id, reason })}>
            <p class="muted">Nothing will run, and the hold closes for good.</p>
          </ConfirmButton>
        )}
        {proposal && isReview && (
          <Opens label="Decide" look="primary">
            {(close) => <Decide proposal={proposal} onClose={close} />}
          </Opens>
        )}
        {proposal && remedies.includes('approve') && (
          <ConfirmButton
            label="Approve"
            look="primary"
            title={`Approve ${counted(proposal.calls.length, 'call')}`}
            onConfirm={(reason) => call('approve', { id, reason, callsHash: proposal.callsHash })}
          >
            <p class="muted">Exactly this is released. The model is not asked again.</p>
            <Calls calls={proposal.calls} />
          </ConfirmButton>
        )}
      </div>
    </Card>
  );
}
