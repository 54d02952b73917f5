import { createRequire } from 'node:module';
import { translatePattern } from './patterns.ts';

const require = createRequire(import.meta.url);

/** The API takes "small" counts in `{n,m}` and gives no figure. This one still covers a SHA-256 in hexadecimal. */
const MAX_REPEAT = 64;
/** The API's documentation does not mention Unicode escapes and properties, named groups or inline flags. */
const UNDOCUMENTED = /\\[pPuck]|\(\?[^:]/;

/** A pattern as the API can compile it. A doubtful one gives `undefined`, since the gate still enforces it. */
export function wirePattern(written: string): string | undefined {
  const { source, flags } = translatePattern(written);
  if (flags !== 'u' || UNDOCUMENTED.test(source)) return undefined;
  const { parseRegExpLiteral, visitRegExpAST } =
    require('@eslint-community/regexpp') as typeof import('@eslint-community/regexpp');
  let supported = true;
  visitRegExpAST(parseRegExpLiteral(new RegExp(source, flags)), {
    onBackreferenceEnter: () => (supported = false),
    onAssertionEnter: ({ kind }) => (supported &&= kind === 'start' || kind === 'end'),
    onQuantifierEnter: ({ min, max }) => (supported &&= (max === Infinity ? min : max) <= MAX_REPEAT),
    onCharacterClassRangeEnter: ({ min, max }) => (supported &&= max.value - min.value <= 0xff),
  });
  return supported ? source : undefined;
}
