import { isObject } from '../../core/json.ts';
import { conversionOf, mapValues } from './values.ts';

interface ConnectSchema {
  name?: string;
  parameters?: { scale?: string };
  fields?: (ConnectSchema & { field: string })[];
  items?: ConnectSchema;
  values?: ConnectSchema;
}

/**
 * With `schemas.enable`, Kafka Connect's JSON converter writes `{ schema, payload }`. This gives the payload, with the
 * decimals and times that the schema declares made readable. Any other value is returned as it is.
 */
export function withoutConnectSchema(value: unknown): unknown {
  if (!isObject(value) || Object.keys(value).length !== 2 || !('payload' in value)) return value;
  if (value.schema === null) return value.payload;
  return isObject(value.schema) ? converted(value.payload, value.schema) : value;
}

function converted(value: unknown, schema: ConnectSchema | undefined): unknown {
  if (value === null || !schema) return value;
  const { name, parameters, fields, items, values } = schema;
  const conversion = conversionOf(name, parameters?.scale);
  if (conversion) return conversion(value);
  if (Array.isArray(value)) return value.map((each) => converted(each, items));
  if (!isObject(value)) return value;
  const byName = new Map(fields?.map((each) => [each.field, each]));
  return mapValues(value, (each, field) => converted(each, byName.get(field) ?? values));
}
