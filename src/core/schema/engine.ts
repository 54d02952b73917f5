import { Kind } from '@sinclair/typebox';
import { cached } from '../lazy.ts';
import { compileWithAjv } from './engine-ajv.ts';
import { compileWithTypeBox } from './engine-typebox.ts';
import type { Node } from './tree.ts';

/** Says whether a value is valid under a node. Each node is compiled once, when it is first asked about. */
export type Engine = (node: Node, value: unknown) => boolean;

/** Uses TypeCompiler for a TypeBox schema, unless it needs something that only Ajv can check, and Ajv otherwise. */
export function engineFor(schema: object): Engine {
  const compiled = new Map<Node, (value: unknown) => boolean>();
  const compile = (node: Node) => (Kind in schema ? compileWithTypeBox(node) : undefined) ?? compileWithAjv(node);
  return (node, value) => cached(compiled, node, () => compile(node))(value);
}
