// Fails if an import in the source breaks one of the rules in layers.js.
import { readdirSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { LAYERS, layerProblems } from './layers.js';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const files = [...new Set(LAYERS.map((layer) => layer.split('/')[0]))]
  .flatMap((root) => readdirSync(root, { recursive: true }).map((path) => `${root}/${path.replaceAll('\\', '/')}`))
  .filter((path) => /\.tsx?$/.test(path));
const problems = layerProblems(Object.fromEntries(files.map((path) => [path, readFileSync(path, 'utf8')])));
for (const problem of problems) console.error(problem);
if (problems.length > 0) process.exit(1);
