import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { Advice, Cause, Filter, Queue } from '../../../../src/oncall/api.ts';
import { issueText, layOut, visible, whole } from '../shared/format.ts';
import { useApi } from '../shared/hooks.ts';
import { places } from '../shared/places.ts';
import { Await, Badge, When } from './basics.tsx';

export function CauseChips({ cause: { stage, tool, path, issue, contract } }: { cause: Cause }) {
  const chips = [issueText({ path, code: issue }), tool, stage, contract && `contract ${contract.slice(0, 8)}`];
  return <>{chips.map((chip) => chip && <code class="chip">{visible(chip)}</code>)}</>;
}

export const CauseChipRow = ({ cause }: { cause: Cause }) => (
  <span class="row">
    <CauseChips cause={cause} />
  </span>
);

export const AdviceText = ({ advice: { why, mend } }: { advice: Advice }) => (
  <p>
    {why} <span class="muted">{mend}</span>
  </p>
);

/** Open holds, oldest first, a page at a time. */
export function HoldList({ queue, filter, empty }: { queue: Queue; filter?: Filter; empty: ComponentChildren }) {
  const [cursors, setCursors] = useState<string[]>([]);
  const page = useApi('list', { queue, filter, after: cursors.at(-1) });
  return (
    <Await loaded={page}>
      {({ holds, total, next }) =>
        total === 0 ? (
          empty
        ) : (
          <>
            <ul class="card flush list">
              {holds.map(({ id, cause, preview, time, expiresAt, altered }) => (
                <li key={id} class="hold-row">
                  <a data-row href={places.hold(queue, id)} class="one-line">
                    <code class={queue === 'approvals' ? 'code' : undefined}>
                      {queue === 'approvals'
                        ? (cause.tool ?? (cause.code === 'needs_review' ? 'review' : 'approval'))
                        : id.slice(0, 12)}
                    </code>
                  </a>
                  <code class="one-line muted">
                    {altered ? <Badge tone="bad">altered</Badge> : visible(layOut(preview, true))}
                  </code>
                  <span class="muted small">
                    <When time={time} />
                    {expiresAt && (
                      <>
                        {' '}
                        · expires <When time={expiresAt} />
                      </>
                    )}
                  </span>
                </li>
              ))}
            </ul>
            <div class="row apart">
              <span class="muted small">
                {whole(holds.length)} of {whole(total)}, oldest first
              </span>
              {(next || cursors.length > 0) && (
                <div class="row">
                  <button disabled={cursors.length === 0} onClick={() => setCursors(cursors.slice(0, -1))}>
                    Previous
                  </button>
                  <button disabled={!next} onClick={() => next && setCursors([...cursors, next])}>
                    Next
                  </button>
                </div>
              )}
            </div>
          </>
        )
      }
    </Await>
  );
}
