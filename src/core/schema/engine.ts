import { Kind } from '@sinclair/typebox';
import { compileWithAjv } from './engine-ajv.ts';
import { compileWithTypeBox } from './engine-typebox.ts';
import type { Node } from './tree.ts';

/** Gives the JSON Schema verdict on a value. Each node is compiled once, when it is first asked about. */
export type Engine = (node: Node, value: unknown) => boolean;

/** TypeCompiler for a TypeBox schema, unless it uses something that only Ajv can judge; Ajv for the rest. */
export function engineFor(schema: object): Engine {
  const compiled = new Map<Node, (value: unknown) => boolean>();
  return (node, value) => {
    let accepts = compiled.get(node);
    if (!accepts) {
      accepts = (Kind in schema ? compileWithTypeBox(node) : undefined) ?? compileWithAjv(node);
      compiled.set(node, accepts);
    }
    return accepts(value);
  };
}
