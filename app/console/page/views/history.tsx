import { actionText, actorText } from '../../../wording/holds.ts';
import type { HistoryEvent, HoldDetail, Outcome } from '../../../../src/oncall/api.ts';
import { visible } from '../shared/format.ts';
import { useApi } from '../shared/hooks.ts';
import { Badge, Card, Notice, When, type Tone } from '../parts/basics.tsx';
import { inOneLine } from '../parts/fields.tsx';
import { approvalTitle, verdictOn } from '../parts/holds.tsx';
import { places } from '../shared/places.ts';

const TONES: Record<HistoryEvent['event'], Tone> = {
  held: 'warn',
  reveal: 'plain',
  replay: 'info',
  discard: 'plain',
  approve: 'good',
  reject: 'bad',
  expire: 'bad',
};

const OUTCOMES: Record<Outcome, [string, Tone]> = {
  recovered: ['went through', 'good'],
  duplicate: ['already done', 'info'],
  skipped: ['skipped', 'plain'],
  held: ['held again', 'bad'],
};

/** After some verdicts the work ends well without anything having been carried out, and the words must not suggest it. */
function outcomeOf({ event, resolution, supplied }: HistoryEvent, outcome: Outcome): [string, Tone] {
  if (outcome !== 'recovered') return OUTCOMES[outcome];
  if (resolution === 'done') return ['recorded, not run', 'plain'];
  if (event === 'reject') return ['the model has answered', 'plain'];
  return supplied === 'decision' ? ['decision recorded', 'plain'] : OUTCOMES.recovered;
}

function Headline({ event }: { event: HistoryEvent }) {
  const [words, tone] = event.outcome ? outcomeOf(event, event.outcome) : [];
  return (
    <>
      <strong>{actionText(event)}</strong>
      {event.code && (
        <>
          {' '}
          as <code>{event.code}</code>
        </>
      )}
      {visible(actorText(event))}
      {event.times && `, ${event.times} times`} {tone && <Badge tone={tone}>{words}</Badge>}
    </>
  );
}

export function History({ hold: { id, queue, history } }: { hold: HoldDetail }) {
  return (
    <Card title="History">
      <ol class="timeline">
        {history.map((event) => (
          <li>
            <span class={`dot ${TONES[event.event]}`} />
            <p>
              <Headline event={event} />
            </p>
            {event.reason && (
              <p class="muted">
                <q>{visible(event.reason)}</q>
              </p>
            )}
            <p class="muted small">
              <When time={event.time} />
              {event.event === 'held' && event.holdId !== id && (
                <>
                  {' '}
                  · <a href={places.hold(queue, event.holdId)}>open that hold</a>
                </>
              )}
            </p>
          </li>
        ))}
      </ol>
    </Card>
  );
}

/** How a hold was closed, and where its work is now. On another page than the hold's own, it also names the hold. */
export function Closure({ hold, isElsewhere }: { hold: HoldDetail; isElsewhere?: boolean }) {
  const { id, queue, cause, shown, history } = hold;
  const verdict = verdictOn(hold);
  if (!verdict) return null;
  const next = history.slice(history.indexOf(verdict)).find(({ holdId, event }) => holdId !== id && event === 'held');
  const isAwaited = !verdict.outcome && (verdict.event === 'replay' || verdict.event === 'approve' || verdict.supplied);
  return (
    <Notice
      tone={next ? 'warn' : 'plain'}
      action={next && <a href={places.hold(queue, next.holdId)}>Open the new hold</a>}
    >
      {isElsewhere && (
        <p class="small">
          The one before:{' '}
          <a href={places.hold(queue, id)}>{[approvalTitle(cause), inOneLine(shown)].filter(Boolean).join(' · ')}</a>
        </p>
      )}
      <p role="status">
        <Headline event={verdict} />
        {isAwaited && <Badge tone="plain">no outcome yet</Badge>}
      </p>
    </Notice>
  );
}

/** The next approval opens at once, so what comes of the last one is shown above it. */
export function LastVerdict({ id }: { id: string }) {
  const hold = useApi('show', { id }, 2000).data;
  return <div class="approval">{hold && <Closure hold={hold} isElsewhere />}</div>;
}
