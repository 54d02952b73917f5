import { type AST, RegExpParser, visitRegExpAST } from '@eslint-community/regexpp';

/** The API takes "small" counts in `{n,m}` and does not say how small. This figure is the simulator's guess. */
const MAX_REPEAT = 100;

/** Undefined if the text is not a regular expression. */
export function compilePattern(pattern: string): RegExp | undefined {
  // Try without the `u` flag too, because Unicode mode refuses harmless escapes such as `\-`.
  for (const flags of ['u', '']) {
    try {
      return new RegExp(pattern, flags);
    } catch {
      continue;
    }
  }
  return undefined;
}

export function parsePattern(pattern: string): AST.Pattern | undefined {
  const compiled = compilePattern(pattern);
  return compiled && new RegExpParser().parsePattern(pattern, 0, pattern.length, { unicode: compiled.unicode });
}

/** Why the API would refuse a `pattern`, if it would. */
export function patternRefusal(pattern: string): string | undefined {
  const tree = parsePattern(pattern);
  if (!tree) return 'Invalid regex in pattern field';
  let feature: string | undefined;
  visitRegExpAST(tree, {
    onBackreferenceEnter() {
      feature ??= 'backreferences';
    },
    onAssertionEnter({ kind }) {
      if (kind === 'word') feature ??= 'word boundaries';
      if (kind === 'lookahead' || kind === 'lookbehind') feature ??= `${kind} assertions`;
    },
    onQuantifierEnter({ min, max }) {
      if ((max === Infinity ? min : max) > MAX_REPEAT) feature ??= 'quantifiers with large ranges';
    },
  });
  return feature && `Unsupported regex feature in pattern field: ${feature}`;
}
