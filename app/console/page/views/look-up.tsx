// What a person must look at before closing an executor's dead letter, or a conflict with earlier work.
import type { ComponentChildren } from 'preact';
import type { HoldDetail, Revealed } from '../../../../src/oncall/api.ts';
import { clock, labelOf, visible } from '../shared/format.ts';
import { useRole } from '../shared/hooks.ts';
import { places } from '../shared/places.ts';
import { Card, Facts, Message, When } from '../parts/basics.tsx';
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

const STATES = { decided: 'Decided', held: 'Held', done: 'Made', undone: 'Since undone. Asked for' };

function Conflict({ hold: { cause, shown, time, earlier }, reveal }: Props) {
  const noun = cause.code === 'id_reused' ? 'item' : 'write';
  const { revealed } = reveal;
  const own = revealed?.call?.input ?? revealed?.item;
  const place =
    earlier?.origin &&
    `${earlier.origin.topic}, partition ${earlier.origin.partition}, offset ${earlier.origin.offset}`;
  const unread =
    earlier && revealed && !revealed.earlier && `The console cannot read the whole ${noun}. It was at ${place}.`;
  return (
    <PartlySealed
      title={`This ${noun} and the earlier one`}
      what={`both ${noun}s in full`}
      reveal={reveal}
      sealed={() => <Message tone="plain" text={unread || undefined} />}
    >
      <div class="pair">
        <div class="stack tight" role="group" aria-label={`Earlier ${noun}`}>
          <h3>Earlier</h3>
          {earlier ? (
            <>
              <p class="muted small">
                {STATES[earlier.state]} <When time={earlier.time} />{' '}
                {earlier.holdId && <a href={places.hold('deadLetters', earlier.holdId)}>Open its hold</a>}
              </p>
              <Side shown={earlier.shown} full={revealed?.earlier} isItem={noun === 'item'} />
            </>
          ) : (
            <p class="muted">It is still under way or in doubt, or is no longer on record.</p>
          )}
        </div>
        <div class="stack tight" role="group" aria-label={`This ${noun}`}>
          <h3>This one</h3>
          <p class="muted small">
            Held <When time={time} />
          </p>
          <Side shown={shown} full={own} isItem={noun === 'item'} />
        </div>
      </div>
    </PartlySealed>
  );
}

/** A whole item has its `show` fields in it, and a write's input is shown below those of its item. */
const Side = ({ shown, full, isItem }: { shown: string; full?: string; isItem: boolean }) => (
  <>
    {shown !== '{}' && !(isItem && full) && <Fields json={shown} />}
    {full && <Fields json={full} />}
  </>
);

export function LookUp(props: Props) {
  const { remedies, cause } = props.hold;
  if (remedies.includes('done')) return <WriteInDoubt {...props} />;
  if (remedies.includes('new_key')) return <Conflict {...props} />;
  return cause.code === 'tool_failed' ? <HandlerMessage {...props} /> : null;
}
