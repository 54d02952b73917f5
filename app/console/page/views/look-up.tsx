// What a person must look at before closing an executor's dead letter, or a conflict with earlier work.
import type { ComponentChildren } from 'preact';
import type { HoldDetail, Revealed } from '../../../../src/oncall/api.ts';
import { clock, labelOf, visible } from '../shared/format.ts';
import { useRole } from '../shared/hooks.ts';
import { Card, Facts, When } from '../parts/basics.tsx';
import { Fields } from '../parts/fields.tsx';
import { RevealButton, type Reveal } from './sealed.tsx';

interface Props {
  hold: HoldDetail;
  reveal: Reveal;
}

/** A card whose content is partly sealed. `what` names that part. */
function PartlySealed(props: {
  title: string;
  what: string;
  reveal: Reveal;
  sealed(revealed: Revealed): ComponentChildren;
  children?: ComponentChildren;
}) {
  const { title, what, reveal, sealed, children } = props;
  const mayReveal = useRole('reveal');
  return (
    <Card
      title={title}
      aside={
        mayReveal &&
        !reveal.revealed && <RevealButton label={`Show ${what}`} usualReason={`To see ${what}.`} reveal={reveal} />
      }
    >
      {children}
      {reveal.revealed && sealed(reveal.revealed)}
      {!mayReveal && <p class="muted">Seeing {what} takes the reveal role.</p>}
    </Card>
  );
}

const Call = ({ call }: Pick<Revealed, 'call'>) =>
  call && (
    <>
      <h3>{visible(labelOf(call.tool))}</h3>
      <Fields json={call.input} />
    </>
  );

const WriteInDoubt = ({ hold: { cause, time, idempotencyKey }, reveal }: Props) => (
  <PartlySealed
    title="What to look up"
    what="the exact call"
    reveal={reveal}
    sealed={({ call }) => <Call call={call} />}
  >
    <p>
      Look in the system that <code>{visible(cause.tool ?? '')}</code> writes to, for a write for this item. It was
      begun before {clock(time, 'medium')}, <When time={time} />.
    </p>
    <Facts rows={{ 'If the handler passes its key on': <code>{idempotencyKey}</code> }} />
  </PartlySealed>
);

const HandlerMessage = ({ reveal }: Props) => (
  <PartlySealed
    title="What the handler said"
    what="the message"
    reveal={reveal}
    sealed={({ message, call }) => (
      <>
        <p class="text">{message ? visible(message) : <i class="muted">It gave no message that may be kept.</i>}</p>
        <Call call={call} />
      </>
    )}
  />
);

export function LookUp(props: Props) {
  const { remedies, cause } = props.hold;
  if (remedies.includes('done')) return <WriteInDoubt {...props} />;
  return cause.code === 'tool_failed' ? <HandlerMessage {...props} /> : null;
}
