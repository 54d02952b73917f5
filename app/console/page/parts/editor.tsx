import { useErrorBoundary, useId, useState } from 'preact/hooks';
import { parseJson } from '../../../../src/core/json.ts';
import { layOut, visible } from '../shared/format.ts';
import { Message } from './basics.tsx';
import { SchemaForm } from './schema-form.tsx';

interface Props {
  label: string;
  /** JSON text. Without a schema there is no form. */
  schema?: string;
  /** JSON text, or whatever has been typed as JSON so far. */
  value: string;
  onChange(value: string): void;
}

function read(json: string): { value: unknown } | undefined {
  try {
    return { value: json.trim() ? parseJson(json) : undefined };
  } catch {
    return undefined;
  }
}

/** Edits a value in a form that is made from its schema, or as JSON. */
export function Editor({ label, schema, value, onChange }: Props) {
  const id = useId();
  const parsed = read(value);
  const [view, setView] = useState<'form' | 'json' | 'refused'>(parsed ? 'form' : 'json');
  // A schema that the form cannot show leaves JSON.
  const [fault] = useErrorBoundary();
  const hasForm = schema !== undefined && !fault;
  const isForm = hasForm && view === 'form';

  function showJson(): void {
    if (isForm) onChange(visible(layOut(value)));
    setView('json');
  }
  return (
    <div class="stack tight" role="group" aria-labelledby={`${id}-label`}>
      <div class="row apart">
        <h3 id={`${id}-label`}>{label}</h3>
        {hasForm && (
          <div class="segments">
            <button type="button" aria-pressed={isForm} onClick={() => setView(parsed ? 'form' : 'refused')}>
              Form
            </button>
            <button type="button" aria-pressed={!isForm} onClick={showJson}>
              JSON
            </button>
          </div>
        )}
      </div>
      {isForm ? (
        <SchemaForm id={id} schema={schema} initial={parsed?.value} onChange={onChange} />
      ) : (
        <textarea
          aria-label={`${label} as JSON`}
          rows={8}
          spellcheck={false}
          autocapitalize="off"
          autocomplete="off"
          value={value}
          onInput={(event) => onChange(event.currentTarget.value)}
        />
      )}
      {view === 'refused' && !parsed && (
        <Message tone="bad" text="This is not valid JSON, so the form cannot show it." />
      )}
    </div>
  );
}
