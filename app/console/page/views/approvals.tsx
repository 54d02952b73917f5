import { useApi } from '../shared/hooks.ts';
import { places, type Listing } from '../shared/places.ts';
import { Empty, Heading } from '../parts/basics.tsx';
import { approvalTitle, HoldList, SinceSelect } from '../parts/holds.tsx';
import { labelOf, visible, whole } from '../shared/format.ts';

/** Chooses the calls of one tool, or the reviews. The chosen kind stays in the list when none of it is left. */
function KindSelect({ listing: { since, code, tool } }: { listing: Listing }) {
  const groups = useApi('causes', { queue: 'approvals', filter: { since } }).data ?? [];
  const chosen = places.approvals({ since, code, tool });
  const kinds = new Map<string, { label: string; count: number }>();
  if (tool ?? code) kinds.set(chosen, { label: tool ? visible(labelOf(tool)) : 'Review', count: 0 });
  for (const group of groups) {
    const place = places.approvals(group.tool ? { since, tool: group.tool } : { since, code: group.code });
    kinds.set(place, { label: approvalTitle(group), count: (kinds.get(place)?.count ?? 0) + group.count });
  }
  return (
    <select aria-label="Kind" value={chosen} onChange={(event) => (location.hash = event.currentTarget.value)}>
      <option value={places.approvals({ since })}>Every kind</option>
      {[...kinds].map(([place, { label, count }]) => (
        <option key={place} value={place}>
          {label} ({whole(count)})
        </option>
      ))}
    </select>
  );
}

export function Approvals({ listing }: { listing: Listing }) {
  const { since, code, tool } = listing;
  return (
    <>
      <Heading title="Approvals" about="Nothing here runs until a person says so.">
        <KindSelect listing={listing} />
        <SinceSelect since={since} placeOf={(age) => places.approvals({ code, tool, since: age })} />
      </Heading>
      <HoldList
        queue="approvals"
        filter={{ since, code, tool }}
        listing={listing}
        placeOf={places.approvals}
        empty={
          (since ?? code ?? tool) ? (
            <Empty title="Nothing matches the filter">
              <a href={places.approvals()}>Show everything that awaits approval</a>
            </Empty>
          ) : (
            <Empty title="Nothing awaits approval">New requests appear here by themselves.</Empty>
          )
        }
      />
    </>
  );
}
