import { createRequire } from 'node:module';
import { dirname } from 'node:path';

interface Manifest {
  version: string;
  description: string;
  files: string[];
  devDependencies?: Record<string, string>;
}

// The package is looked up by its name, because the source and the build sit at different depths below its root.
const require = createRequire(import.meta.url);
export const manifest = require('intentgate/package.json') as Manifest;
export const packageRoot = dirname(require.resolve('intentgate/package.json'));
