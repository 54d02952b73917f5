import { createRequire } from 'node:module';
import type { Ajv2020 } from 'ajv/dist/2020.js';
import { hasSimpleValues, ownTests, tagsFirst, type Test } from './engine-shared.ts';
import { LIST_KEYWORDS, SCHEMA_KEYWORDS, mapValues, type Plain } from './keywords.ts';
import { compilePattern } from './patterns.ts';
import { allowsNothing, type Node } from './tree.ts';

const require = createRequire(import.meta.url);
let ajv: Ajv2020 | undefined;

/** Ajv is loaded on first use, as most TypeBox pipelines never need it. */
function loadAjv(): Ajv2020 {
  const library = require('ajv/dist/2020.js') as { Ajv2020: typeof Ajv2020 };
  return new library.Ajv2020({
    // `readTree` has already validated the schema, so Ajv need not.
    meta: false,
    validateSchema: false,
    strict: false,
    strictNumbers: true,
    ownProperties: true,
    messages: false,
    logger: false,
    code: { optimize: false, regExp: Object.assign((pattern: string) => compilePattern(pattern), { code: 'pattern' }) },
    keywords: [{ keyword: 'passes', errors: false, compile: (test: Test) => test }],
  });
}

export function compileWithAjv(root: Node): Test {
  const $defs: Plain = {};

  function write(node: Node): Plain | false {
    if (allowsNothing(node)) return false;
    const schema: Plain = {};
    if (node.type && !node.bigint) schema.type = node.type;
    if (hasSimpleValues(node)) schema.enum = node.values;
    if (node.required) schema.required = node.required;
    for (const { keyword, limit, test } of node.bounds) if (!test) schema[keyword] = limit;
    const tests = ownTests(node);
    if (tests.length > 0) schema.passes = (value: unknown) => tests.every((test) => test(value));

    for (const keyword of SCHEMA_KEYWORDS) if (node[keyword]) schema[keyword] = write(node[keyword]);
    for (const keyword of LIST_KEYWORDS) if (node[keyword]) schema[keyword] = node[keyword].map(write);
    if (node.properties) schema.properties = mapValues(Object.fromEntries(tagsFirst(node.properties)), write);
    if (node.patternProperties) schema.patternProperties = mapValues(node.patternProperties, write);
    if (node.contains)
      Object.assign(schema, { minContains: node.source.minContains, maxContains: node.source.maxContains });
    if (node.$ref) {
      const name = `n${node.$ref.id}`;
      if (!(name in $defs)) {
        $defs[name] = true; // This placeholder stops the recursion if the definition refers to itself.
        $defs[name] = write(node.$ref);
      }
      schema.$ref = `#/$defs/${name}`;
    }
    return schema;
  }

  const schema = write(root);
  const validate = (ajv ??= loadAjv()).compile(schema && { ...schema, $defs });
  return (value) => validate(value);
}
