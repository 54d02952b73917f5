// Finds items by their own ids. Most refs can be computed from the id, so only the others cost a digest.
import type { AnyRecord } from '../../producers/records.ts';
import type { Access } from './access.ts';
import { digestNames, short, toBase36, update } from './facts.ts';

type Hashing = Pick<Access, 'keys' | 'pipeline'>;

export const itemRefOf = ({ keys, pipeline }: Hashing, principalId: string, identity: readonly string[]) =>
  keys.hash('item', pipeline.name, principalId, ...identity);

/** Stands for an item's own id in holds and in Redis, where the id itself must not be. */
export const idRefOf = ({ keys, pipeline }: Hashing, itemId: string) => keys.hash('item id', pipeline.name, itemId);

/** The refs that an item with this id gets from the sources that have a fixed principal. */
function computedRefs(hashing: Hashing, itemId: string): string[] {
  const { id, sources } = hashing.pipeline.definition;
  const principals = new Set(id ? sources.flatMap(({ principal }) => principal?.id ?? []) : []);
  return [...principals].map((principal) => itemRefOf(hashing, principal, ['id', itemId]));
}

/** What a record adds so that its item can be found: from its id, and from the hold whose verdict led to it. */
export function idUpdates(hashing: Hashing, { kind, record }: AnyRecord, time: number): string {
  const listed = (idRef: string, itemRef: string) =>
    update(digestNames.id(idRef), time, { [`r${short(itemRef)}`]: '' });
  if (kind === 'hold') return record.idRef ? listed(record.idRef, record.itemRef) : '';
  // An intent that nobody awaits is published with its decision, which lists the item.
  if (kind !== 'decision' && !(kind === 'intent' && record.awaited && record.index === 0)) return '';
  const { itemId, itemRef } = record;
  const byId = computedRefs(hashing, itemId).includes(itemRef) ? '' : listed(idRefOf(hashing, itemId), itemRef);
  if (kind !== 'decision' || !record.resolves) return byId;
  const led = `${short(itemRef)}:${toBase36(record.intents.length)}`;
  return byId + update(digestNames.hold(record.resolves), time, { i: led });
}

/**
 * The short refs that items with this id may have. Some may belong to no item. `principal` finds an item whose source
 * has been given another principal since.
 */
export async function shortRefsOf(access: Access, itemId: string, principal?: string): Promise<string[]> {
  const facts = (await access.digests.read(digestNames.id(idRefOf(access, itemId)))) ?? {};
  const listed = Object.keys(facts).flatMap((name) => (name.startsWith('r') ? [name.slice(1)] : []));
  const computed = computedRefs(access, itemId);
  if (principal !== undefined) computed.push(itemRefOf(access, principal, ['id', itemId]));
  return [...new Set([...computed.map((ref) => short(ref)), ...listed])];
}
