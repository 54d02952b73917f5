import type { HistoryEvent, HoldDetail, Outcome } from '../../../../src/oncall/api.ts';
import { visible } from '../shared/format.ts';
import { Badge, Card, Notice, When, type Tone } from '../parts/basics.tsx';
import { places } from '../shared/places.ts';

const EVENTS: Record<HistoryEvent['event'], [string, Tone]> = {
  held: ['Held', 'warn'],
  reveal: ['Revealed', 'plain'],
  replay: ['Replayed', 'info'],
  discard: ['Discarded', 'plain'],
  approve: ['Approved', 'good'],
  reject: ['Rejected', 'bad'],
  expire: ['Expired', 'bad'],
};

const RESOLUTIONS = { done: 'Closed as done', not_done: 'Closed as not done', new_key: 'Replayed as separate work' };

const OUTCOMES: Record<Outcome, [string, Tone]> = {
  recovered: ['went through', 'good'],
  duplicate: ['already done', 'info'],
  skipped: ['skipped', 'plain'],
  held: ['held again', 'bad'],
};

function Headline({ event: { event, resolution, code, actor, outcome } }: { event: HistoryEvent }) {
  return (
    <>
      <strong>{resolution ? RESOLUTIONS[resolution] : EVENTS[event][0]}</strong>
      {code && (
        <>
          {' '}
          as <code>{code}</code>
        </>
      )}
      {actor && ` by ${visible(actor)}`} {outcome && <Badge tone={OUTCOMES[outcome][1]}>{OUTCOMES[outcome][0]}</Badge>}
    </>
  );
}

export function History({ hold: { id, queue, history } }: { hold: HoldDetail }) {
  return (
    <Card title="History">
      <ol class="timeline">
        {history.map((event) => (
          <li>
            <span class={`dot ${EVENTS[event.event][1]}`} />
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

/** How a hold was closed, and where its work is now. */
export function Closure({ hold: { id, queue, history } }: { hold: HoldDetail }) {
  const at = history.findIndex(({ holdId, event }) => holdId === id && event !== 'held' && event !== 'reveal');
  const verdict = history[at];
  if (!verdict) return null;
  const next = history.slice(at).find(({ holdId, event }) => holdId !== id && event === 'held');
  const isAwaited = !verdict.outcome && (verdict.event === 'replay' || verdict.event === 'approve');
  return (
    <Notice
      tone={next ? 'warn' : 'plain'}
      action={next && <a href={places.hold(queue, next.holdId)}>Open the new hold</a>}
    >
      <p role="status">
        <Headline event={verdict} />
        {isAwaited && <Badge tone="plain">no outcome yet</Badge>}
      </p>
    </Notice>
  );
}
