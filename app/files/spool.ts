import { randomUUID } from 'node:crypto';
import { open, unlink, type FileHandle } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import { UsageError } from '../../src/core/errors.ts';

function refuse({ code }: NodeJS.ErrnoException): never {
  throw new UsageError(`Cannot keep the checked items in ${tmpdir()} (${code}). Set TMPDIR to a folder with room.`);
}

/** A list of values in a temporary file. The file is unlinked once open, so nothing is left even after a crash. */
export class Spool<Value> {
  readonly #file: FileHandle;
  readonly #lengths: number[] = [];

  private constructor(file: FileHandle) {
    this.#file = file;
  }

  static async open<Value>(): Promise<Spool<Value>> {
    const path = join(tmpdir(), `intentgate-${randomUUID()}`);
    const file = await open(path, 'wx+', 0o600).catch(refuse);
    await unlink(path);
    return new Spool(file);
  }

  async append(value: Value): Promise<void> {
    const bytes = serialize(value);
    this.#lengths.push(bytes.length);
    await this.#file.appendFile(bytes).catch(refuse);
  }

  async *[Symbol.asyncIterator](): AsyncIterator<Value> {
    let position = 0;
    for (const length of this.#lengths) {
      const { buffer } = await this.#file.read(Buffer.alloc(length), 0, length, position);
      position += length;
      yield deserialize(buffer) as Value;
    }
  }

  close(): Promise<void> {
    return this.#file.close();
  }
}
