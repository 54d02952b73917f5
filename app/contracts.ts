import { HEADERS, KIND_BY_TOPIC } from '../producers/records.ts';
import { RECORD_SCHEMAS, type RecordKind } from '../schemas/index.ts';
import { isObject } from '../src/core/json.ts';
import type { Topics } from '../src/core/pipeline/definition.ts';
import type { Pipeline } from '../src/core/pipeline/index.ts';
import { toJsonSchema } from '../src/core/schema/plain.ts';

type Json = Record<string, unknown>;

export function recordJsonSchema(kind: RecordKind): Json {
  return { $schema: 'http://json-schema.org/draft-07/schema#', ...toJsonSchema(RECORD_SCHEMAS[kind]) };
}

const schemaRef = (name: string) => ({ $ref: `#/components/schemas/${name}` });
const text = (description: string) => ({ type: 'string', description });

const HEADER_SCHEMA = {
  type: 'object',
  required: ['ce_specversion', 'ce_id', 'ce_source', 'ce_type', 'ce_time', HEADERS.signature],
  properties: {
    ce_specversion: { type: 'string', const: '1.0' },
    ce_id: text('The record’s id.'),
    ce_source: text('/intentgate/ and the pipeline’s name.'),
    ce_type: text('Such as intentgate.intent.v1.'),
    ce_time: text('The record’s time.'),
    traceparent: text('W3C Trace Context.'),
    [HEADERS.signature]: text('A key id, a dot, and the base64url of an Ed25519 signature of topic, key and value.'),
    [HEADERS.journal]: text('Sealed state for rebuilding Redis. Subscribers ignore it.'),
    [HEADERS.itemRef]: text('On an intent with no key: its itemRef.'),
  },
};

/** Describes the pipeline's topics, with its own item, decision and tool schemas inside the records that carry them. */
export function asyncApiDocument(pipeline: Pipeline): Json {
  const { sources, item, decision } = pipeline.definition;
  const schemas: Json = { headers: HEADER_SCHEMA };
  const messages: Json = {};
  function component(name: string, schema: object) {
    schemas[name] = rebased(toJsonSchema(schema), schemaRef(name).$ref);
    return schemaRef(name);
  }
  function message(name: string, kind: RecordKind, narrowed?: Json): string {
    const record = component(kind, RECORD_SCHEMAS[kind]);
    const payload = narrowed ? { allOf: [record, { type: 'object', properties: narrowed }] } : record;
    messages[name] = { headers: schemaRef('headers'), payload };
    return name;
  }
  function perTool(kind: 'intent' | 'result', field: 'input' | 'result'): string[] {
    const tools = [...pipeline.tools.values()].map(({ definition }) => definition);
    if (tools.length === 0) return [message(kind, kind)];
    return tools.map(({ name, [field]: schema = {} }) => {
      const safeName = name.replaceAll(/[^\w.-]/gu, (character) => `.${character.codePointAt(0)}.`);
      const narrowed = { tool: { const: name }, [field]: component(`${safeName}.${field}`, schema) };
      return message(`${kind}.${safeName}`, kind, narrowed);
    });
  }
  function messagesOf(kind: RecordKind): string[] {
    if (kind === 'intent' || kind === 'result') return perTool(kind, kind === 'intent' ? 'input' : 'result');
    if (kind === 'verdict') return [message(kind, kind), message('notice', 'notice')];
    return [
      message(kind, kind, kind === 'decision' && decision ? { decision: component('answer', decision) } : undefined),
    ];
  }

  const channels: Json = {};
  const operations: Json = {};
  function channel(name: string, address: string, action: 'send' | 'receive', names: string[]): void {
    const refs = names.map((each) => [each, { $ref: `#/components/messages/${each}` }]);
    channels[name] = { address, messages: Object.fromEntries(refs), bindings: { kafka: { topic: address } } };
    operations[`${action}.${name}`] = { action, channel: { $ref: `#/channels/${name}` } };
  }
  for (const { topic, decode } of sources) {
    const name = `item.${topic}`;
    messages[name] = decode
      ? { description: 'In the upstream’s own format, read by decode.' }
      : { payload: component('item', item) };
    channel(`source.${topic}`, topic, 'receive', [name]);
  }
  for (const [use, kind] of Object.entries(KIND_BY_TOPIC) as [keyof Topics, RecordKind][]) {
    channel(use, pipeline.topics[use], use === 'verdicts' ? 'receive' : 'send', messagesOf(kind));
  }
  return {
    asyncapi: '3.0.0',
    info: {
      title: pipeline.name,
      version: pipeline.contract(),
      description: 'The Kafka topics of an intentgate pipeline.',
    },
    defaultContentType: 'application/json',
    channels,
    operations,
    components: { messages, schemas },
  };
}

/** Rewrites a schema's `$ref`s to start from the root of the AsyncAPI document, in which it is embedded at `root`. */
function rebased(schema: Json, root: string): unknown {
  const pointers = new Map<unknown, string>();
  const nodes: Json[] = [];
  (function collect(node: unknown, pointer: string): void {
    if (typeof node !== 'object' || node === null) return;
    if (isObject(node)) nodes.push(node);
    if (isObject(node) && typeof node.$id === 'string') pointers.set(node.$id, pointer);
    for (const [name, child] of Object.entries(node)) {
      collect(child, `${pointer}/${encodeURI(name.replaceAll('~', '~0').replaceAll('/', '~1'))}`);
    }
  })(schema, root);
  for (const node of nodes) {
    if (typeof node.$ref === 'string') node.$ref = pointers.get(node.$ref) ?? node.$ref.replace(/^#/, root);
    for (const keyword of ['$id', '$schema']) if (typeof node[keyword] === 'string') delete node[keyword];
  }
  return schema;
}
