import { isObject, parseJson, valueAt } from '../../../../src/core/json.ts';
import { labelOf, visible } from '../shared/format.ts';

const Nothing = ({ word }: { word: string }) => <i class="muted">{word}</i>;

/** A field's label is its schema's title, or else its name in words. */
function titleOf(schema: unknown, name: string): string {
  const title = valueAt(schema, ['properties', name, 'title']);
  return visible(typeof title === 'string' ? title : labelOf(name));
}

function Value({ value, schema }: { value: unknown; schema: unknown }) {
  if (typeof value === 'boolean') return <>{value ? 'Yes' : 'No'}</>;
  if (value === null || value === undefined) return <Nothing word="none" />;
  if (value === '' || (typeof value === 'object' && Object.keys(value).length === 0)) return <Nothing word="empty" />;
  if (Array.isArray(value)) {
    return (
      <ol class="values">
        {value.map((element) => (
          <li>
            <Value value={element} schema={valueAt(schema, ['items'])} />
          </li>
        ))}
      </ol>
    );
  }
  if (!isObject(value)) return <span class="text">{visible(`${value as string}`)}</span>;
  return (
    <dl class="facts fields">
      {Object.entries(value).map(([name, member]) => (
        <>
          <dt>{titleOf(schema, name)}</dt>
          <dd>
            <Value value={member} schema={valueAt(schema, ['properties', name])} />
          </dd>
        </>
      ))}
    </dl>
  );
}

/** Shows JSON text as labelled fields. Long integers are read as bigints, so they stay exact. */
export const Fields = ({ json = 'null', schema }: { json?: string; schema?: string }) => (
  <Value value={parseJson(json)} schema={schema && JSON.parse(schema)} />
);

/** The plain fields of an object on one line, for a row of a list. */
export function inOneLine(json: string): string {
  const value = parseJson(json);
  return Object.entries(isObject(value) ? value : {})
    .filter(([, member]) => typeof member !== 'object')
    .map(([name, member]) => visible(`${labelOf(name)} ${member as string}`))
    .join(' · ');
}
