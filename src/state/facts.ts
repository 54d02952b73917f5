import { hash } from 'node:crypto';
import type { Position } from '../adapters/kafka/index.ts';

// A digest is what Redis remembers of one finished thing: a time in seconds, and then facts, as in `t2ab3c f=x S=0`.
// Numbers are in base 36. A fact whose name begins with a capital keeps its greatest value, by the number that the
// value begins with. Any other fact keeps its first value. So updates can be applied twice and in any order.
//
// item     f fingerprint; S last closed step; d where its decision is; t<turn> the hash of the turn's calls;
//          h<step> where a hold is; j<step> where an unfinished step's outcome is, on its first intent;
//          q<turn>.<index> where a conversation's intent is, until it is decided; c<call> a call that has had a hold
//          H<step> when that hold was last written again, and where that copy is. A call can have this too
//          M the last step whose hold has a verdict that may have had a forgotten outcome. So can a call
// call     S last closed step; k where its `ok` result is; E its latest other result; h<step> where a hold is;
//          L<counter> its charge on a limit
// effect   m which call made the write, with what input, and where its result is; u undone; B<start> a start
// lane     W, O, U: the offset of the last item whose write was asked for, ended `ok`, or is in doubt
// hold     o what came of its verdict; i the item whose decision that was, and its number of calls
// id       r<item> an item that has this id, unless it is decided and its ref can be computed from the id
// any      P<hold> 1 while that hold needs the digest, which then does not expire, and 2 afterwards

/** The first characters of a hex hash in base64, which has six bits for each. */
export const short = (hex: string, length = 14) => Buffer.from(hex, 'hex').toString('base64url').slice(0, length);

export const toBase36 = (number: number) => number.toString(36);
export const fromBase36 = (text: string) => Number.parseInt(text, 36);

/** A name has 84 bits of a hash: among a billion of one kind, the chance that any two meet is under one in 30 million. */
export const digestNames = {
  item: (itemRef: string) => `i${short(itemRef)}`,
  shortItem: (shortRef: string) => `i${shortRef}`,
  id: (idRef: string) => `n${short(idRef)}`,
  call: (shortTurnHash: string, index: number) => `c${shortTurnHash}${toBase36(index)}`,
  effect: (idempotencyKey: string) => `e${short(idempotencyKey)}`,
  lane: (laneRef: string) => `l${short(laneRef)}`,
  hold: (holdId: string) => `h${short(holdId)}`,
  /** For anything that belongs to the whole pipeline. The parts must not be secret, as this hash has no key. */
  other: (...parts: (string | number)[]) => `o${short(hash('sha256', JSON.stringify(parts)))}`,
};

/** It is compared only with the fingerprint of the same id, so 48 bits are plenty. */
export const shortFingerprint = (fingerprint: string) => short(fingerprint, 8);

/** Stands in for the hash of a turn that has no calls. */
export const NO_CALLS = '-';

/** A record's partition and offset. The fact's name says which topic it is on. */
export const toPointer = ({ partition, offset }: Omit<Position, 'topic'>) =>
  `${toBase36(partition)}.${toBase36(offset)}`;

export function fromPointer(topic: string, pointer: string): Position {
  const [partition = 0, offset = 0] = pointer.split('.').map(fromBase36);
  return { topic, partition, offset };
}

export type Facts = Record<string, string | undefined>;

/**
 * One line that adds facts to a digest. The digest is kept for a dedupe window after the latest such time. `charges`
 * are facts that are text already: their names differ for each customer, and V8 is slow to make objects with new names.
 */
export function update(name: string, timeMs: number, facts: Facts = {}, charges = ''): string {
  let line = `${name} ${toBase36(Math.ceil(timeMs / 1000))}`;
  for (const fact in facts) if (facts[fact] !== undefined) line += ` ${fact}=${facts[fact]}`;
  return `${line}${charges}\n`;
}

export function parseFacts(digest: string | null | undefined): Facts {
  // Without a prototype, V8 makes a plain table, and not a new hidden class for each name that it has not seen.
  const facts = Object.create(null) as Facts;
  for (const fact of digest?.split(' ').slice(1) ?? []) {
    const equals = fact.indexOf('=');
    facts[fact.slice(0, equals)] = fact.slice(equals + 1);
  }
  return facts;
}
