import { stringifyJson } from '../json.ts';
import { admits } from './alternatives.ts';
import { engineFor } from './engine.ts';
import { isScalar, pointer, typeOf, type Plain } from './keywords.ts';
import type { Rule } from './rules.ts';
import { shapeOf, type Form, type Shape } from './shape.ts';
import { allowsAnything, readTree, type KeywordAt, type Node, type Problem } from './tree.ts';
import { canMakeDoWith, possibilities, type Possible, type Variant } from './variants.ts';
import { wirePattern } from './wire-pattern.ts';
import { demand } from './words.ts';

/** A schema as it is sent to the API. Paths are JSON Pointers into the answer, with `*` for any element. */
export interface Wire {
  /** This must not be sent if there are problems. */
  schema: Record<string, unknown>;
  problems: Problem[];
  /** Keywords that the gate enforces and the API cannot. */
  localOnly: KeywordAt[];
  /** The rules that are sent as words in a description, with their limits. */
  worded: Worded[];
  /** Keywords with no effect anywhere: unknown ones, and `additionalProperties: true`. */
  ignored: KeywordAt[];
  /** The parts of a tool's input that the API cannot express and a call can do without. They are not sent. */
  withheld: Withheld[];
  /** The numbers of optional properties and of unions, counted as the API counts them towards its limits. */
  optionals: number;
  unions: number;
}

export type WireUse = 'decision' | 'input';

interface Withheld extends Problem {
  part: 'property' | 'branch';
}

type Worded = KeywordAt & Pick<Rule, 'limit'>;

const FORMATS = new Set(['date-time', 'time', 'date', 'duration', 'email', 'hostname', 'uri', 'ipv4', 'ipv6', 'uuid']);
/** References are inlined, which can double a schema's size at each level of nesting, so the size is capped. */
const MAX_PLACES = 5000;

const PROBLEMS = {
  untyped: 'it may be any value, and the API needs a type: give it one, or take JSON text in a string',
  recursive:
    'it contains itself, and the API takes no recursion: nest it to a fixed depth, or use a flat list with ids',
  map: 'it is an open map, and the API takes only closed objects: list its properties, or use an array of { key, value }',
  blank: 'it lists no properties, so only {} could be sent: list them, or confirm it with additionalProperties: false',
  values: 'its enum or const holds an object or an array, and the API takes only scalars: describe the structure',
  name: 'at the top of an input, the API takes 1 to 64 letters, digits, "_", "." and "-" as a name: rename it',
};
/** These are limits of the API. Any other problem is a fault of the schema, which withholding a part must not hide. */
const INEXPRESSIBLE = new Set(Object.values(PROBLEMS));
const TOO_LARGE = `it has over ${MAX_PLACES} parts once its references and unions are written out: simplify it or split it`;
const INPUT_NAME = /^[a-zA-Z0-9_.-]{1,64}$/;

/**
 * The schema in the subset that structured outputs and strict tools accept. It allows every answer that the gate allows,
 * apart from what is withheld from a tool's input. A union at the root stays an `anyOf`, unless the root says
 * `type: 'object'` as a tool's input must: its branches are then merged into one object.
 */
export function toWire(schema: object, use: WireUse = 'decision'): Wire {
  const { root, problems, ignored } = readTree(schema);
  const writer = new Writer(possibilities(engineFor(schema)), use === 'input');
  const wire = problems.length > 0 ? {} : writeRoot(writer, root, use);
  return {
    schema: wire,
    problems: distinct([...problems, ...writer.problems]),
    localOnly: distinct(writer.localOnly),
    worded: distinct(writer.worded),
    ignored: distinct([...ignored, ...writer.ignored]),
    withheld: distinct(writer.withheld),
    ...countParameters(wire),
  };
}

/** Zod and others write a union of objects with no `type` beside it, so an input's branches are looked at too. */
function writeRoot(writer: Writer, root: Node, use: WireUse): Plain {
  const shape = shapeOf(root, true);
  const isObjects = use === 'input' && shape.every(({ types }) => types?.join() === 'object');
  return writer.write([shape], '', isObjects || root.type?.join() === 'object');
}

interface Draft {
  schema: Plain;
  /** Why the API cannot take it. It is empty if the part can be sent, or must be refused whatever is around it. */
  obstacles: Problem[];
}

class Writer {
  readonly problems: Problem[] = [];
  readonly localOnly: KeywordAt[] = [];
  readonly worded: Worded[] = [];
  readonly ignored: KeywordAt[] = [];
  readonly withheld: Withheld[] = [];
  readonly #isInput: boolean;
  readonly #possible: (shape: Shape) => Possible;
  readonly #enclosing = new Set<string>();
  #places = 0;

  constructor(possible: (shape: Shape) => Possible, isInput: boolean) {
    this.#possible = possible;
    this.#isInput = isInput;
  }

  /** Writes a schema that allows a value of any of these shapes. */
  write(shapes: Shape[], path: string, asOneObject = false): Plain {
    const possible = [...new Set(shapes)].map(this.#possible);
    const variants = possible.flatMap((one) => one.variants);
    if ((this.#places += variants.length) > MAX_PLACES) return this.#refuse('', TOO_LARGE);
    const [first] = variants;
    if (!first) {
      const reason = possible.find(({ impossible }) => impossible)?.impossible;
      if (!reason) return this.#refuse(path, PROBLEMS.recursive);
      return this.#refuse(path + reason.path, `no value can fit, as ${reason.message}: correct the schema`);
    }

    // Descriptions that all the variants share are written once, on the union, instead of on each branch.
    const shared = first.form.parts.filter((part) => variants.every(({ form }) => form.parts.includes(part)));
    if (asOneObject && variants.length > 1) return annotate(this.#writeMerged(variants, path), shared, variants);
    const drafts = variants.map((variant) => {
      const own = variant.form.parts.filter((part) => !shared.includes(part));
      return { variant, ...this.#draft(() => annotate(this.#writeVariant(variant, path), own, [variant])) };
    });
    const sent = drafts.filter(({ obstacles }) => obstacles.length === 0);
    for (const draft of drafts) this.#record(draft, sent.length > 0 && 'branch', path);
    const anyOf = joinEnums(distinct(sent.map(({ schema }) => schema)));
    const offered = sent.map(({ variant }) => variant);
    return annotate(anyOf.length === 1 ? (anyOf[0] as Plain) : { anyOf }, shared, offered);
  }

  /** Writes a part that an input might do without. If the API cannot express it, what was noted of it is taken back. */
  #draft(write: () => Plain): Draft {
    const lists = [this.problems, this.localOnly, this.worded, this.ignored, this.withheld];
    const lengths = lists.map((list) => list.length);
    const schema = write();
    const obstacles = this.problems.slice(lengths[0]);
    const isWithholdable = this.#isInput && obstacles.every(({ message }) => INEXPRESSIBLE.has(message));
    if (!isWithholdable || obstacles.length === 0) return { schema, obstacles: [] };
    for (const [index, list] of lists.entries()) list.length = lengths[index] as number;
    return { schema, obstacles };
  }

  /** Records that a draft is withheld as this part, or else that its obstacles stand. */
  #record({ obstacles }: Draft, part: Withheld['part'] | false, path: string): void {
    const [first] = obstacles;
    if (!part) this.problems.push(...obstacles);
    else if (first)
      this.withheld.push({ part, path, message: `${first.path === path ? '' : `at ${first.path} `}${first.message}` });
  }

  #writeVariant({ form, type, values, rules }: Variant, path: string): Plain {
    if (!type) return this.#refuse(path, PROBLEMS.untyped);
    if (type === 'null') return { type };
    if (values) {
      if (!values.every(isScalar)) return this.#refuse(path, PROBLEMS.values);
      return literals(type, values);
    }

    const schema: Plain = { type };
    const sentences: string[] = [];
    if (type === 'object') Object.assign(schema, this.#writeProperties([form], path));
    if (type === 'array') schema.items = this.#writeItems(form, rules, path, sentences);
    for (const rule of rules) {
      if (carry(rule, schema)) continue;
      this.localOnly.push({ path, keyword: rule.keyword });
      // Only the rule that `oneOf` branches exclude each other has no limit. Describing it would not help the model.
      if (rule.limit !== undefined) sentences.push(`Must ${this.#word(rule, path)}.`);
    }
    return sentences.length > 0 ? { ...schema, description: [...new Set(sentences)].join(' ') } : schema;
  }

  #writeProperties(forms: Form[], path: string): Plain {
    if (forms.some((form) => form.takesOtherNames)) return this.#refuse(path, PROBLEMS.map);
    if (path !== '' && forms.every(isBlank)) return this.#refuse(path, PROBLEMS.blank);
    if (forms.some(({ parts }) => parts.some(({ additionalProperties: others }) => others && allowsAnything(others)))) {
      this.ignored.push({ path, keyword: 'additionalProperties' });
    }
    const shapesOf = (name: string) => forms.map((form) => form.property(name)).filter((shape) => shape.length > 0);
    const names = [...new Set(forms.flatMap((form) => [...form.names]))].filter((name) => shapesOf(name).length > 0);
    const required = names.filter((name) => forms.every((form) => form.required.includes(name)));
    // Required properties come first, because the API may lose an optional property that comes before a required one.
    const ordered = [...new Set([...required, ...names])];
    const writeProperty = (name: string) =>
      this.#isInput && path === '' && !INPUT_NAME.test(name)
        ? this.#refuse(pointer(path, name), PROBLEMS.name)
        : this.write(shapesOf(name), pointer(path, name));
    return this.#inside(forms, path, () => {
      const drafts = ordered.map((name) => ({ name, ...this.#draft(() => writeProperty(name)) }));
      const sent = drafts.filter(({ obstacles }) => obstacles.length === 0);
      const offered = new Set(sent.map(({ name }) => name));
      const isEnough = sent.length === drafts.length || forms.some((form) => canMakeDoWith(form, offered));
      // If the object cannot do without them, the required properties are the ones to mend first.
      const missing = required.filter((name) => !offered.has(name));
      for (const draft of drafts) {
        const isToBlame = !isEnough && (missing.length === 0 || missing.includes(draft.name));
        this.#record(draft, !isToBlame && 'property', pointer(path, draft.name));
      }
      const properties = Object.fromEntries(sent.map(({ name, schema }) => [name, schema]));
      return { properties, required, additionalProperties: false };
    });
  }

  #writeMerged(variants: Variant[], path: string): Plain {
    const forms = variants.map(({ form }) => form);
    const merged = this.#writeProperties(forms, path);
    const offered = new Set(Object.keys(merged.properties ?? {}));
    const cases = variants.flatMap(({ form, rules }) => {
      if (!canMakeDoWith(form, offered)) return [];
      const fields = [...form.names].flatMap((name) => {
        const [only, another] = this.#possible(form.property(name)).variants;
        if (!only || !offered.has(name)) return [];
        const fixed = !another && only.values?.length === 1 ? ` = ${stringifyJson(only.values[0])}` : '';
        return `${name}${fixed}${form.required.includes(name) ? '' : ' (optional)'}`;
      });
      const demands = rules
        .filter(({ limit }) => limit !== undefined)
        .map((rule) => `, which must ${this.#word(rule, path)}`);
      this.localOnly.push(...rules.map(({ keyword }) => ({ path, keyword })));
      return `{ ${fields.join(', ')} }${demands.join('')}`;
    });
    if (forms.some(({ parts }) => parts.some((part) => part.anyOf))) this.localOnly.push({ path, keyword: 'anyOf' });
    const description = `Must have the properties of one of these, and no others: ${[...new Set(cases)].join('; ')}.`;
    return { type: 'object', ...merged, description };
  }

  /** The API has no tuples, so each element may match any position's schema, and the description gives the order. */
  #writeItems(form: Form, rules: Rule[], path: string, sentences: string[]): Plain {
    const most = Math.min(...rules.flatMap(({ keyword, limit }) => (keyword === 'maxItems' ? Number(limit) : [])));
    const shapes = Array.from({ length: Math.min(form.positions + 1, most) }, (_, index) => form.element(index));
    const forbidden = shapes.findIndex((shape) => shape.length === 0);
    if (forbidden >= 0) {
      shapes.length = forbidden;
      this.localOnly.push({ path, keyword: 'maxItems' });
      sentences.push(`Must ${demand({ keyword: 'maxItems', limit: forbidden })}.`);
    }
    if (shapes.length === 0) return { type: 'null' };
    return this.#inside([form], path, () => {
      if (form.positions > 0) {
        const order = shapes.map((shape, index) => {
          const element = stringifyJson(this.write([shape], `${path}/*`));
          return index < form.positions ? element : `then any number of ${element}`;
        });
        this.localOnly.push({ path, keyword: 'prefixItems' });
        sentences.push(`Its items are, in order: ${order.join(', ')}.`);
      }
      return this.write(shapes, `${path}/*`);
    });
  }

  #inside(forms: Form[], path: string, write: () => Plain): Plain {
    const key = forms.map(({ structure }) => structure).join(' ');
    if (this.#enclosing.has(key)) return this.#refuse(path, PROBLEMS.recursive);
    this.#enclosing.add(key);
    const written = write();
    this.#enclosing.delete(key);
    return written;
  }

  #word({ keyword, limit }: Rule, path: string): string {
    this.worded.push({ path, keyword, limit });
    return demand({ keyword, limit });
  }

  #refuse(path: string, message: string): Plain {
    this.problems.push({ path, message });
    return {};
  }
}

/** Below the root, an object with an empty list of properties is most often meant as an open map. */
function isBlank({ names, parts }: Form): boolean {
  return names.size === 0 && !parts.some((part) => part.additionalProperties ?? part.unevaluatedProperties);
}

function literals(type: unknown, values: unknown[]): Plain {
  const options = [...new Set(values)];
  return options.length === 1 ? { type, const: options[0] } : { type, enum: options };
}

/** An enum, unlike an `anyOf` of literals, does not count towards the API's limit on unions. */
function joinEnums(branches: Plain[]): Plain[] {
  const isBare = (branch: Plain) => ('enum' in branch || 'const' in branch) && Object.keys(branch).length === 2;
  const bare = branches.filter(isBare);
  const valuesOf = (type: unknown) => bare.flatMap((one) => (one.type === type ? (one.enum ?? one.const) : []));
  const joined = [...new Set(bare.map(({ type }) => type))].map((type) => literals(type, valuesOf(type)));
  return [...joined, ...branches.filter((branch) => !isBare(branch))];
}

/** Puts as much of a rule on the schema as the API takes, and says whether that was all of it. */
function carry({ keyword, limit }: Rule, schema: Plain): boolean {
  if (keyword === 'minLength' || keyword === 'minItems' || keyword === 'minProperties') {
    if (keyword === 'minItems' && limit !== 0) schema.minItems = 1;
    return limit === 0 || limit === schema[keyword];
  }
  if (typeof limit !== 'string') return false;
  const sent = keyword === 'pattern' ? wirePattern(limit) : keyword === 'format' && FORMATS.has(limit) && limit;
  return typeof sent === 'string' && (schema[keyword] ??= sent) === sent;
}

/** Adds the author's description, default and examples. The description goes before the sentences about rules. */
function annotate(schema: Plain, parts: Node[], variants: Variant[]): Plain {
  const sources = parts.map(({ source }) => source);
  const said = (keyword: string) => sources.map((source) => source[keyword]).filter((text) => text !== undefined);
  const descriptions = said('description').filter(Boolean);
  const lines = [descriptions.length > 0 ? descriptions : said('title').slice(0, 1), schema.description].flat();

  const [fallback] = said('default');
  const fits = ({ type, values }: Variant) =>
    type !== undefined && admits([type], typeOf(fallback)) && (values?.includes(fallback) ?? true);
  const sendsDefault = isScalar(fallback) && variants.some(fits);
  // A default that its own schema forbids, often null, would only invite an answer that the gate refuses.
  if (!isScalar(fallback) && variants.some(fits)) lines.push(`Default: ${stringifyJson(fallback)}.`);
  const unchecked = parts.filter(
    ({ source, bounds }) => source.format && !bounds.some(({ keyword }) => keyword === 'format'),
  );
  lines.push(...unchecked.map(({ source }) => `Format: ${stringifyJson(source.format)}.`));
  lines.push(...said('examples').map((examples) => `Examples: ${stringifyJson(examples)}.`));

  const description = [...new Set(lines)].filter((line) => typeof line === 'string' && line !== '').join('\n');
  return { ...schema, ...(description && { description }), ...(sendsDefault && { default: fallback }) };
}

function distinct<Member>(list: Member[]): Member[] {
  return list.length < 2 ? list : [...new Map(list.map((member) => [stringifyJson(member), member])).values()];
}

/** Visits each subschema of a wire schema, which nests only in `properties`, `items` and `anyOf`. */
export function* placesOf(schema: Plain, path = ''): Generator<{ schema: Plain; path: string }> {
  yield { schema, path };
  for (const [name, inner] of Object.entries((schema.properties ?? {}) as Record<string, Plain>)) {
    yield* placesOf(inner, pointer(path, name));
  }
  if (schema.items) yield* placesOf(schema.items as Plain, `${path}/*`);
  for (const branch of (schema.anyOf ?? []) as Plain[]) yield* placesOf(branch, path);
}

/** Counts the optional properties and the unions in a wire schema, both of which the API limits. */
export function countParameters(wire: Plain): { optionals: number; unions: number } {
  const counts = { optionals: 0, unions: 0 };
  for (const { schema } of placesOf(wire)) {
    counts.optionals += Object.keys(schema.properties ?? {}).length - ((schema.required ?? []) as string[]).length;
    if (schema.anyOf) counts.unions++;
  }
  return counts;
}
