import type { Shape } from '../../src/core/schema/shape.ts';
import { BadCell, cellReader, typesOf, type Dialect } from './cells.ts';
import { fieldOf, fold, memberOf, namesOf, requiredOf } from './fields.ts';
import type { Header } from './header.ts';
import { Unreadable, type ReadOptions, type Rows } from './rows.ts';

interface Column {
  index: number;
  /** The property names that lead from the object being built to this column's value. */
  path: string[];
}

interface Builder {
  /** Builds the value from a row, or returns `undefined` if all of the value's cells are empty. */
  read(cells: string[]): unknown;
  /** Returns the value to use when the cells are empty but the schema requires a value. */
  empty(): unknown;
}

function cellBuilder(shape: Shape, index: number, name: string, dialect: Dialect): Builder {
  const read = cellReader(shape, dialect);
  const types = typesOf(shape);
  return {
    read(cells) {
      const value = cells[index] ? read(cells[index]) : undefined;
      return value instanceof BadCell ? new BadCell(`${name} ${value.problem}`) : value;
    },
    empty: () => (types.includes('null') ? null : types.includes('string') ? '' : undefined),
  };
}

/** Builds an object with its properties in the schema's order, so that reordering the columns gives the same item. */
function objectBuilder(shape: Shape, columns: Column[], at: string[], dialect: Dialect, line: number): Builder {
  const required = requiredOf(shape);
  const members = [...new Set([...namesOf(shape), ...columns.map(({ path }) => path[0] as string)])].flatMap((name) => {
    const own = columns.filter(({ path }) => path[0] === name).map((each) => ({ ...each, path: each.path.slice(1) }));
    if (own.length === 0) return [];
    const [member, path] = [memberOf(shape, name), [...at, name]];
    const whole = own.find((column) => column.path.length === 0);
    if (whole && own.length > 1) {
      const places = own.map(({ index }) => index + 1).join(' and ');
      throw new Unreadable(line, `columns ${places} both hold ${path.join('.')}. Remove or rename one`);
    }
    const builder = whole
      ? cellBuilder(member, whole.index, path.join('.'), dialect)
      : objectBuilder(member, own, path, dialect, line);
    return { name, builder, required: required.includes(name) };
  });

  function assemble(values: unknown[]): unknown {
    const object: Record<string, unknown> = {};
    for (const [index, { name, builder, required }] of members.entries()) {
      const value = values[index] === undefined && required ? builder.empty() : values[index];
      if (value instanceof BadCell) return value;
      if (value !== undefined) object[name] = value;
    }
    return object;
  }
  return {
    read(cells) {
      const values = members.map(({ builder }) => builder.read(cells));
      return values.every((value) => value === undefined) ? undefined : assemble(values);
    },
    empty: () => (typesOf(shape).includes('null') ? null : assemble([])),
  };
}

/** Gives the function that turns a row's cells into an item. */
export function rowReader(shape: Shape, { above, headings, delimiter }: Header, options: ReadOptions) {
  const { label, decimal, onNote } = options;
  const headerLine = above.length + 1;
  const labelAt = label === undefined ? -1 : headings.findIndex((heading) => fold(heading) === fold(label));
  if (label !== undefined && labelAt < 0) {
    throw new Unreadable(headerLine, `the header has no column ${label}. Give the column that holds the labels`);
  }
  const columns: Column[] = [];
  const unused: string[] = [];
  for (const [index, heading] of headings.entries()) {
    if (index === labelAt || !heading) continue;
    const field = fieldOf(shape, heading);
    if (field) columns.push({ index, path: field.path });
    else unused.push(heading);
  }
  if (unused.length > 0) onNote?.(`Columns left out, as the item schema has no such field: ${unused.join(', ')}.`);
  const item = objectBuilder(shape, columns, [], { delimiter, decimal }, headerLine);

  return (cells: string[], line: number): Rows[number] => {
    const value = item.read(cells) ?? item.empty();
    if (value instanceof BadCell) return { line, problem: value.problem };
    return { line, value, label: cells[labelAt] || undefined };
  };
}
