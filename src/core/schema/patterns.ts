/*
 * JSON Schema patterns are ECMAScript with the `u` flag, but many are copied from Python, Java, Ruby or PHP. Without
 * the flag JavaScript would compile nearly all of those, and read `\Z` as the letter Z. So the flag is always set,
 * syntax that has one meaning everywhere is translated, and the rest is refused.
 */

export interface Pattern {
  /** ECMAScript that is valid with the `u` flag. */
  source: string;
  flags: string;
}

/** The message completes the sentence "The pattern …". */
class UnclearPattern extends Error {}

const ESCAPE = String.raw`\\(?:[pPux]\{[^}]*\}|[pP][A-Z]|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|u\w{4}|.)`;
const IN_CLASS = new RegExp(`${ESCAPE}|&&|.`, 'gsu');
const TOKEN = new RegExp(String.raw`${ESCAPE}|\[(?:\\.|[^\]\\])*\]|\(\?P(?:<|=\w+\))|\{(?:\d+,?\d*|,\d+)\}|.`, 'gsu');

/** Java and POSIX limit these classes to ASCII, and Ruby does not, so they cannot be translated. */
const NAMED_CLASSES: Record<string, string> = {
  alnum: '[A-Za-z0-9] or [\\p{L}\\p{Nd}]',
  alpha: '[A-Za-z] or \\p{L}',
  lower: '[a-z] or \\p{Ll}',
  upper: '[A-Z] or \\p{Lu}',
  digit: '[0-9] or \\p{Nd}',
  xdigit: '[0-9A-Fa-f]',
};

/** Throws unless `patternProblem` has passed the pattern. */
export function compilePattern(written: string): RegExp {
  const { source, flags } = translatePattern(written);
  return new RegExp(source, flags);
}

/** Says why a pattern cannot be used, in words that follow "the pattern". */
export function patternProblem(written: string): string | undefined {
  try {
    compilePattern(written);
    return undefined;
  } catch (error) {
    if (error instanceof UnclearPattern) return error.message;
    // The engine's message begins by quoting the pattern, which may hold an identifier that must not reach a log.
    const reason = (error as Error).message.split(': ').at(-1)?.toLowerCase();
    return `is not a valid ECMAScript regular expression (${reason}): rewrite it in that dialect`;
  }
}

/** A RegExp with flags is run as it is. Without `u` or `v`, JavaScript reads other dialects' escapes as letters. */
export function regExpProblem({ source, flags }: Pattern): string | undefined {
  const misread = /[uv]/.test(flags)
    ? undefined
    : source.match(/\\./gs)?.find((escape) => /[AZzpPhHRQEG]/.test(escape));
  return misread && `has ${misread}, which JavaScript reads as a plain letter: use ^ and $, and add the u flag for \\p`;
}

export function translatePattern(written: string): Pattern {
  if (/^\/\^.*\/[a-z]*$|^\/.*[^\\]\$\/[a-z]*$/s.test(written)) {
    throw new UnclearPattern('is wrapped in slashes, so nothing would match it: remove them');
  }
  const [inline = '', letters = ''] = /^\(\?([is]+)\)/.exec(written) ?? [];
  const flags = `${letters}u`;
  const body = written.slice(inline.length);
  let mayBeInClass = false;
  const translated = body.replace(TOKEN, (token) => {
    if (token.length > 1 && token.startsWith('[')) {
      mayBeInClass ||= /^\[\^?\]$|^\[(?:\\.|[^\\])*\[/s.test(token);
      return translateClass(token);
    }
    // Other dialects nest classes, and read a leading `]` as a member. JavaScript has closed the class by now.
    if (token === ']' && mayBeInClass) {
      throw new UnclearPattern(
        'has a bracket inside a class, which dialects read differently: escape it, or join the classes',
      );
    }
    return translateToken(token);
  });
  return { source: translated, flags };
}

function translateToken(token: string): string {
  if (token === '\\A') return '^';
  if (token === '\\Z' || token === '\\z') return '$';
  if (token === '(?P<') return '(?<';
  if (token.startsWith('(?P=')) return `\\k<${token.slice(4, -1)}>`;
  if (token.startsWith('{,')) return `{0${token.slice(1)}`;
  if (token === '{' || token === '}' || token === ']') return `\\${token}`;
  return token === '\\-' ? '-' : translateEscape(token);
}

function translateClass(token: string): string {
  const posix = /\[:\^?([a-z]+):\]$/.exec(token);
  if (posix) refuseNamedClass(posix[0], posix[1] as string);
  const members = token.slice(1, -1).match(IN_CLASS) ?? [];
  const isSet = (member = '') => /^\\[dswp]/i.test(member);
  const translated = members.map((member, at) => {
    if (member === '&&')
      throw new UnclearPattern('has && in a class, which JavaScript does not intersect: list the characters');
    // In `[\w-.]` the hyphen cannot make a range, so it stands for itself.
    const isInner = at > Number(members[0] === '^') && at < members.length - 1;
    if (member === '-' && isInner && (isSet(members[at - 1]) || isSet(members[at + 1]))) return '\\-';
    return translateEscape(member);
  });
  return `[${translated.join('')}]`;
}

function translateEscape(token: string): string {
  if (!token.startsWith('\\')) return token;
  const named = /^\\[pP]\{(Alnum|Alpha|Lower|Upper|X?Digit|Punct|Graph|Print|Blank|Cntrl|Space)\}$/.exec(token);
  if (named) refuseNamedClass(token, (named[1] as string).toLowerCase());
  if (/^\\ud[89a-f]\w\w$/i.test(token)) {
    throw new UnclearPattern('has half of a surrogate pair, and text is matched by whole characters: use \\u{…}');
  }
  if (/^\\[pP][A-Z]$/.test(token)) return `${token.slice(0, 2)}{${token.slice(2)}}`;
  if (token.startsWith('\\x{')) return `\\u${token.slice(2)}`;
  // Every dialect reads escaped punctuation as itself, but the `u` flag allows the escape only where it is needed.
  return /^\\[^A-Za-z\d^$\\.*+?()[\]{}|/-]$/u.test(token) ? token.slice(1) : token;
}

function refuseNamedClass(written: string, name: string): never {
  const instead = Object.hasOwn(NAMED_CLASSES, name) ? `use ${NAMED_CLASSES[name]}` : 'list its characters';
  throw new UnclearPattern(`has ${written}, whose meaning differs between languages: ${instead}`);
}

/** The only texts that a pattern such as `^(gbp|eur)$` matches. Gives `undefined` for any other kind of pattern. */
export function textsOfPattern(pattern: string): string[] | undefined {
  const [, several, one] = /^\^(?:\((?:\?:)?([\w -]+(?:\|[\w -]+)*)\)|([\w -]+))\$$/.exec(pattern) ?? [];
  return (several ?? one)?.split('|');
}
