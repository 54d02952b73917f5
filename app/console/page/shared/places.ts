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
  const given = Object.entries({ since, code, tool, after, last }).filter(([, value]) => value);
  return given.length > 0 ? `?${new URLSearchParams(given as string[][]).toString()}` : '';
}

export const places = {
  overview: '#/',
  deadLetters: (since?: string) => `#/dead-letters${query({ since })}`,
  cause: (id: string, listing?: Listing) => `#/dead-letters/causes/${id}${query(listing)}`,
  approvals: (listing?: Listing, last?: string) => `#/approvals${query(listing, last)}`,
  hold: (queue: Queue, id: string, listing?: Listing, last?: string) =>
    `#/${queue === 'approvals' ? 'approvals' : 'dead-letters'}/holds/${id}${query(listing, last)}`,
};

export function readPlace(hash: string) {
  const [path = '', search] = hash.split('?');
  const [, section = '', kind, id] = path.split('/');
  const read = (name: string) => new URLSearchParams(search).get(name) || undefined;
  const listing: Listing = { since: read('since'), code: read('code'), tool: read('tool'), after: read('after') };
  return { section, kind, id, listing, last: read('last') };
}
