import { canonicalJson } from '../json.ts';
import type { Engine } from './engine.ts';
import { isWithin, pointer, typeOf, type JsonType } from './keywords.ts';
import type { Rule } from './rules.ts';
import type { Form, Shape } from './shape.ts';
import type { Node, Problem } from './tree.ts';
import { demand, shorten } from './words.ts';

/** A form narrowed to a single type, because a schema that is sent to the API has one type in each branch. */
export interface Variant {
  form: Form;
  type: JsonType | undefined;
  /** The form's enum values that have this type and pass its rules. */
  values: unknown[] | undefined;
  rules: Rule[];
}

/** The variants that some value can fit and, if there are none, the reason. */
export interface Possible {
  variants: Variant[];
  impossible?: Problem;
}

const RANGES = [
  ['minLength', 'maxLength'],
  ['minItems', 'maxItems'],
  ['minProperties', 'maxProperties'],
];

/** Finds schemas that no value can fit. It misses contradictions in patterns, `not` and `if`, which fail at the gate. */
export function possibilities(engine: Engine): (shape: Shape) => Possible {
  const known = new Map<Shape, Possible>();

  function ofShape(shape: Shape): Possible {
    let possible = known.get(shape);
    if (possible) return possible;
    known.set(shape, { variants: [] }); // This placeholder ends recursion, which wire.ts reports separately.
    const judged = shape.flatMap((form) => (form.types ?? [undefined]).map((type) => judge(form, type)));
    const variants = judged.filter((one) => 'form' in one);
    const fallback = here(shape.length > 0 ? 'its schemas ask for different types' : 'its schema forbids it');
    possible =
      variants.length > 0 ? { variants } : { variants, impossible: judged.find((one) => 'path' in one) ?? fallback };
    known.set(shape, possible);
    return possible;
  }

  function judge(form: Form, type: JsonType | undefined): Variant | Problem {
    // A closed object can have only its listed names. If they all pass `propertyNames`, that rule is left with no work.
    const isMet = ({ keyword, probe }: Rule) =>
      keyword === 'propertyNames' &&
      !form.takesOtherNames &&
      [...form.names].every((name) => engine(probe, { [name]: null }));
    const rules = form.rules.filter((rule) => (!rule.on || isWithin(type, rule.on)) && !isMet(rule));
    const values = (form.values ?? (type === 'null' ? [null] : undefined))?.filter(
      (value) => type && isWithin(typeOf(value), type) && rules.every(({ probe }) => engine(probe, value)),
    );
    if (values?.length === 0) {
      const listed = canonicalJson(form.parts.find((part) => part.values)?.values ?? [null]);
      const mend = type === 'array' ? '; to limit its elements, move the enum into items' : '';
      return here(`nothing in ${shorten(listed, 80)} is of type ${type} and fits its other keywords${mend}`);
    }
    const flaw = type === 'object' ? inObject(form) : type === 'array' ? inArray(form, rules) : undefined;
    return inBounds(rules, type) ?? flaw ?? { form, type, values, rules };
  }

  function inObject(form: Form): Problem | undefined {
    for (const name of form.required) {
      if (!form.names.has(name) && form.property(name).length === 0) {
        return { path: pointer('', name), message: 'it is required but not among the properties' };
      }
      const { impossible } = ofShape(form.property(name));
      if (impossible) return { ...impossible, path: pointer('', name) + impossible.path };
    }
    return undefined;
  }

  function inArray(form: Form, rules: Rule[]): Problem | undefined {
    const least = Math.max(0, ...rules.flatMap(({ keyword, limit }) => (keyword === 'minItems' ? Number(limit) : [])));
    for (let index = 0; index < Math.min(least, form.positions + 1); index++) {
      const { impossible } = ofShape(form.element(index));
      if (impossible) return { ...impossible, path: `/*${impossible.path}` };
    }
    return undefined;
  }

  return ofShape;
}

function here(message: string): Problem {
  return { path: '', message };
}

function inBounds(rules: Rule[], type: JsonType | undefined): Problem | undefined {
  for (const low of rules) {
    const high = rules.find((rule) => excludes(low, rule, type));
    if (high) return here(`it must ${demand(low)} and ${demand(high)}`);
  }
  return undefined;
}

function excludes(low: Rule, high: Rule, type: JsonType | undefined): boolean {
  const isRange = RANGES.some(([min, max]) => low.keyword === min && high.keyword === max);
  if (!isRange && !(/minimum/i.test(low.keyword) && /maximum/i.test(high.keyword))) return false;
  const [from, to] = [low.limit as number | bigint, high.limit as number | bigint];
  const [above, below] = [low.keyword === 'exclusiveMinimum', high.keyword === 'exclusiveMaximum'];
  if (type !== 'integer') return above || below ? from >= to : from > to;
  const whole = (limit: number | bigint, round: (number: number) => number) =>
    typeof limit === 'bigint' ? limit : BigInt(round(limit));
  const first = above ? whole(from, Math.floor) + 1n : whole(from, Math.ceil);
  return first > (below ? whole(to, Math.ceil) - 1n : whole(to, Math.floor));
}

/** Whether an object that has only the offered properties can still meet the demands for properties to be there. */
export function canMakeDoWith({ parts, required }: Form, offered: ReadonlySet<string>): boolean {
  const hasAll = (names: readonly string[] = []) => names.every((name) => offered.has(name));
  const hasSomeBranch = (branches?: Node[]) => branches?.some((branch) => hasAll(branch.required)) ?? true;
  return (
    hasAll(required) &&
    parts.every(({ source, anyOf, oneOf }) => {
      const dependents = Object.entries((source.dependentRequired ?? {}) as Record<string, string[]>);
      return (
        offered.size >= Number(source.minProperties ?? 0) &&
        hasSomeBranch(anyOf) &&
        hasSomeBranch(oneOf) &&
        dependents.every(([name, needs]) => !required.includes(name) || hasAll(needs))
      );
    })
  );
}
