import { readFileSync } from 'node:fs';
import { UsageError } from '../core/errors.ts';

/** Settings, by the names of their environment variables. */
export type Env = Readonly<Record<string, string | undefined>>;

export function readSettingFile(setting: string, path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    // The message leaves out the path, because a user may have put the secret itself in the setting by mistake.
    const { code } = error as NodeJS.ErrnoException;
    throw new UsageError(`${setting} names a file that cannot be read (${code}). Set it to the file's path.`);
  }
}

/** The value of `name`, or if that is not set, the text of the file that `<name>_FILE` names. */
export function secret(env: Env, name: string): string | undefined {
  const path = env[`${name}_FILE`];
  if (env[name] || !path) return env[name];
  // Editors and `echo` end a file with a line break. Other white space may be part of a password.
  const text = readSettingFile(`${name}_FILE`, path).replace(/[\r\n]+$/, '');
  if (!text) throw new UsageError(`${name}_FILE names an empty file. Put the value of ${name} in it.`);
  return text;
}
