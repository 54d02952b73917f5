// react-jsonschema-form lays out objects, lists, unions and references. This file gives it the console's own controls.
import { Validator } from '@cfworker/json-schema';
// The package's main entry also imports a validator that needs `eval`, which the page's security policy forbids.
import Form from '@rjsf/core/lib/components/Form.js';
import type { FieldProps, FieldTemplateProps, IconButtonProps, RJSFSchema, ValidatorType } from '@rjsf/utils';
import { useMemo, useState } from 'preact/hooks';
import { isObject, parseJson, stringifyJson } from '../../../../src/core/json.ts';
import { capitalized, labelOf, visible } from '../shared/format.ts';

const LONG_TEXT = 80;
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?$/;
const KINDS: Record<string, string> = {
  null: 'Nothing',
  string: 'Text',
  integer: 'A whole number',
  number: 'A number',
};

/** The library cannot copy a bigint, so inside the form one is text that begins with this mark. */
const BIGINT = `bigint-${crypto.getRandomValues(new BigUint64Array(1)).join()}:`;

function mapLeaves(value: unknown, change: (leaf: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map((element) => mapLeaves(element, change));
  if (!isObject(value)) return change(value);
  return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, mapLeaves(member, change)]));
}

const toForm = (value: unknown) => mapLeaves(value, (leaf) => (typeof leaf === 'bigint' ? `${BIGINT}${leaf}` : leaf));
const fromForm = (value: unknown) =>
  mapLeaves(value, (leaf) =>
    typeof leaf === 'string' && leaf.startsWith(BIGINT) ? BigInt(leaf.slice(BIGINT.length)) : leaf,
  );

/** A reviver that gives every field and alternative a title, and turns a union of constants into an enum. */
function withTitles(_key: string, schema: unknown): unknown {
  if (!isObject(schema)) return schema;
  for (const [name, field] of Object.entries(isObject(schema.properties) ? schema.properties : {})) {
    if (isObject(field)) field.title ??= labelOf(name);
  }
  const { anyOf, oneOf, ...rest } = schema;
  const choices = [anyOf ?? oneOf].flat().filter(isObject);
  if (choices.length > 0 && choices.every((choice) => 'const' in choice))
    return { ...rest, enum: choices.map((choice) => choice.const) };
  for (const choice of choices) {
    const tag = Object.values(isObject(choice.properties) ? choice.properties : {}).find(
      (field) => isObject(field) && 'const' in field,
    );
    choice.title ??= isObject(tag) ? wordFor(tag.const) : KINDS[String(choice.type)];
  }
  return schema;
}

function wordFor(value: unknown): string {
  if (typeof value === 'boolean') return value ? 'Yes' : 'No';
  return value === null ? 'Nothing' : visible(capitalized(textOf(value).replaceAll('_', ' ')));
}

const textOf = (value: unknown) =>
  typeof value === 'string' ? value : value === undefined ? '' : stringifyJson(value);

/** One text, number or choice. The library's own number field would round a 64-bit id. */
function Control({ schema, formData, fieldPathId: { $id: id, path }, required, onChange }: FieldProps<unknown>) {
  const [typed, setTyped] = useState<{ text: string; value: unknown }>();
  const [isLong] = useState(
    () => (schema.maxLength ?? 0) > LONG_TEXT || textOf(formData).length > LONG_TEXT || textOf(formData).includes('\n'),
  );
  const choices =
    schema.enum ?? ('const' in schema ? [schema.const] : schema.type === 'boolean' ? [true, false] : undefined);
  if (choices) {
    const chosen = choices.findIndex((choice) => choice === formData);
    return (
      <select id={id} value={chosen} onChange={(event) => onChange(choices[Number(event.currentTarget.value)], path)}>
        {(chosen < 0 || !required) && <option value={-1}>{required ? 'Choose…' : 'Leave out'}</option>}
        {choices.map((choice, index) => (
          <option value={index}>{wordFor(choice)}</option>
        ))}
      </select>
    );
  }
  const isText = [schema.type].flat().includes('string');
  function take({ currentTarget: { value: text } }: { currentTarget: { value: string } }): void {
    // Text that is no number is sent as it is, so that the server can say which field is wrong.
    const given = !isText && NUMBER.test(text.trim()) ? toForm(parseJson(text)) : text;
    const value = text === '' && !(isText && required) ? undefined : given;
    setTyped({ text, value });
    onChange(value, path);
  }
  const value = typed && typed.value === formData ? typed.text : textOf(fromForm(formData));
  // Spell checking is off because some browsers do it on a server.
  const shared = { id, value, spellcheck: false, autocomplete: 'off', onInput: take };
  return isLong ? (
    <textarea {...shared} class="prose" rows={3} />
  ) : (
    <input {...shared} inputMode={isText ? undefined : 'decimal'} />
  );
}

function FieldTemplate({ id, label, rawDescription, required, schema, children }: FieldTemplateProps) {
  const union = (['anyOf', 'oneOf'] as const).find((keyword) => keyword in schema);
  if (schema.type === 'null') return null;
  if (!union && (schema.type === 'object' || schema.type === 'array')) return <div class="group">{children}</div>;
  return (
    <div class="field">
      <label for={union ? `${id}__${union.toLowerCase()}_select` : id}>
        {visible(label) || 'Value'} {!required && <span class="muted">(optional)</span>}
      </label>
      {children}
      {rawDescription && <span class="muted small">{visible(rawDescription)}</span>}
    </div>
  );
}

const buttonCalled =
  (label: string) =>
  ({ onClick, disabled }: IconButtonProps) => (
    <button type="button" disabled={disabled} onClick={onClick}>
      {label}
    </button>
  );

/** The form only asks which alternative of a union a value fits. The server checks what is sent, and says what is wrong. */
const validator: ValidatorType = {
  isValid(schema, value, { $defs, definitions }) {
    try {
      return new Validator({ $defs, definitions, ...schema } as object).validate(
        JSON.parse(stringifyJson(fromForm(value ?? null))),
      ).valid;
    } catch {
      return false;
    }
  },
  validateFormData: () => ({ errors: [], errorSchema: {} }),
  rawValidation: () => ({}),
};

const SETTINGS = {
  validator,
  tagName: 'div',
  className: 'schema-form',
  fields: { StringField: Control, NumberField: Control, BooleanField: Control },
  templates: {
    FieldTemplate,
    ButtonTemplates: { AddButton: buttonCalled('Add'), RemoveButton: buttonCalled('Remove') },
  },
  uiSchema: { 'ui:submitButtonOptions': { norender: true }, 'ui:globalOptions': { orderable: false } },
  // A person must send only what they saw or typed, so no default is filled in for them.
  experimental_defaultFormStateBehavior: {
    emptyObjectFields: 'skipDefaults',
    constAsDefaults: 'never',
    arrayMinItems: { populate: 'never' },
  },
} as const;

interface Props {
  id: string;
  /** JSON text, like the value that `onChange` is given. */
  schema: string;
  initial: unknown;
  onChange(json: string): void;
}

export function SchemaForm({ id, schema: text, initial, onChange }: Props) {
  const schema = useMemo(() => JSON.parse(text, withTitles) as RJSFSchema, [text]);
  const [value, setValue] = useState(() => toForm(initial));
  function take({ formData }: { formData?: unknown }): void {
    setValue(formData);
    onChange(formData === undefined ? '' : stringifyJson(fromForm(formData)));
  }
  return <Form {...SETTINGS} idPrefix={id} schema={schema} formData={value} onChange={take} />;
}
