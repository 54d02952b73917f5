// The dialogs in which a person approves, changes, decides or rejects.
import { useState } from 'preact/hooks';
import type { HoldDetail, Proposal } from '../../../../src/oncall/api.ts';
import { call, type Input } from '../shared/api.ts';
import { labelOf, visible } from '../shared/format.ts';
import { places, type Listing } from '../shared/places.ts';
import { Confirm } from '../parts/confirm.tsx';
import { Opens } from '../parts/dialog.tsx';
import { Editor } from '../parts/editor.tsx';
import { Fields } from '../parts/fields.tsx';
import { NewerWriteChoice } from '../parts/holds.tsx';

interface Subject {
  hold: HoldDetail;
  listing: Listing;
}

type DialogProps = Subject & { proposal: Proposal; onClose(): void };

/** Opens the next approval under the same filter, or else the oldest, or else the empty queue. */
async function openNext({ hold, listing }: Subject): Promise<void> {
  const { since, code, tool } = listing;
  async function firstSince(time?: string) {
    // The verdict stands even if this fails, so the person is then taken to the queue.
    const page = await call('list', { queue: 'approvals', filter: { code, tool, since: time } }).catch(() => undefined);
    return page?.holds.find(({ id, altered }) => id !== hold.id && !altered);
  }
  const next = (await firstSince(hold.time)) ?? (await firstSince(since));
  location.hash = next
    ? places.hold('approvals', next.id, listing, hold.id)
    : places.approvals({ since, code, tool }, hold.id);
}

const titleOfCall = ({ calls }: Proposal, index: number) =>
  `${calls.length > 1 ? `Step ${index + 1}: ` : ''}${visible(labelOf(calls[index]?.tool ?? ''))}`;

export const Calls = ({ proposal }: { proposal: Proposal }) => (
  <ol class="steps">
    {proposal.calls.map(({ input }, index) => (
      <li class="stack tight">
        <h3>{titleOfCall(proposal, index)}</h3>
        <Fields json={input} schema={proposal.inputSchemas[index]} />
      </li>
    ))}
  </ol>
);

const APPROVALS = {
  approve: { title: 'Approve this?', verb: 'Approve', usualReason: 'Approved as proposed.' },
  change: {
    title: 'Change and approve',
    verb: 'Approve with changes',
    usualReason: 'Approved in the form for changes.',
  },
  decide: { title: 'Your decision', verb: 'Submit decision', usualReason: 'Decided on review.' },
};

function Approve({ kind, proposal, onClose, ...subject }: DialogProps & { kind: keyof typeof APPROVALS }) {
  const { holdId: id, callsHash, calls, inputSchemas, decisionSchema } = proposal;
  const [decision, setDecision] = useState(proposal.decision ?? '');
  const [inputs, setInputs] = useState(calls.map(({ input }) => input));
  const [includeNewer, setIncludeNewer] = useState(false);
  const supplied: Partial<Input<'approve'>> = kind === 'decide' ? { decision } : kind === 'change' ? { inputs } : {};
  return (
    <Confirm
      {...APPROVALS[kind]}
      holdId={id}
      onClose={onClose}
      onConfirm={(reason) =>
        call('approve', { id, reason, callsHash, includeNewer, ...supplied }).then(() => openNext(subject))
      }
    >
      {kind === 'approve' && <Calls proposal={proposal} />}
      {kind === 'decide' && <Editor label="Decision" schema={decisionSchema} value={decision} onChange={setDecision} />}
      {kind === 'change' &&
        inputs.map((input, index) => (
          <Editor
            label={titleOfCall(proposal, index)}
            schema={inputSchemas[index]}
            value={input}
            onChange={(changed) => setInputs((all) => all.with(index, changed))}
          />
        ))}
      {subject.hold.newerWrite && <NewerWriteChoice verb="Approve" checked={includeNewer} onChange={setIncludeNewer} />}
    </Confirm>
  );
}

function Reject({ takesMessage, onClose, ...subject }: Subject & { takesMessage?: boolean; onClose(): void }) {
  const { id } = subject.hold;
  const [message, setMessage] = useState('');
  return (
    <Confirm
      title="Reject this?"
      verb="Reject"
      danger
      holdId={id}
      usualReason="Rejected in the console."
      onClose={onClose}
      onConfirm={(reason) =>
        call('reject', { id, reason, message: message || undefined }).then(() => openNext(subject))
      }
    >
      <p class="muted">What was proposed will not be done. This cannot be taken back.</p>
      {takesMessage && (
        <label class="field">
          <span>
            Message for the model <span class="muted">(optional)</span>
          </span>
          <textarea
            class="prose"
            rows={3}
            spellcheck={false}
            value={message}
            onInput={(event) => setMessage(event.currentTarget.value)}
          />
          <span class="muted small">
            The model reads it and writes its answer, and may repeat your words. Without a message, no answer is
            written.
          </span>
        </label>
      )}
    </Confirm>
  );
}

export const RejectButton = (props: Subject & { takesMessage?: boolean }) => (
  <Opens label="Reject" shortcut="r">
    {(close) => <Reject {...props} onClose={close} />}
  </Opens>
);

export function RulingButtons({ proposal, ...subject }: Subject & { proposal: Proposal }) {
  const isReview = subject.hold.remedies.includes('decide');
  const dialog = (kind: keyof typeof APPROVALS) => (close: () => void) => (
    <Approve kind={kind} proposal={proposal} {...subject} onClose={close} />
  );
  return (
    <>
      <RejectButton {...subject} takesMessage={proposal.takesMessage} />
      {!isReview && (
        <Opens label="Change" shortcut="c">
          {dialog('change')}
        </Opens>
      )}
      <Opens label={isReview ? 'Decide' : 'Approve'} look="primary" shortcut="a">
        {dialog(isReview ? 'decide' : 'approve')}
      </Opens>
    </>
  );
}
