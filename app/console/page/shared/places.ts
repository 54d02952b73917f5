import type { Queue } from '../../../../src/oncall/api.ts';

/** A list's filter and page. They are kept in the address, so that going back or reloading returns to the same place. */
export interface Listing {
  since?: string;
  code?: string;
  tool?: string;
  after?: string;
}

/** `last` is the hold that the person has just closed. */
function query({ since, code, tool, after }: Listing = {}, last?: string): string {
  return searchOf({ since, code, tool, after, last });
}

function searchOf(values: Record<string, string | undefined>): string {
  const given = Object.entries(values).filter(([, value]) => value);
  return given.length > 0 ? `?${new URLSearchParams(given as string[][]).toString()}` : '';
}

export const places = {
  overview: '#/',
  deadLetters: (since?: string) => `#/dead-letters${query({ since })}`,
  cause: (id: string, listing?: Listing) => `#/dead-letters/causes/${id}${query(listing)}`,
  approvals: (listing?: Listing, last?: string) => `#/approvals${query(listing, last)}`,
  item: (item: { itemId?: string; itemRef?: string }) => `#/items${searchOf(item)}`,
  contract: (hash: string) => `#/items/contracts/${hash}`,
  audit: (filter: { since?: string; actor?: string; action?: string; jobId?: string } = {}) =>
    `#/audit${searchOf(filter)}`,
  hold: (queue: Queue, id: string, listing?: Listing, last?: string) =>
    `#/${queue === 'approvals' ? 'approvals' : 'dead-letters'}/holds/${id}${query(listing, last)}`,
};

export function readPlace(hash: string) {
  const [path = '', search] = hash.split('?');
  const [, section = '', kind, id] = path.split('/');
  const read = (name: string) => new URLSearchParams(search).get(name) || undefined;
  const listing: Listing = { since: read('since'), code: read('code'), tool: read('tool'), after: read('after') };
  const item = { itemId: read('itemId'), itemRef: read('itemRef') };
  const audit = { since: listing.since, actor: read('actor'), action: read('action'), jobId: read('jobId') };
  return { section, kind, id, listing, item, audit, last: read('last') };
}
