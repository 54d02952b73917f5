import type { Shape } from '../../src/core/schema/shape.ts';
import { allowsNothing } from '../../src/core/schema/tree.ts';

export interface Field {
  /** The names of properties, and the indexes of elements. */
  path: (string | number)[];
  shape: Shape;
  /** This is false if the schema allows the name without listing it, as `Type.Record` does. */
  declared: boolean;
}

/** Normalises a name, so that `Ticket ID`, `ticket_id` and `ticketId` compare as equal. */
export const fold = (name: string) =>
  name
    .normalize('NFKC')
    .toLowerCase()
    .replaceAll(/[\s_\p{Pd}\p{Cf}]/gu, '');

const objectForms = (shape: Shape) => shape.filter(({ types }) => types?.includes('object') ?? true);

export const namesOf = (shape: Shape) => [...new Set(objectForms(shape).flatMap(({ names }) => [...names]))];

export function requiredOf(shape: Shape): string[] {
  const [first, ...others] = objectForms(shape);
  return (first?.required ?? []).filter((name) => others.every(({ required }) => required.includes(name)));
}

/** Returns a property's shape. If some branches of a union list the property, the other branches are ignored. */
export function memberOf(shape: Shape, name: string): Shape {
  const listing = objectForms(shape).filter(({ names }) => names.has(name));
  return (listing.length > 0 ? listing : objectForms(shape)).flatMap((form) => form.property(name));
}

export const arrayForms = (shape: Shape) => shape.filter(({ types }) => types?.includes('array'));

export const elementOf = (shape: Shape, index: number): Shape =>
  arrayForms(shape).flatMap((form) => form.element(index));

/** Whether the schema expects unlisted names, as a record does. Merely not forbidding them is not enough. */
function invitesOtherNames(shape: Shape): boolean {
  return objectForms(shape).some(
    ({ names, parts }) =>
      names.size === 0 ||
      parts.some(({ patternProperties, additionalProperties: others }) =>
        Boolean(patternProperties ?? (others && !allowsNothing(others))),
      ),
  );
}

/** Finds the field that a column's heading names. A heading such as `customer.name` or `tags[0]` names a nested one. */
export function fieldOf(shape: Shape, heading: string): Field | undefined {
  const names = namesOf(shape);
  const listed = (text: string) => {
    const alike = names.filter((name) => fold(name) === fold(text));
    return alike.length === 1 ? alike[0] : alike.find((name) => name === text);
  };
  const whole = listed(heading);
  if (whole !== undefined) return { path: [whole], shape: memberOf(shape, whole), declared: true };

  const [first = '', ...rest] = heading.replaceAll(/\[(\d+)\]/g, '.$1').split('.');
  const isIndex = /^\d{1,4}$/.test(first) && arrayForms(shape).length > 0;
  const parent = isIndex ? Number(first) : rest.length > 0 ? listed(first) : undefined;
  if (parent !== undefined) {
    const member = typeof parent === 'number' ? elementOf(shape, parent) : memberOf(shape, parent);
    const inner = rest.length > 0 ? fieldOf(member, rest.join('.').trim()) : { path: [], shape: member };
    return inner && { ...inner, path: [parent, ...inner.path], declared: true };
  }
  const other = heading && heading !== '__proto__' && invitesOtherNames(shape) ? memberOf(shape, heading) : [];
  return other.length > 0 ? { path: [heading], shape: other, declared: false } : undefined;
}
