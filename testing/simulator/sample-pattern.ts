import type { AST } from '@eslint-community/regexpp';
import type { Random } from './random.ts';
import { compilePattern, parsePattern } from './regex-subset.ts';

type Writer = (random: Random, spread: number) => string;

const PLAIN = Array.from('abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789');
const OTHERS = Array.from(' !"#$%&\'()*+,-./:;<=>?@[\\]^_`{|}~\t\néΩя中');

/** Returns a generator of text that matches, with up to `spread` extra repeats a quantifier. It ignores assertions. */
export function patternWriter(pattern: string): Writer {
  const tree = parsePattern(pattern);
  return tree ? writerOf(tree) : () => '';
}

function writerOf(node: AST.Pattern | AST.Element): Writer {
  switch (node.type) {
    case 'Pattern':
    case 'Group':
    case 'CapturingGroup': {
      const alternatives = node.alternatives.map(({ elements }) => elements.map(writerOf));
      return (random, spread) =>
        random
          .pick(alternatives)
          .map((write) => write(random, spread))
          .join('');
    }
    case 'Quantifier': {
      const write = writerOf(node.element);
      return (random, spread) => {
        const length = random.between(node.min, Math.min(node.max, node.min + spread));
        return Array.from({ length }, () => write(random, spread)).join('');
      };
    }
    case 'Character':
      return () => String.fromCodePoint(node.value);
    case 'CharacterSet':
    case 'CharacterClass': {
      const members = membersOf(node);
      return (random) => random.pick(members) ?? '';
    }
    default:
      return () => '';
  }
}

function membersOf(node: AST.CharacterSet | AST.CharacterClass): string[] {
  const test = compilePattern(node.raw)!;
  const named = (node.type === 'CharacterClass' ? node.elements : []).flatMap((element) => {
    const first = element.type === 'CharacterClassRange' ? element.min : element;
    return first.type === 'Character' ? [String.fromCodePoint(first.value)] : [];
  });
  const plain = PLAIN.filter((each) => test.test(each));
  return plain.length > 0 ? plain : [...named, ...OTHERS].filter((each) => test.test(each));
}
