import type { Shape } from '../../src/core/schema/shape.ts';
import { cellReader, typesOf, type Dialect } from './cells.ts';
import { arrayForms, elementOf, fieldOf, fold, memberOf, namesOf, requiredOf, type Field } from './fields.ts';
import { BadCell, Unreadable, type Rows } from './rows.ts';

interface Column {
  index: number;
  /** The steps that lead from the value being built to this column's value. */
  path: Field['path'];
}

/** A value to build: its schema, its columns, and its place in the item. */
interface Target {
  shape: Shape;
  columns: Column[];
  at: Field['path'];
}

interface Table extends Dialect {
  headerLine: number;
}

interface Builder {
  /** Builds the value from a row, or returns `undefined` if all of the value's cells are empty. */
  read(cells: string[]): unknown;
  /** Returns the value to use when the cells are empty but the schema requires a value. */
  empty(): unknown;
}

function emptyOf(shape: Shape): unknown {
  const types = typesOf(shape);
  return types.includes('null') ? null : types.includes('string') ? '' : types.includes('array') ? [] : undefined;
}

function builderOf(target: Target, table: Table): Builder {
  const { shape, columns, at } = target;
  const whole = columns.filter(({ path }) => path.length === 0);
  const isArray = arrayForms(shape).length > 0;
  if (whole.length === 0) {
    const hasIndexes = columns.every(({ path }) => typeof path[0] === 'number');
    return hasIndexes ? arrayBuilder(target, table) : objectBuilder(target, table);
  }
  if (columns.length === 1) return cellBuilder(target, table);
  // Some programs, such as Jira, export a list as several columns with one heading.
  if (isArray && whole.length === columns.length) {
    return arrayBuilder({ ...target, columns: columns.map(({ index }, place) => ({ index, path: [place] })) }, table);
  }
  const places = columns.map(({ index }) => index + 1).join(' and ');
  throw new Unreadable(table.headerLine, `columns ${places} both hold ${at.join('.')}. Remove or rename one`);
}

function memberBuilder({ columns, at }: Target, step: string | number, shape: Shape, table: Table): Builder {
  const own = columns.filter(({ path }) => path[0] === step).map((each) => ({ ...each, path: each.path.slice(1) }));
  return builderOf({ shape, columns: own, at: [...at, step] }, table);
}

function cellBuilder({ shape, columns, at }: Target, table: Table): Builder {
  const [{ index }] = columns as [Column];
  const readWhole = cellReader(shape, table);
  const isList = typesOf(shape).every((type) => type === 'array' || type === 'null');
  const readElement = isList && arrayForms(shape).length > 0 ? cellReader(elementOf(shape, 0), table) : undefined;
  function read(cell: string): unknown {
    const value = readWhole(cell);
    // A list that has one element has one column. A cell that could itself be a list is not guessed at.
    if (!readElement || !(value instanceof BadCell) || /^[[{]|[,;|\n]/.test(cell)) return value;
    const element = readElement(cell);
    return element instanceof BadCell ? element : [element];
  }
  return {
    read(cells) {
      const value = cells[index] ? read(cells[index]) : undefined;
      return value instanceof BadCell ? new BadCell(`${at.join('.')} ${value.problem}`, value.mayClear) : value;
    },
    empty: () => emptyOf(shape),
  };
}

function arrayBuilder(target: Target, table: Table): Builder {
  const { shape, columns, at } = target;
  const indexes = [...new Set(columns.map(({ path }) => path[0] as number))].sort((a, b) => a - b);
  const elements = indexes.map((index, place) => memberBuilder(target, index, elementOf(shape, place), table));
  const isTuple = arrayForms(shape).some(({ positions }) => positions > 0);
  return {
    read(cells) {
      const values = elements.map((element) => element.read(cells));
      const given = values.filter((value) => value !== undefined);
      if (isTuple && values.slice(0, given.length).includes(undefined)) {
        return new BadCell(`${at.join('.')} has an empty cell before a full one, which would move it. Fill it in`);
      }
      return given.find((value) => value instanceof BadCell) ?? (given.length > 0 ? given : undefined);
    },
    empty: () => emptyOf(shape),
  };
}

/** Builds an object with its properties in the schema's order, so that reordering the columns gives the same item. */
function objectBuilder(target: Target, table: Table): Builder {
  const { shape, columns } = target;
  const [required, given] = [requiredOf(shape), columns.map(({ path }) => String(path[0]))];
  const members = [...new Set([...namesOf(shape), ...given])]
    .filter((name) => given.includes(name))
    .map((name) => {
      const builder = memberBuilder(target, name, memberOf(shape, name), table);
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
export function rowReader(shape: Shape, headings: string[], table: Table) {
  const { labels, onNote, headerLine } = table;
  const labelsAt = labels?.map((label) => {
    const index = headings.findIndex((heading) => fold(heading) === fold(label));
    if (index >= 0) return index;
    throw new Unreadable(headerLine, `the header has no column ${label}. Give the column that holds the labels`);
  });
  const columns: Column[] = [];
  const unused: string[] = [];
  for (const [index, heading] of headings.entries()) {
    if (!heading || labels?.some((label) => fold(label) === fold(heading))) continue;
    const field = fieldOf(shape, heading);
    if (field) columns.push({ index, path: field.path });
    else unused.push(heading);
  }
  if (unused.length > 0) onNote?.(`Columns left out, as the item schema has no such field: ${unused.join(', ')}.`);
  const item = objectBuilder({ shape, columns, at: [] }, table);

  return (cells: string[], line: number): Rows[number] => {
    const value = item.read(cells) ?? item.empty();
    if (value instanceof BadCell) return { line, problem: value.problem, mayClear: value.mayClear };
    return { line, value, labels: labelsAt?.map((index) => cells[index] || undefined) };
  };
}
