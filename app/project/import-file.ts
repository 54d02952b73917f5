import { hash } from 'node:crypto';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { dirname, extname, join, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { TsConfigJsonResolved, TsConfigResult } from 'get-tsconfig';
import { createJiti, type TransformOptions } from 'jiti';
import { UsageError } from '../../src/core/errors.ts';
import { lazy } from '../../src/core/lazy.ts';
import { manifest } from './package.ts';

const require = createRequire(import.meta.url);

const DECORATOR_OR_USING = /(?:^|[{(,;]|\bexport|\bdefault)[ \t]*@[\w$(]|\b(?:using|accessor) [\w$#]+\s*[=:;]/m;

/** Imports a project's file, compiled as its tsconfig.json says, and returns the default export. */
export async function importDefault(file: string): Promise<unknown> {
  const { tsconfig, fault } = findTsconfig(dirname(resolve(file)));
  const { paths, baseUrl, ...compilerOptions } = tsconfig?.config.compilerOptions ?? {};
  const dialect = dialectOf(compilerOptions);
  // Point the file's imports of intentgate at the running copy, so that it loads even where none is installed.
  const own = (path: string) => fileURLToPath(new URL(path + extname(import.meta.url), import.meta.url));
  const jiti = createJiti(import.meta.url, {
    alias: { 'intentgate/testing': own('../testing'), intentgate: own('../index') },
    tsconfigPaths: (paths ?? baseUrl) ? tsconfig?.path : false,
    // jiti tells cached files apart by their source alone, so each way of compiling needs a folder of its own.
    fsCache: join(tmpdir(), 'jiti', hash('sha256', JSON.stringify([manifest.version, dialect])).slice(0, 16)),
    transform: (options) => ({ code: babel().transform({ ...options, ...lowered(options, dialect) }) }),
  });
  try {
    const loaded = await jiti.import<{ __esModule?: true; default?: unknown }>(resolve(file), { default: true });
    // Node takes all the exports of a file that was compiled to CommonJS for its default export.
    return loaded?.['__esModule'] ? loaded.default : loaded;
  } catch (error) {
    if (error instanceof UsageError) throw error;
    const [cause = ''] = String((error as Error).message ?? error).split(/\nRequire stack|\nCaused by/);
    const mend = `mend the file, or install what it imports${fault ? `. ${fault}` : ''}`;
    throw new UsageError(`Cannot load ${file}: ${cause.replaceAll(/\s*\n\s*/g, ' ').trim()} (${mend})`);
  }
}

/** A production image often lacks the package that a tsconfig extends, so a fault matters only if loading then fails. */
function findTsconfig(folder: string): { tsconfig?: TsConfigResult | null; fault?: string } {
  try {
    return { tsconfig: (require('get-tsconfig') as typeof import('get-tsconfig')).getTsconfig(folder) };
  } catch (error) {
    return { fault: `tsconfig.json was not used: ${(error as Error).message}` };
  }
}

/** The compiler options that change what a class does, under SWC's names. */
function dialectOf(options: NonNullable<TsConfigJsonResolved['compilerOptions']>) {
  const { experimentalDecorators = false, emitDecoratorMetadata = false, target = 'esnext' } = options;
  return {
    legacyDecorator: experimentalDecorators,
    decoratorMetadata: experimentalDecorators && emitDecoratorMetadata,
    decoratorVersion: experimentalDecorators ? undefined : ('2023-11' as const),
    useDefineForClassFields: options.useDefineForClassFields ?? !/^es(\d|201\d|202[01])$/i.test(target),
  };
}

/** jiti's own compiler. It is quick to load, and keeps line numbers for stack traces. */
const babel = lazy(() => createJiti(import.meta.url, { fsCache: false }));

/** jiti ignores the tsconfig, and cannot compile decorated fields. Files for which that matters go through SWC first. */
function lowered({ source, filename = '', ts }: TransformOptions, dialect: ReturnType<typeof dialectOf>) {
  const hasOldFields = !dialect.useDefineForClassFields && /\bclass\s[^\n]*\{/.test(source);
  if (!ts || !(hasOldFields || DECORATOR_OR_USING.test(source))) return {};
  const { code } = (require('@swc/wasm') as typeof import('@swc/wasm')).transformSync(source, {
    filename: relative('.', filename),
    swcrc: false,
    jsc: { target: 'es2022', parser: { syntax: 'typescript', decorators: true }, transform: dialect as object },
  });
  return { source: code, ts: false };
}
