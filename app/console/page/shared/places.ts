import type { Queue } from '../../../../src/oncall/api.ts';

const query = (since?: string) => (since ? `?since=${since}` : '');

export const places = {
  overview: '#/',
  deadLetters: (since?: string) => `#/dead-letters${query(since)}`,
  cause: (id: string, since?: string) => `#/dead-letters/causes/${id}${query(since)}`,
  approvals: '#/approvals',
  hold: (queue: Queue, id: string) => `#/${queue === 'approvals' ? 'approvals' : 'dead-letters'}/holds/${id}`,
};

export function readPlace(hash: string) {
  const [path = '', search] = hash.split('?');
  const [, section = '', kind, id] = path.split('/');
  return { section, kind, id, since: new URLSearchParams(search).get('since') || undefined };
}
