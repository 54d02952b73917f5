import { actionText, actorText } from '../../../wording/holds.ts';
import { effectText } from '../../../wording/story.ts';
import { APPROVAL_CODES, isAmong } from '../../../../schemas/codes.ts';
import type { HistoryEvent, HoldDetail, Outcome } from '../../../../src/oncall/api.ts';
import { visible } from '../shared/format.ts';
import { useApi } from '../shared/hooks.ts';
import { Badge, Card, Notice, Prose, When, type Tone } from '../parts/basics.tsx';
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
function outcomeOf({ event, resolution, supplied, effect }: HistoryEvent, outcome: Outcome): [string, Tone] {
  if (outcome !== 'recovered') return OUTCOMES[outcome];
  if (effect && effect.state !== 'done')
    return [visible(effectText(effect)), effect.state === 'failed' ? 'bad' : 'warn'];
  if (resolution === 'done') return ['recorded, not run', 'plain'];
  if (event === 'reject') return ['the model has answered', 'plain'];
  return supplied === 'decision' || effect?.calls === 0 ? ['decision recorded', 'plain'] : OUTCOMES.recovered;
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

export const History = ({ hold: { id, history } }: { hold: HoldDetail }) => <Timeline history={history} shownId={id} />;

/** Links to each hold but the one that the page shows. */
export function Timeline({ history, shownId }: { history: HistoryEvent[]; shownId?: string }) {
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
              {event.code && event.holdId !== shownId && (
                <>
                  {' '}
                  ·{' '}
                  <a
                    href={places.hold(isAmong(APPROVAL_CODES, event.code) ? 'approvals' : 'deadLetters', event.holdId)}
                  >
                    open that hold
                  </a>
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
  const failedIn = verdict.effect?.holdId;
  const link = next ? places.hold(queue, next.holdId) : failedIn && places.hold('deadLetters', failedIn);
  return (
    <Notice tone={link || hold.stalled ? 'warn' : 'plain'} action={link && <a href={link}>Open the new hold</a>}>
      {isElsewhere && (
        <p class="small">
          The one before:{' '}
          <a href={places.hold(queue, id)}>{[approvalTitle(cause), inOneLine(shown)].filter(Boolean).join(' · ')}</a>
        </p>
      )}
      <p role="status">
        <Headline event={verdict} />
        {isAwaited && <Badge tone="plain">no outcome yet</Badge>}
        {hold.stalled && <Prose text={` ${hold.stalled}`} />}
      </p>
    </Notice>
  );
}

/** The next approval opens at once, so what comes of the last one is shown above it. */
export function LastVerdict({ id }: { id: string }) {
  const hold = useApi('show', { id }, 2000).data;
  return <div class="approval">{hold && <Closure hold={hold} isElsewhere />}</div>;
}
