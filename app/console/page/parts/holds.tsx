import type { ComponentChildren } from 'preact';
import { useEffect } from 'preact/hooks';
import type { Advice, Cause, Filter, HoldDetail, HoldSummary, Queue } from '../../../../src/oncall/api.ts';
import { issueText, labelOf, layOut, visible, whole } from '../shared/format.ts';
import { useApi } from '../shared/hooks.ts';
import { places, type Listing } from '../shared/places.ts';
import { Await, Badge, When } from './basics.tsx';
import { inOneLine } from './fields.tsx';

const AGES = { '': 'Any time', '15m': 'Last 15 minutes', '1h': 'Last hour', '6h': 'Last 6 hours', '1d': 'Last day' };

export const verdictOn = ({ id, history }: HoldDetail) =>
  history.find(({ holdId, event }) => holdId === id && event !== 'held' && event !== 'reveal');

/** What an approval is about, in words. */
export const approvalTitle = ({ tool, code }: Cause) =>
  tool ? visible(labelOf(tool)) : code === 'needs_review' ? 'Review' : 'Approval';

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

/** Chooses how far back a list goes. An age or time that was typed into the address is shown too. */
export function SinceSelect({
  label = 'Held since',
  since = '',
  placeOf,
}: {
  label?: string;
  since?: string;
  placeOf(since: string): string;
}) {
  return (
    <select aria-label={label} value={since} onChange={(event) => (location.hash = placeOf(event.currentTarget.value))}>
      {Object.entries(since in AGES ? AGES : { ...AGES, [since]: `Since ${since}` }).map(([age, text]) => (
        <option value={age}>{text}</option>
      ))}
    </select>
  );
}

export function NewerWriteChoice({
  verb,
  checked,
  onChange,
}: {
  verb: string;
  checked?: boolean;
  onChange(checked: boolean): void;
}) {
  return (
    <label class="choice">
      <input type="checkbox" checked={checked} onChange={(event) => onChange(event.currentTarget.checked)} />
      <span>
        {verb} even after a newer write to the same key
        <span class="muted small">The older item may then undo what the newer one did.</span>
      </span>
    </label>
  );
}

function HoldRow({ hold, listing }: { hold: HoldSummary; listing: Listing }) {
  const { id, queue, cause, preview, shown, time, expiresAt, altered } = hold;
  const fields = inOneLine(shown);
  return (
    <li class="hold-row">
      <a data-row href={places.hold(queue, id, listing)} class="one-line">
        {queue === 'approvals' ? <strong>{approvalTitle(cause)}</strong> : <code>{id.slice(0, 12)}</code>}
      </a>
      <span class="one-line">
        {altered ? (
          <Badge tone="bad">altered</Badge>
        ) : (
          fields || (queue === 'deadLetters' && <code class="muted">{visible(layOut(preview, true))}</code>)
        )}
      </span>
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
  );
}

interface ListProps {
  queue: Queue;
  filter: Filter;
  listing: Listing;
  placeOf(listing: Listing): string;
  empty: ComponentChildren;
}

/** Open holds, oldest first, a page at a time. */
export function HoldList({ queue, filter, listing, placeOf, empty }: ListProps) {
  const page = useApi('list', { queue, filter, after: listing.after });
  const pageAt = (after?: string) => placeOf({ ...listing, after });
  const isEmptied = listing.after !== undefined && page.data?.holds.length === 0;
  useEffect(() => {
    if (isEmptied) location.replace(pageAt(page.data?.previous));
  }, [isEmptied]);
  if (isEmptied) return null;
  return (
    <Await loaded={page}>
      {({ holds, total, offset, next, previous }) =>
        total === 0 ? (
          empty
        ) : (
          <>
            <ul class="card flush list">
              {holds.map((hold) => (
                <HoldRow key={hold.id} hold={hold} listing={listing} />
              ))}
            </ul>
            <div class="row apart">
              <span class="muted small">
                {holds.length < total && `${whole(offset + 1)}–`}
                {whole(offset + holds.length)} of {whole(total)}, oldest first
              </span>
              {holds.length < total && (
                <div class="row">
                  <button disabled={offset === 0} onClick={() => (location.hash = pageAt(previous))}>
                    Previous
                  </button>
                  <button disabled={!next} onClick={() => (location.hash = pageAt(next))}>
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
