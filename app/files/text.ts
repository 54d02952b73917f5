import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { addAbortSignal } from 'node:stream';
import { UsageError } from '../../src/core/errors.ts';
import type { ReadOptions } from './rows.ts';

export const STANDARD_INPUT = '-';

const CAUSES: Record<string, string> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder',
  EACCES: 'permission is denied',
};

export function countLineEnds(text: string): number {
  let count = 0;
  for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) count++;
  return count;
}

async function* readBytes(file: string, { onRead, signal }: ReadOptions): AsyncIterable<Buffer> {
  if (file === STANDARD_INPUT && process.stdin.isTTY) {
    throw new UsageError('Give a file of items, or pipe them to standard input.');
  }
  try {
    const size = file === STANDARD_INPUT ? 0 : (await stat(file)).size;
    const stream = file === STANDARD_INPUT ? process.stdin : createReadStream(file);
    let read = 0;
    for await (const bytes of (signal ? addAbortSignal(signal, stream) : stream) as AsyncIterable<Buffer>) {
      read += bytes.length;
      if (size > 0) onRead?.(read / size);
      yield bytes;
    }
  } catch (error) {
    signal?.throwIfAborted();
    const { code = '' } = error as NodeJS.ErrnoException;
    throw new UsageError(`Cannot read ${file}: ${CAUSES[code] ?? code}. Give a JSON Lines, JSON or CSV file.`);
  }
}

/** Yields a file's text in chunks. Line ends become \n, so that a file reads the same whichever system saved it. */
export async function* readText(file: string, options: ReadOptions): AsyncGenerator<string> {
  const decoder = new TextDecoder('utf-8', { fatal: true });
  function decode(bytes?: Buffer): string {
    try {
      return decoder.decode(bytes, { stream: bytes !== undefined });
    } catch {
      const name = file === STANDARD_INPUT ? 'Standard input' : file;
      throw new UsageError(`${name} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8).`);
    }
  }

  let afterReturn = false;
  for await (const bytes of readBytes(file, options)) {
    const decoded = decode(bytes);
    const text = (afterReturn ? decoded.replace(/^\n/, '') : decoded).replaceAll(/\r\n?/g, '\n');
    afterReturn = decoded.endsWith('\r');
    yield text;
  }
  decode();
}
