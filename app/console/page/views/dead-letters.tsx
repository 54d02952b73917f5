import type { CauseGroup } from '../../../../src/oncall/api.ts';
import { clock, counted, whole } from '../shared/format.ts';
import { useApi } from '../shared/hooks.ts';
import { Await, Empty, Heading, Meter, When } from '../parts/basics.tsx';
import { AdviceText, CauseChipRow, CauseChips, HoldList, SinceSelect } from '../parts/holds.tsx';
import { places, type Listing } from '../shared/places.ts';
import { Remedies } from './remedy.tsx';

const Seen = ({ group: { firstSeen, lastSeen } }: { group: CauseGroup }) => (
  <p class="muted small">
    First seen <When time={firstSeen} /> at {clock(firstSeen)}, last <When time={lastSeen} />
  </p>
);

/** A write in doubt, or a conflict with earlier work, must be looked at first, so its row offers no quick way out. */
const needsALook = ({ code, remedies }: CauseGroup) => code === 'unknown' || remedies.includes('new_key');

const remediesOf = ({ code, remedies }: CauseGroup) =>
  remedies.filter((remedy) => remedy !== 'replay' || code !== 'unknown').toReversed();

function CauseRow({ group, total, since }: { group: CauseGroup; total: number; since?: string }) {
  return (
    <li class="cause">
      <div>
        <p class="figure">{whole(group.count)}</p>
        <Meter parts={[['bad', group.count]]} total={total} />
      </div>
      <div class="stack">
        <div class="row">
          <a data-row href={places.cause(group.id, { since })}>
            <code class="code">{group.code}</code>
          </a>
          <CauseChips cause={group} />
        </div>
        <AdviceText advice={group} />
        <Seen group={group} />
      </div>
      <div class="row">
        <Remedies
          remedies={
            needsALook(group) ? [] : remediesOf(group).filter((remedy) => remedy === 'discard' || remedy === 'replay')
          }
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
        <SinceSelect since={since} placeOf={places.deadLetters} />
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

export function CauseView({ id, listing }: { id: string; listing: Listing }) {
  const { since } = listing;
  const filter = { cause: id, since };
  const causes = useApi('causes', { queue: 'deadLetters', filter });
  const empty = (
    <Empty title={since ? 'None in this time' : 'None left'}>
      No open dead letter {since && 'of this time'} has this cause.
    </Empty>
  );
  return (
    <>
      <div class="row apart">
        <a href={places.deadLetters(since)}>← All causes</a>
        <SinceSelect since={since} placeOf={(age) => places.cause(id, { since: age })} />
      </div>
      <Await loaded={causes}>
        {([group]) =>
          group ? (
            <>
              <Heading title={<code>{group.code}</code>} about={<CauseChipRow cause={group} />}>
                <Remedies remedies={remediesOf(group)} selection={{ filter }} />
              </Heading>
              <div class="card">
                <AdviceText advice={group} />
                <Seen group={group} />
              </div>
              <HoldList
                queue="deadLetters"
                filter={filter}
                listing={listing}
                placeOf={(at) => places.cause(id, at)}
                empty={empty}
              />
            </>
          ) : (
            empty
          )
        }
      </Await>
    </>
  );
}
