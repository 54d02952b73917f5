// The rules for imports between source files. oxlint cannot check them: it does not compare folders with each other.
import { posix } from 'node:path';

/** A file may import from its own layer and from those after it in this list. */
export const LAYERS = [
  'app/',
  'testing/',
  'consumers/',
  'src/oncall/',
  'src/state/',
  'producers/',
  'src/adapters/',
  'src/core/',
  'schemas/',
];

/** Modules that only some folders may import, so that replacing them touches nothing else. */
const PRIVATE = [
  { module: /^kafkajs(\/|$)|^src\/adapters\/kafka\/(?!(index|settings)\.ts$)/, to: ['src/adapters/kafka/'] },
  { module: /^ioredis(\/|$)|^src\/adapters\/redis\/(script|batches)\.ts$/, to: ['src/state/', 'src/adapters/redis/'] },
];

/** Matches `import … from`, `export … from`, a bare `import`, and calls of `import()` and `require()`. */
const IMPORT = /(?:^(?:import|export)\s[^;'"`=(]*?\bfrom |^import |\b(?:import|require)\(\s*)['"]([^'"]+)['"]/gm;

/** Takes the text of each source file by its path, and returns one sentence for each broken rule. */
export function layerProblems(sources) {
  const imports = Object.entries(sources).flatMap(([from, text]) =>
    [...text.matchAll(IMPORT)].map(([, name]) => ({ from, to: resolve(from, name) })),
  );
  // A circle that crosses layers always has an import that points up, which is reported as such.
  const withinLayers = imports.filter(({ from, to }) => layerOf(from) === layerOf(to));
  return [...new Set([...imports.flatMap(forbidden), ...circles(withinLayers)])];
}

function layerOf(path) {
  return LAYERS.findIndex((layer) => path.startsWith(layer));
}

function resolve(from, name) {
  if (/^intentgate(\/|$)/.test(name)) return 'app/index.ts';
  return name.startsWith('.') ? posix.join(posix.dirname(from), name) : name;
}

function forbidden({ from, to }) {
  const [importer, imported] = [layerOf(from), layerOf(to)];
  if (importer < 0) return `${from} is in none of the layers.`;
  if (imported >= 0 && imported < importer) return `${from} imports ${to}, which is in a higher layer.`;
  const allowed = PRIVATE.find(({ module }) => module.test(to))?.to;
  if (!allowed || allowed.some((folder) => from.startsWith(folder))) return [];
  return `${from} imports ${to}, which is private to ${allowed.join(' and ')}.`;
}

/**
 * Finds circles among the files and subfolders of each folder, where a subfolder counts as one with all that is in it.
 * That finds every circle of files, and also folders that import each other through different files.
 */
function circles(imports) {
  const graph = new Map();
  for (const { from, to } of imports) {
    const [importer, imported] = [from.split('/'), to.split('/')];
    const fork = importer.findIndex((name, depth) => name !== imported[depth]);
    const [start, end] = [importer, imported].map((names) => names.slice(0, fork + 1 || undefined).join('/'));
    graph.set(start, (graph.get(start) ?? new Map()).set(end, `${from} imports ${to}`));
  }
  const found = [];
  const visited = new Set();
  function visit(node, trail) {
    const first = trail.findIndex((edge) => edge.node === node);
    if (first >= 0) found.push(trail.slice(first));
    if (visited.has(node)) return;
    visited.add(node);
    for (const [next, example] of graph.get(node) ?? []) visit(next, [...trail, { node, example }]);
  }
  for (const node of graph.keys()) visit(node, []);
  return found.map((circle) => {
    const [nodes, examples] = [circle.map(({ node }) => node), circle.map(({ example }) => example)];
    return `${nodes.join(' and ')} form an import circle: ${examples.join(', ')}.`;
  });
}
