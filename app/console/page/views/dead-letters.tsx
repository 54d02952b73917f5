import type { CauseGroup } from '../../../../src/oncall/api.ts';
import { clock, counted, whole } from '../shared/format.ts';
import { useApi } from '../shared/hooks.ts';
import { Await, Empty, Heading, Meter, When } from '../parts/basics.tsx';
import { AdviceText, CauseChipRow, CauseChips, HoldList } from '../parts/holds.tsx';
import { places } from '../shared/places.ts';
import { Remedies } from './remedy.tsx';

const AGES = { '': 'Any time', '15m': 'Last 15 minutes', '1h': 'Last hour', '6h': 'Last 6 hours', '1d': 'Last day' };

const Seen = ({ group: { firstSeen, lastSeen } }: { group: CauseGroup }) => (
  <p class="muted small">
    First seen <When time={firstSeen} /> at {clock(firstSeen)}, last <When time={lastSeen} />
  </p>
);

/** A write in doubt must be checked in the target system first, so its row offers no quick replay or discard. */
const needsALook = ({ code }: CauseGroup) => code === 'unknown';

function CauseRow({ group, total, since }: { group: CauseGroup; total: number; since?: string }) {
  return (
    <li class="cause">
      <div>
        <p class="figure">{whole(group.count)}</p>
        <Meter parts={[['bad', group.count]]} total={total} />
      </div>
      <div class="stack">
        <div class="row">
          <a data-row href={places.cause(group.id, since)}>
            <code class="code">{group.code}</code>
          </a>
          <CauseChips cause={group} />
        </div>
        <AdviceText advice={group} />
        <Seen group={group} />
      </div>
      <div class="row">
        <Remedies
          remedies={needsALook(group) ? [] : ['discard', 'replay']}
          selection={{ filter: { cause: group.id, since } }}
          calm
        />
      </div>
    </li>
  );
}

export function DeadLetters({ since }: { since?: string }) {
  const causes = useApi('causes', { queue: 'deadLetters', filter: { since } });
  const total = causes.data?.reduce((sum, { count }) => sum + count, 0) ?? 0;
  return (
    <>
      <Heading
        title="Dead letters"
        about={total > 0 && `${whole(total)} open, from ${counted(causes.data?.length ?? 0, 'cause')}`}
      >
        <select
          aria-label="Held since"
          value={since ?? ''}
          onChange={(event) => (location.hash = places.deadLetters(event.currentTarget.value))}
        >
          {Object.entries(AGES).map(([age, label]) => (
            <option value={age}>{label}</option>
          ))}
        </select>
        {total > 0 && <Remedies remedies={['replay']} suffix=" all" selection={{ filter: { since } }} />}
      </Heading>
      <Await loaded={causes}>
        {(groups) =>
          groups.length === 0 ? (
            <Empty title={since ? 'No dead letters in this time' : 'No dead letters'}>
              Work that fails appears here, grouped by its cause.
            </Empty>
          ) : (
            <ul class="card flush list">
              {groups.map((group) => (
                <CauseRow key={group.id} group={group} total={total} since={since} />
              ))}
            </ul>
          )
        }
      </Await>
    </>
  );
}

export function CauseView({ id, since }: { id: string; since?: string }) {
  const filter = { cause: id, since };
  const causes = useApi('causes', { queue: 'deadLetters', filter });
  const empty = <Empty title="None left">No open dead letter has this cause.</Empty>;
  return (
    <>
      <a href={places.deadLetters(since)}>← All causes</a>
      <Await loaded={causes}>
        {([group]) =>
          group ? (
            <>
              <Heading title={<code>{group.code}</code>} about={<CauseChipRow cause={group} />}>
                <Remedies
                  remedies={needsALook(group) ? ['discard', 'not_done', 'done'] : ['discard', 'replay']}
                  selection={{ filter }}
                />
              </Heading>
              <div class="card">
                <AdviceText advice={group} />
                <Seen group={group} />
              </div>
              <HoldList queue="deadLetters" filter={filter} empty={empty} />
            </>
          ) : (
            empty
          )
        }
      </Await>
    </>
  );
}
