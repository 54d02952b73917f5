import { createHash } from 'node:crypto';

export type Random = ReturnType<typeof seeded>;

/** Each name gives a stream of its own, so that one part's draws do not shift another's. */
export function seeded(...name: (string | number)[]) {
  let draws = 0;
  const next = () =>
    createHash('sha256')
      .update(`${name.join('/')}/${draws++}`)
      .digest()
      .readUInt32BE() /
    2 ** 32;
  return {
    next,
    between: (least: number, most: number) => least + Math.floor(next() * (most - least + 1)),
    pick: <T>(options: readonly T[]) => options[Math.floor(next() * options.length)] as T,
    shuffled: <T>(options: readonly T[]) =>
      options
        .map((option) => ({ option, rank: next() }))
        .sort((a, b) => a.rank - b.rank)
        .map(({ option }) => option),
  };
}
