import { createRequire } from 'node:module';
import { compilePattern } from './strings.ts';

const require = createRequire(import.meta.url);

/** The API takes "small" counts in `{n,m}` and gives no figure. This one still covers a SHA-256 in hexadecimal. */
const MAX_REPEAT = 64;
/** Its documentation has none of these: Unicode escapes and properties, named groups and inline flags. */
const UNDOCUMENTED = /\\[pPuck]|\(\?[^:]/;

/** Whether the API can compile a pattern. When in doubt it is withheld, which costs only the guidance. */
export function isWirePattern(pattern: string): boolean {
  if (UNDOCUMENTED.test(pattern)) return false;
  const { parseRegExpLiteral, visitRegExpAST } =
    require('@eslint-community/regexpp') as typeof import('@eslint-community/regexpp');
  let supported = true;
  visitRegExpAST(parseRegExpLiteral(compilePattern(pattern)), {
    onBackreferenceEnter: () => (supported = false),
    onAssertionEnter: ({ kind }) => (supported &&= kind === 'start' || kind === 'end'),
    onQuantifierEnter: ({ min, max }) => (supported &&= (max === Infinity ? min : max) <= MAX_REPEAT),
    onCharacterClassRangeEnter: ({ min, max }) => (supported &&= max.value - min.value <= 0xff),
  });
  return supported;
}
