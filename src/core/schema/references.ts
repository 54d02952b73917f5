import { isObject } from '../json.ts';
import { mapSchemas, type Plain } from './keywords.ts';

/** Finds what a `$ref` names inside one document: a pointer, an anchor or an `$id`. Nothing is ever fetched. */
export function resolverFor(root: Plain): (reference: string, from: Plain) => unknown {
  const parents = new Map<Plain, Plain | undefined>();
  const named: Plain[] = [];
  const index = (schema: Plain, parent?: Plain): void => {
    parents.set(schema, parent);
    if (schema.$id !== undefined || schema.$anchor !== undefined) named.push(schema);
    for (const [keyword, value] of Object.entries(schema)) mapSchemas(keyword, value, (child) => index(child, schema));
  };
  const outwards = (schema: Plain | undefined): Plain[] => (schema ? [schema, ...outwards(parents.get(schema))] : []);

  return (reference, from) => {
    if (parents.size === 0) index(root);
    const around = outwards(from);
    // The nearest wins, because two TypeBox modules in one schema may use the same name.
    const nearest = (matches: (schema: Plain) => boolean) => {
      const found = named.filter(matches);
      return around.flatMap((scope) => found.filter((schema) => outwards(schema).includes(scope)))[0];
    };
    const whole = nearest((schema) => schema.$id === reference);
    if (whole) return whole;

    const [id = '', fragment = ''] = reference.split('#');
    if (fragment && !fragment.startsWith('/')) return id ? undefined : nearest((schema) => schema.$anchor === fragment);
    // Every enclosing schema is tried as a last resort, so a schema pasted into another still finds its own `$defs`.
    const bases = id
      ? [nearest((schema) => schema.$id === id)]
      : [...around.filter((schema) => /^[^#]/.test(typeof schema.$id === 'string' ? schema.$id : '')), root, ...around];
    return bases.map((base) => follow(base, fragment)).find((target) => target !== undefined);
  };
}

function follow(base: unknown, fragment: string): unknown {
  let segments: string[];
  try {
    segments = decodeURIComponent(fragment).split('/').slice(1);
  } catch {
    return undefined;
  }
  return segments.reduce((at, segment) => {
    const name = segment.replaceAll('~1', '/').replaceAll('~0', '~');
    return (isObject(at) || Array.isArray(at)) && Object.hasOwn(at, name) ? Reflect.get(at, name) : undefined;
  }, base);
}
